//! Connections to PostgreSQL: which database, with what settings, and whether it is healthy.

mod monitor;
mod pooler;
mod probe;
mod reader;
mod sockets;
mod standby;
pub mod statistics;
mod target;
mod url;

pub use self::{
    monitor::Monitor,
    probe::Condition,
    reader::Reader,
    standby::Readers,
    target::{Database, DatabaseArgs},
    url::parse_url,
};

/// What each of the server's connections runs first.
///
/// Every query here is a probe or a range of one index, so one generic plan serves all arguments
/// and saves planning. Such a plan is cached, perhaps while a table is still empty, so the planner
/// may not choose anything that is only good for a small table. Citus cannot make generic plans,
/// and its workers plan each statement anew. An acknowledged write must survive a crash whatever
/// the database's default. Where PostgreSQL has LZ4, it stores a long post several times faster
/// than the default method.
pub const SESSION: &str = "
    SELECT set_config('plan_cache_mode', 'force_generic_plan', false)
    WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus');
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_sort = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET random_page_cost = 1.1;
    SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SET statement_timeout = '10s';
    SET lock_timeout = '5s';
    SET idle_in_transaction_session_timeout = '10s';
    SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, 'lz4', false) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)";

/// One value of each row, to bind as an array that `unnest` turns back into a column.
///
/// Call `unnest` in a select list. In `FROM` it first copies each array, which makes a lone write
/// a tenth slower.
pub fn column<'a, Row, Value>(rows: &'a [Row], value: impl FnMut(&'a Row) -> Value) -> Vec<Value> {
    rows.iter().map(value).collect()
}
