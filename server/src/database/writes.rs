//! Sends several independent writes in one round trip, which sqlx cannot pipeline.

use std::fmt::Write;

use onceward_support::trace;
use sqlx::{Arguments, AssertSqlSafe, Encode, PgConnection, Postgres, Type, postgres::PgArguments};
use tracing::Instrument;

/// Statements that run as the parts of one `WITH`. They return nothing, and none sees the effects
/// of another, so each should write a table of its own.
///
/// PostgreSQL promises no order, but runs them from last to first. Add first the one whose locks
/// others wait for.
#[derive(Default)]
pub struct Writes {
    /// Each statement, and how many values were bound before it.
    statements: Vec<(&'static str, usize)>,
    arguments: PgArguments,
    failure: Option<sqlx::error::BoxDynError>,
}

impl Writes {
    /// Adds a statement whose parameters count from `$1`, and in which `$` means nothing else.
    pub fn add(&mut self, sql: &'static str) -> &mut Self {
        self.statements.push((sql, self.arguments.len()));
        self
    }

    /// Binds the next parameter of the last statement.
    pub fn bind<'a>(&mut self, value: impl Encode<'a, Postgres> + Type<Postgres>) -> &mut Self {
        self.failure = self.failure.take().or(self.arguments.add(value).err());
        self
    }

    /// `summary` names the writes in traces.
    pub async fn run(
        self,
        connection: &mut PgConnection,
        summary: &'static str,
    ) -> sqlx::Result<()> {
        if let Some(failure) = self.failure {
            return Err(sqlx::Error::Encode(failure));
        }
        if !self.statements.is_empty() {
            let query = sqlx::query_with(AssertSqlSafe(combine(&self.statements)), self.arguments);
            query.execute(connection).instrument(trace::database(summary)).await?;
        }
        Ok(())
    }
}

fn combine(statements: &[(&str, usize)]) -> String {
    let mut sql = String::new();
    for (index, &(statement, bound_before)) in statements.iter().enumerate() {
        let is_last = index + 1 == statements.len();
        if !is_last {
            write!(sql, "{} write_{index} AS (", if index == 0 { "WITH" } else { "," }).ok();
        }
        let mut pieces = statement.split('$');
        sql.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|character: char| character.is_ascii_digit());
            let number: usize = piece[..piece.len() - rest.len()].parse().expect("a parameter");
            write!(sql, "${}{rest}", number + bound_before).ok();
        }
        sql.push_str(if is_last { "" } else { ") " });
    }
    sql
}

#[cfg(test)]
mod tests {
    use super::combine;

    #[test]
    fn parameters_are_numbered_across_the_statements() {
        assert_eq!(combine(&[("A $1", 0)]), "A $1");
        assert_eq!(
            combine(&[("A $2, $1", 0), ("B $10::uuid[]", 2), ("C $1", 12)]),
            "WITH write_0 AS (A $2, $1) , write_1 AS (B $12::uuid[]) C $13"
        );
    }
}
