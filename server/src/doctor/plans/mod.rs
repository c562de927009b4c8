//! Checks that each of the service's queries is served by the index that it names.

pub mod explain;
mod faults;
mod seek;

use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};

use self::{
    explain::{Arguments, Mode, Node, explain, measure},
    faults::Judge,
};
use super::{
    catalog::{Catalog, Index},
    finding::{Finding, Kind},
};
use crate::queries::IndexedQuery;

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
}

pub(super) fn is_ours(index: &Index) -> bool {
    matches!(index.schema.as_str(), "onceward" | "onceward_idempotency" | "onceward_sandbox")
}

pub(super) fn names(query: &IndexedQuery, index: &Index) -> bool {
    is_ours(index) && index.name == query.index
}

/// A table is small if it has fewer rows than `small_table`.
pub(super) async fn check(
    connection: &mut PgConnection,
    catalog: &Catalog,
    queries: &[IndexedQuery],
    small_table: i64,
) -> sqlx::Result<(Vec<Check>, Vec<Finding>)> {
    let indexes: Vec<_> = catalog.indexes.iter().filter(|index| is_ours(index)).collect();
    let small_tables = small_tables(connection, &indexes, small_table).await?;
    let (mut checks, mut findings) = (Vec::new(), Vec::new());
    for query in queries {
        let outcome = match indexes.iter().find(|index| names(query, index)) {
            Some(expected) => {
                let judge = Judge { expected, indexes: &indexes, small_tables: &small_tables };
                check_query(connection, query, &judge).await?
            }
            None => Err(missing(query)),
        };
        let (verdict, pages) = outcome.unwrap_or_else(|finding| {
            findings.push(Finding { query: Some(query.name), ..*finding });
            (Verdict::Faulty, None)
        });
        checks.push(Check { query: query.name, index: query.index, verdict, pages });
    }
    Ok((checks, findings))
}

type Outcome = Result<(Verdict, Option<u64>), Box<Finding>>;

async fn check_query(
    connection: &mut PgConnection,
    query: &IndexedQuery,
    judge: &Judge<'_>,
) -> sqlx::Result<Outcome> {
    let index = judge.expected;
    let small = judge.is_small(&index.table);
    let (reason, fix) = match try_plans(connection, query, judge).await {
        Ok(Ok(pages)) => {
            return Ok(Ok((if small { Verdict::SmallTable } else { Verdict::Sound }, pages)));
        }
        Ok(Err(reason)) => (reason, Some(remedy(index))),
        Err(sqlx::Error::Database(error)) => {
            (format!("it could not be checked: {}", error.message()), None)
        }
        Err(error) => return Err(error),
    };
    Ok(Err(Box::new(Finding::new(Kind::Plan, reason, fix).about(index))))
}

/// Gives the most pages read, or what is wrong with the first plan that has a fault.
async fn try_plans(
    connection: &mut PgConnection,
    query: &IndexedQuery,
    judge: &Judge<'_>,
) -> sqlx::Result<Result<Option<u64>, String>> {
    let mut samples = Vec::new();
    for select in query.samples {
        samples.extend(Arguments::sample(connection, select).await?);
    }
    let sampled = samples.iter().flat_map(|s| [(Mode::Generic, Some(s)), (Mode::Custom, Some(s))]);

    let mut pages = None;
    for (mode, arguments) in [(Mode::Generic, None)].into_iter().chain(sampled) {
        let plan = explain(connection, query.sql, mode, arguments).await?;
        let mut faults = judge.faults(&plan.root);
        // A plan already known to be bad is not inflicted on a live database.
        if let Some(arguments) = arguments
            && faults.is_empty()
            && only_reads(query.sql, &plan.root)
        {
            let plan = measure(connection, query.sql, mode, arguments).await?;
            faults = judge.faults(&plan.root);
            pages = pages.max(Some(plan.root.pages()));
        }
        if !faults.is_empty() {
            let faults: Vec<_> = faults.iter().map(ToString::to_string).collect();
            return Ok(Err(format!("its {} plan {}", mode.name(), faults.join(", and "))));
        }
    }
    Ok(Ok(pages))
}

fn only_reads(sql: &str, root: &Node) -> bool {
    !sql.contains("advisory")
        && !root.any(&|node| matches!(node.kind.as_str(), "ModifyTable" | "LockRows"))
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
        if sqlx::query_scalar(AssertSqlSafe(count)).bind(limit).fetch_one(&mut *connection).await? {
            small.push(table.as_str());
        }
    }
    Ok(small)
}

fn missing(query: &IndexedQuery) -> Box<Finding> {
    let reason = "its index is missing, or `onceward migrate` has yet to make it".to_owned();
    let finding = Finding::new(Kind::Plan, reason, creation(query.index));
    Box::new(Finding { index: Some(query.index.to_owned()), ..finding })
}

/// An index that differs from the migrations' is made again. Otherwise the statistics are suspect.
fn remedy(index: &Index) -> String {
    let keys: Vec<_> = index.keys.iter().map(|key| key.expression.as_str()).collect();
    let keys = format!("({})", keys.join(", "));
    match creation(&index.name) {
        Some(create) if !create.replace(" DESC", "").contains(&keys) => {
            format!("{} {create}", index.drop_statement())
        }
        _ => format!("ANALYZE {};", index.quoted_table),
    }
}

/// The statement with which the migrations last made the index, changed not to block writes.
fn creation(index: &str) -> Option<String> {
    let texts = onceward_api::MIGRATIONS.files().filter_map(|file| file.contents_utf8());
    let lines = texts.flat_map(str::lines).filter_map(|line| line.split("--").next());
    let sql = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    sql.rsplit(';').find_map(|statement| {
        let (head, tail) = statement.trim().split_once(&format!(" {index} ON "))?;
        let (create, _) = head.split_once(" INDEX")?;
        Some(format!("{create} INDEX CONCURRENTLY {index} ON {tail};"))
    })
}
