//! Several guarded writes as one statement.

use std::fmt::Write;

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
/// is [bound](Self::bind) to it. The writes run in the order in which they were added, but none
/// sees the effects of another, so no two may change the same row.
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
            let (sql, arguments) = self.after("SELECT true AS won")?;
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

    /// A statement that returns the one row of `claim`, and writes if its column `won` is true.
    ///
    /// Each write's `input` has its row only once the step before has returned true, which is what
    /// orders them. A write that ignores `input` fails its check if the claim was lost.
    ///
    /// ```sql
    /// WITH step_0 AS (claim),
    /// write_1 AS (WITH input AS (SELECT $1 AS texts WHERE (SELECT won FROM step_0)) INSERT ...),
    /// step_1 AS (SELECT <won of step_0, guarded by count(*) = $2> AS won FROM write_1)
    /// SELECT *, (SELECT won FROM step_1) AS written FROM step_0
    /// ```
    pub(super) fn after(
        mut self,
        claim: &str,
    ) -> sqlx::Result<(AssertSqlSafe<String>, PgArguments)> {
        let mut sql = format!("WITH step_0 AS MATERIALIZED ({claim})");
        let parts = std::mem::take(&mut self.parts);
        for (step, part) in (1..).zip(&parts) {
            let won = format!("(SELECT won FROM step_{})", step - 1);
            write!(sql, ", write_{step} AS (WITH input AS (SELECT true AS won").ok();
            for (column, parameter) in &part.input {
                write!(sql, ", ${parameter} AS \"{column}\"").ok();
            }
            let returning = if part.is_select { "" } else { "RETURNING 1" };
            let (statement, expected) = (part.sql, self.parameter(part.expected_rows));
            let rows = format!("CASE WHEN {won} THEN coalesce(${expected}, count(*)) ELSE 0 END");
            let checked = guarded(&won, &format!("count(*) = {rows}"));
            write!(
                sql,
                " WHERE {won}) {statement}\n{returning}), \
                 step_{step} AS (SELECT {checked} AS won FROM write_{step})"
            )
            .ok();
        }
        write!(sql, " SELECT *, (SELECT won FROM step_{}) AS written FROM step_0", parts.len())
            .ok();
        match self.failure {
            Some(failure) => Err(sqlx::Error::Encode(failure)),
            None => Ok((AssertSqlSafe(sql), self.arguments)),
        }
    }
}
