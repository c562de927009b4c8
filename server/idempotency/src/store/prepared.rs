//! The one statement that claims keys with their outcomes, and then writes.

use std::time::{Duration, SystemTime};

use onceward_support::trace;
use sqlx::{PgConnection, Row};
use tracing::Instrument;

use super::{
    Schema,
    keys::{Claims, Outcome, Retention, columns},
    time::{Timestamp, interval},
    writes::Writes,
};

pub(crate) struct Statement<'a> {
    pub claims: Claims<'a>,
    /// One success for each key.
    pub outcomes: &'a [Outcome],
    pub writes: Writes,
    pub retention: Retention,
    /// The database's time as it was estimated once the outcomes had been computed.
    pub prepare_time: SystemTime,
    pub lock_timeout: Duration,
}

pub(crate) enum Executed {
    Written,
    /// Nothing was written, because the keys at these positions are stored or being claimed.
    KeysTaken(Vec<usize>),
    /// Nothing was written, because `prepare_time` was wrong.
    WrongTime,
}

impl Statement<'_> {
    /// Also returns the database's time. Outside a transaction, the writes are committed once this
    /// returns, and dropping it does not stop them.
    ///
    /// With `has_citus` the writes follow as a second statement, so it needs a transaction. Citus
    /// would send the claim's result to every worker, and fail while any of them is down.
    pub async fn execute(
        self,
        connection: &mut PgConnection,
        schema: &Schema,
        has_citus: bool,
    ) -> sqlx::Result<(Executed, SystemTime)> {
        let Self { claims, outcomes, mut writes, retention, prepare_time, lock_timeout } = self;
        let later_writes = has_citus.then(|| std::mem::take(&mut writes));
        let (callers, names) = columns(&claims.keys);
        let parameters = [
            writes.parameter(callers),
            writes.parameter(names),
            writes.parameter(claims.fingerprints),
            writes.parameter(claims.operation),
            writes.parameter(Vec::from_iter(outcomes.iter().map(|outcome| &*outcome.body))),
            writes.parameter(Vec::from_iter(outcomes.iter().map(Outcome::metadata_column))),
            writes.parameter(Timestamp(retention.until)),
            writes.parameter(interval(retention.period)),
            writes.parameter(Timestamp(prepare_time)),
            writes.parameter(lock_timeout.as_millis().to_string()),
        ];
        let parameters = parameters.map(|number| format!("${number}")).join(", ");
        let claim = format!("SELECT * FROM {schema}.claim_with_outcomes({parameters})");
        let (sql, arguments) = writes.statement(Some(&claim))?;

        // The row is sent before the commit, so it counts only once the answer has been read whole.
        let rows = sqlx::query_with(sql, arguments).fetch_all(&mut *connection);
        let rows = rows.instrument(trace::database("claim keys and write")).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        let executed = match row.try_get::<Option<Vec<i32>>, _>("taken")? {
            Some(taken) => Executed::KeysTaken(taken.iter().map(|&n| n as usize - 1).collect()),
            None if row.try_get("won")? => Executed::Written,
            None => Executed::WrongTime,
        };
        if let (Executed::Written, Some(writes)) = (&executed, later_writes) {
            writes.run(connection, "write").await?;
        }
        Ok((executed, row.try_get::<Timestamp, _>("clock")?.0))
    }
}
