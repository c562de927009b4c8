//! Finds indexes that cost more than they give, and queries that miss theirs.

mod audit;
mod catalog;
mod coverage;
mod finding;
pub mod plans;
mod report;

use std::time::Duration;

use anyhow::{Context, ensure};
use onceward_support::IndexedQuery;
use sqlx::{Connection, Executor, PgConnection};

use self::catalog::Catalog;
pub use self::{
    finding::{Finding, Kind},
    report::Report,
};
use crate::{database, site::Site};

/// PostgreSQL itself holds the examination to reading, and to brief waits. With nothing else on the
/// search path, every name that it prints is qualified.
const READ_ONLY_SESSION: &str = "
    SET default_transaction_read_only = on;
    SET statement_timeout = '10s';
    SET lock_timeout = '5s';
    SET jit = off;
    SET search_path = pg_catalog";

pub const SMALL_TABLE: i64 = 1000;

/// How much evidence a finding takes.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// No index is called unused on statistics younger than this.
    pub unused_after: Duration,
    /// The planner may read a table with fewer rows than this as it likes.
    pub small_table: i64,
}

/// Examines any PostgreSQL database, and in one of Onceward's also the plans of `queries` for
/// `site`. It takes the connection over, because it changes its settings.
pub async fn examine(
    mut connection: PgConnection,
    site: &Site,
    queries: &[IndexedQuery],
    thresholds: Thresholds,
) -> anyhow::Result<Report> {
    connection.execute(READ_ONLY_SESSION).await?;
    let catalog = Catalog::read(&mut connection).await.context("cannot read the catalog")?;

    let mut findings = audit::audit(&catalog, |index| {
        Site::is_site_schema(&index.schema) && queries.iter().any(|query| query.index == index.name)
    });
    let mut unscanned = 0;
    if catalog.has_citus {
        findings.retain(|finding| finding.kind != Kind::Unused);
    } else if catalog.statistics_age < thresholds.unused_after {
        unscanned = findings.extract_if(.., |finding| finding.kind == Kind::Unused).count();
    }

    let mut checks = Vec::new();
    let schemas = site.schemas();
    let ours = Vec::from_iter(catalog.indexes.iter().filter(|i| schemas.contains(&i.schema)));
    ensure!(site.name().is_none() || !ours.is_empty(), "the database does not have {site}");
    if !ours.is_empty() {
        site.enter(&mut connection).await?;
        connection.execute(database::SESSION).await?;
        let (checked, faults) = plans::check(
            &mut connection,
            site,
            &ours,
            queries,
            thresholds.small_table,
            catalog.has_citus,
        )
        .await
        .context("cannot check the plans")?;
        checks = checked;
        findings.extend(faults);
    }
    connection.close().await?;

    findings.sort_by_key(|finding| finding.kind);
    Ok(Report {
        findings,
        plans: checks,
        indexes: catalog.indexes.len(),
        unscanned,
        statistics_age_seconds: catalog.statistics_age.as_secs(),
        has_citus: catalog.has_citus,
    })
}
