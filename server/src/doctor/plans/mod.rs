//! Checks that each of the service's queries is served by the index that it names.

pub mod explain;
mod faults;
mod fix;
mod seek;
mod trial;

use onceward_support::IndexedQuery;
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};

use self::{
    faults::Checker,
    trial::{Failure, trial},
};
use super::{
    catalog::Index,
    finding::{Finding, Kind},
};
use crate::site::Site;

#[derive(Debug, Serialize)]
pub struct Check {
    pub query: &'static str,
    pub index: &'static str,
    pub verdict: Verdict,
    /// The most pages that a sample read. None if the statement was only explained.
    pub pages: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Sound,
    /// The index is there, and the table is too small for the choice of plan to mean anything.
    SmallTable,
    Faulty,
    /// The index is there, and this role may not explain the statement.
    NotPermitted,
    /// The index is there, and only a worker of the Citus cluster has the plan.
    OnWorker,
}

/// A table is small if it has fewer rows than `small_table`.
pub(super) async fn check(
    connection: &mut PgConnection,
    site: &Site,
    indexes: &[&Index],
    queries: &[IndexedQuery],
    small_table: i64,
    has_citus: bool,
) -> sqlx::Result<(Vec<Check>, Vec<Finding>)> {
    let small_tables = small_tables(connection, indexes, small_table).await?;
    let (mut checks, mut findings) = (Vec::new(), Vec::new());
    for query in queries {
        let Outcome { verdict, pages, finding } =
            match indexes.iter().find(|index| index.name == query.index) {
                Some(_) if has_citus => Verdict::OnWorker.into(),
                Some(expected) => {
                    let checker = Checker { expected, indexes, small_tables: &small_tables };
                    check_query(connection, site, query, &checker).await?
                }
                None => missing(site, query).into(),
            };
        findings.extend(finding.map(|finding| Finding { query: Some(query.name), ..finding }));
        checks.push(Check { query: query.name, index: query.index, verdict, pages });
    }
    Ok((checks, findings))
}

struct Outcome {
    verdict: Verdict,
    pages: Option<u64>,
    finding: Option<Finding>,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, pages: None, finding: None }
    }
}

impl From<Finding> for Outcome {
    fn from(finding: Finding) -> Self {
        Self { finding: Some(finding), ..Verdict::Faulty.into() }
    }
}

async fn check_query(
    connection: &mut PgConnection,
    site: &Site,
    query: &IndexedQuery,
    checker: &Checker<'_>,
) -> sqlx::Result<Outcome> {
    let index = checker.expected;
    // The search path skips such a schema, so its tables would seem to be missing.
    if !index.schema_is_usable {
        return Ok(Verdict::NotPermitted.into());
    }
    let faulty = |reason, fix| Finding::new(Kind::Plan, reason, fix).about(index).into();
    Ok(match trial(connection, site, query, checker).await {
        Ok(pages) if checker.is_small(&index.table) => {
            Outcome { pages, ..Verdict::SmallTable.into() }
        }
        Ok(pages) => Outcome { pages, ..Verdict::Sound.into() },
        Err(Failure::Faulty(reason)) => faulty(reason, Some(fix::for_plan(site, index))),
        Err(Failure::Sql(error)) if is_denial(&error) => Verdict::NotPermitted.into(),
        Err(Failure::Sql(sqlx::Error::Database(error))) => {
            faulty(format!("it could not be checked: {}", error.message()), None)
        }
        Err(Failure::Sql(error)) => return Err(error),
    })
}

fn is_denial(error: &sqlx::Error) -> bool {
    const INSUFFICIENT_PRIVILEGE: &str = "42501";
    error.as_database_error().and_then(|e| e.code()).is_some_and(|c| c == INSUFFICIENT_PRIVILEGE)
}

async fn small_tables<'a>(
    connection: &mut PgConnection,
    indexes: &[&'a Index],
    limit: i64,
) -> sqlx::Result<Vec<&'a str>> {
    let mut small = Vec::new();
    for on_table in indexes.chunk_by(|a, b| a.table_oid == b.table_oid) {
        let Index { table, quoted_table, .. } = on_table[0];
        let count = format!("SELECT count(*) < $1 FROM (SELECT FROM {quoted_table} LIMIT $1) few");
        let is_small = sqlx::query_scalar(AssertSqlSafe(count)).bind(limit);
        match is_small.fetch_one(&mut *connection).await {
            Ok(true) => small.push(table.as_str()),
            Err(error) if !is_denial(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(small)
}

fn missing(site: &Site, query: &IndexedQuery) -> Finding {
    let reason = "its index is missing, or `onceward migrate` has yet to make it".to_owned();
    let finding = Finding::new(Kind::Plan, reason, fix::create_index(site, query.index));
    Finding { index: Some(query.index.to_owned()), ..finding }
}
