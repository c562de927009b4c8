//! Finishes leased work that no caller came back for.

use std::{sync::Arc, time::Duration};

use http::{Method, Version, header::CONTENT_TYPE};
use onceward_support::{Next, repeat, trace};
use tokio_util::task::TaskTracker;
use tonic::metadata::GRPC_CONTENT_TYPE;
use tracing::Instrument;

use crate::{
    alone,
    layer::{Core, Handler},
    lease::{self, Recovered},
    metrics::Fate,
    write::Call,
};

const MAX_AT_ONCE: usize = 64;

pub(crate) async fn run(core: Arc<Core>, handler: Handler) {
    let running = TaskTracker::new();
    repeat("recovery", core.stop.clone(), || pass(&core, &handler, &running)).await;
}

async fn pass(core: &Arc<Core>, handler: &Handler, running: &TaskTracker) -> sqlx::Result<Next> {
    let room = MAX_AT_ONCE - running.len();
    let due = if room > 0 { lease::take_due(core, room).await? } else { Vec::new() };
    let may_be_more = due.len() == room;
    for recovered in due {
        let span = tracing::debug_span!(parent: None, "recovery", rpc.method = recovered.method);
        trace::link(&span, recovered.traceparent.as_deref());
        let work = recover(core.clone(), handler.clone(), recovered).instrument(span);
        core.tasks.spawn(running.track_future(work));
    }
    let shortest = Duration::from_millis(20);
    let usual = (core.settings.lease / 10).clamp(shortest, Duration::from_secs(1));
    Ok(Next::After(if may_be_more { shortest } else { usual }))
}

/// Sends the stored request through the same handler, with none of its metadata.
async fn recover(core: Arc<Core>, handler: Handler, recovered: Recovered) {
    let Recovered { key, method, request, lease, .. } = recovered;
    let head = http::Request::builder()
        .method(Method::POST)
        .version(Version::HTTP_2)
        .uri(&method)
        .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
        .body(());
    let (head, ()) = head.expect("a stored method was the path of a request").into_parts();
    core.metrics.count(&method.into(), Fate::Recovered);
    alone::resume(core, handler, Arc::new(Call { key, head, message: request.into() }), lease)
        .await;
}
