//! Analyzes a table that has outgrown statistics taken when it was tiny.
//!
//! With a row or two, every index that has a query's column costs the same, and the planner may
//! pick one that it must read whole. Each connection keeps that plan until the next ANALYZE, which
//! autovacuum may be minutes away from, or turned off.

use std::time::{Duration, Instant};

use onceward_support::Next;
use sqlx::{AssertSqlSafe, Executor, PgPool};

use crate::site::Site;

const BETWEEN_CHECKS: Duration = Duration::from_secs(1);

/// A table that was never analyzed has -1 rows, and is planned for as a large one.
const OUTGROWN: &str = "
    SELECT oid::regclass::text FROM pg_class
    WHERE oid = ANY (ARRAY(
            SELECT objid FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND classid = 'pg_class'::regclass
              AND refobjid = ANY (ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY ($1)))))
      AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
      AND reltuples BETWEEN 0 AND 99 AND pg_stat_get_live_tuples(oid) >= 200";

pub async fn pass(pool: &PgPool, site: &Site) -> sqlx::Result<Next> {
    let tables: Vec<String> =
        sqlx::query_scalar(OUTGROWN).bind(site.schemas()).fetch_all(pool).await?;
    let start = Instant::now();
    for table in tables {
        pool.execute(AssertSqlSafe(format!("ANALYZE (SKIP_LOCKED) {table}"))).await?;
    }
    // A queue that keeps filling and emptying takes at most a twentieth of a connection's time.
    Ok(Next::After(BETWEEN_CHECKS.max(start.elapsed() * 20)))
}
