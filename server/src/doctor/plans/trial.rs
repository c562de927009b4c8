//! Tries one query's plans on its samples, running only what is harmless to run.

use onceward_support::IndexedQuery;
use sqlx::PgConnection;

use super::{
    explain::{Arguments, Mode, Node, explain, measure},
    faults::{Checker, Fault},
};
use crate::site::Site;

/// A custom plan knows when a range is nearly empty, as that of scheduled posts often is, and then
/// rightly takes the smallest index that has the range. So it may read this many pages more than
/// the generic plan, by any index.
const SLACK_PAGES: u64 = 50;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Faulty(String),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
}

/// Gives the most pages that the server's own plan, the generic one, read for a sample.
pub(super) async fn trial(
    connection: &mut PgConnection,
    site: &Site,
    query: &IndexedQuery,
    checker: &Checker<'_>,
) -> Result<Option<u64>, Failure> {
    let sql = &site.qualify(query.sql);
    let generic = explain(connection, sql, Mode::Generic, None).await?.root;
    require_none(Mode::Generic, checker.faults(&generic))?;
    let may_run = only_reads(sql, &generic);

    let mut pages = None;
    for select in query.samples {
        let Some(arguments) = Arguments::sample(connection, select).await? else { continue };
        let custom = explain(connection, sql, Mode::Custom, Some(&arguments)).await?.root;
        let mut faults = checker.faults(&custom);
        if may_run && faults.iter().all(|fault| matches!(fault, Fault::OtherIndex(_))) {
            let generic = measure(connection, sql, Mode::Generic, &arguments).await?.root;
            require_none(Mode::Generic, checker.faults(&generic))?;
            pages = pages.max(Some(generic.pages()));

            let custom = measure(connection, sql, Mode::Custom, &arguments).await?.root;
            let is_cheap = custom.pages() <= generic.pages() + SLACK_PAGES;
            faults = if is_cheap { Vec::new() } else { checker.faults(&custom) };
        }
        require_none(Mode::Custom, faults)?;
    }
    Ok(pages)
}

fn require_none(mode: Mode, faults: Vec<Fault>) -> Result<(), Failure> {
    if faults.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = faults.iter().map(Fault::to_string).collect();
    Err(Failure::Faulty(format!("its {} plan {}", mode.name(), faults.join(", and "))))
}

fn only_reads(sql: &str, root: &Node) -> bool {
    !sql.contains("advisory")
        && !root.any(&|node| matches!(node.kind.as_str(), "ModifyTable" | "LockRows"))
}
