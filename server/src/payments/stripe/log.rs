//! Logs the provider's faults, each once for as long as it lasts.

use std::{collections::HashMap, sync::Mutex};

use http::{HeaderMap, StatusCode};
use onceward_support::{FaultLog, lock};

use super::objects::{Problem, printable};

/// Faults are told apart by text that the provider chooses, so their number needs a limit.
const MAX_FAULTS: usize = 100;

#[derive(Default)]
pub struct Log(Mutex<HashMap<String, FaultLog>>);

impl Log {
    /// An answer with an error status. A card that is declined is not a fault.
    pub fn error_answer(
        &self,
        path: &str,
        status: StatusCode,
        headers: &HeaderMap,
        problem: Option<&Problem>,
    ) {
        let kind = problem.map(|problem| printable(&problem.kind));
        let code = problem.and_then(|problem| problem.code.as_deref()).map(printable);
        let param = problem.and_then(|problem| problem.param.as_deref()).map(printable);
        let request_id = headers.get("request-id").and_then(|id| id.to_str().ok()).map(printable);
        let status = status.as_u16();
        let fault = [&kind, &code, &param].into_iter().flatten();
        let fault = fault.fold(status.to_string(), |fault, part| format!("{fault} {part}"));
        if kind.as_deref() != Some("card_error") && self.begins(fault) {
            let message = "the provider answered with an error";
            tracing::warn!(status, "type" = kind, code, param, request_id, path, "{message}");
        }
    }

    /// A call that got no answer that can be read. `what` says of which kind.
    pub fn no_answer(&self, what: &str, cause: Option<String>) {
        if self.begins(what.to_owned()) {
            tracing::warn!(cause, "{what}");
        }
    }

    pub fn success(&self) {
        for (fault, _) in lock(&self.0).extract_if(|_, log| log.succeeded()) {
            tracing::info!(fault, "a fault of the provider has ended");
        }
    }

    fn begins(&self, fault: String) -> bool {
        let mut faults = lock(&self.0);
        if faults.len() >= MAX_FAULTS {
            faults.clear();
        }
        faults.entry(fault).or_default().failed()
    }
}
