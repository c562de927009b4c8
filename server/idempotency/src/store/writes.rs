//! Several guarded writes as one statement.

use onceward_support::trace;
use sqlx::{
    Arguments, AssertSqlSafe, Encode, PgConnection, Postgres, Type, error::BoxDynError,
    postgres::PgArguments,
};
use tracing::Instrument;

use crate::guard::guarded;

/// Writes that are sent as the parts of one statement, and take effect together or not at all.
///
/// Each write reads its values from `input`, a table of one row with a column for each value that
/// is [bound](Self::bind) to it. The writes run in the order in which they were added. None may
/// rely on seeing or not seeing the effects of another, and no two may change the same row.
///
/// ```
/// # use onceward_idempotency::Writes;
/// let mut writes = Writes::default();
/// writes
///     .add("INSERT INTO tickets (holder, price) SELECT unnest(holders), price FROM input")
///     .bind("holders", ["ann", "bob"])
///     .bind("price", 30);
/// // The guard: unless the price is still 30 and two seats are left, nothing is written.
/// writes
///     .add("UPDATE shows SET seats = seats - input.sold FROM input
///           WHERE id = input.show AND seats >= input.sold AND shows.price = input.price")
///     .bind("show", 7)
///     .bind("sold", 2)
///     .bind("price", 30)
///     .expect_rows(1);
/// ```
#[derive(Default)]
pub struct Writes {
    parts: Vec<Part>,
    arguments: PgArguments,
    failure: Option<BoxDynError>,
}

struct Part {
    sql: &'static str,
    is_select: bool,
    /// The columns of `input`, and the number of the parameter behind each.
    input: Vec<(&'static str, usize)>,
    expected_rows: Option<i64>,
}

impl Writes {
    /// Adds an `INSERT`, `UPDATE` or `DELETE` that has no `WITH` or `RETURNING` of its own.
    pub fn add(&mut self, sql: &'static str) -> &mut Self {
        self.parts.push(Part { sql, is_select: false, input: Vec::new(), expected_rows: None });
        self
    }

    /// Adds a `SELECT 1 ... FOR SHARE` or the like, to guard rows that are relied on and not changed.
    pub fn lock(&mut self, sql: &'static str) -> &mut Self {
        self.parts.push(Part { sql, is_select: true, input: Vec::new(), expected_rows: None });
        self
    }

    /// Adds a column to the `input` of the last write.
    pub fn bind<'a>(
        &mut self,
        column: &'static str,
        value: impl Encode<'a, Postgres> + Type<Postgres>,
    ) -> &mut Self {
        let parameter = self.parameter(value);
        self.last().input.push((column, parameter));
        self
    }

    /// Aborts the whole statement unless the last write affects exactly this many rows. Its `WHERE`
    /// then guards every write. The engine treats the error as a serialization failure.
    pub fn expect_rows(&mut self, rows: usize) -> &mut Self {
        self.last().expected_rows = Some(rows as i64);
        self
    }

    /// Runs the writes in a transaction. `summary` names them in traces.
    pub async fn run(
        self,
        transaction: &mut PgConnection,
        summary: &'static str,
    ) -> sqlx::Result<()> {
        if !self.parts.is_empty() {
            let (sql, arguments) = self.statement(None)?;
            let query = sqlx::query_with(sql, arguments);
            query.execute(transaction).instrument(trace::database(summary)).await?;
        }
        Ok(())
    }

    fn last(&mut self) -> &mut Part {
        self.parts.last_mut().expect("a write is added before its values")
    }

    /// Adds a parameter to the statement, and returns its number.
    pub(super) fn parameter<'a>(
        &mut self,
        value: impl Encode<'a, Postgres> + Type<Postgres>,
    ) -> usize {
        self.failure = self.failure.take().or(self.arguments.add(value).err());
        self.arguments.len()
    }

    /// The writes as one statement. With a `claim`, it returns that query's one row, and each
    /// `input` has its row only if the claim's column `won` is true. A write that ignores `input`
    /// then fails its check.
    ///
    /// A write runs when its rows are first counted, so the nesting of the checks orders the writes.
    ///
    /// ```sql
    /// WITH claim AS (...),
    /// write_1 AS (WITH input AS (SELECT $1 AS texts WHERE (SELECT won FROM claim)) INSERT ...),
    /// write_2 AS (...)
    /// SELECT *, CASE WHEN (SELECT count(*) = $2 FROM write_1) THEN CASE WHEN ... END FROM claim
    /// ```
    pub(super) fn statement(
        mut self,
        claim: Option<&str>,
    ) -> sqlx::Result<(AssertSqlSafe<String>, PgArguments)> {
        let won = if claim.is_some() { "(SELECT won FROM claim)" } else { "true" };
        let mut queries = Vec::from_iter(claim.map(|sql| format!("claim AS MATERIALIZED ({sql})")));
        let mut checks = Vec::new();
        for (number, part) in (1..).zip(std::mem::take(&mut self.parts)) {
            let column = |(name, parameter): &(_, _)| format!(", ${parameter} AS \"{name}\"");
            let columns = String::from_iter(part.input.iter().map(column));
            let (sql, returning) = (part.sql, if part.is_select { "" } else { "RETURNING 1" });
            queries.push(format!(
                "write_{number} AS (WITH input AS (SELECT true AS won{columns} WHERE {won}) \
                 {sql}\n{returning})"
            ));
            let expected = self.parameter(part.expected_rows);
            checks.push(format!(
                "(SELECT count(*) = CASE WHEN {won} THEN coalesce(${expected}, count(*)) ELSE 0 END \
                 FROM write_{number})"
            ));
        }
        let checked =
            checks.iter().rfold("true".into(), |rest: String, check| guarded(&rest, check));
        let rest = if claim.is_some() { ", * FROM claim" } else { "" };
        let sql = format!("WITH {} SELECT {checked} AS checked{rest}", queries.join(", "));
        match self.failure {
            Some(failure) => Err(sqlx::Error::Encode(failure)),
            None => Ok((AssertSqlSafe(sql), self.arguments)),
        }
    }
}
