//! What PostgreSQL knows of a database's indexes and foreign keys.

use std::time::Duration;

use onceward_support::has_citus;
use serde::Deserialize;
use sqlx::{FromRow, PgConnection};

pub struct Catalog {
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// For how long scans have been counted: zero if counting is turned off.
    pub statistics_age: Duration,
    pub has_citus: bool,
}

#[derive(Debug, FromRow)]
pub struct Index {
    pub oid: i64,
    /// The partitioned index that this one is a part of, or else its own oid.
    pub root_oid: i64,
    pub table_oid: i64,
    pub schema: String,
    /// By the present role.
    pub schema_is_usable: bool,
    pub table: String,
    pub name: String,
    /// The schema and the name, ready for SQL.
    pub quoted: String,
    pub quoted_table: String,
    pub definition: String,
    pub method: String,
    #[sqlx(json)]
    pub keys: Vec<Key>,
    pub included: Vec<String>,
    pub predicate: Option<String>,
    pub unique: bool,
    pub nulls_not_distinct: bool,
    pub deferrable: bool,
    pub valid: bool,
    pub building: bool,
    pub partitioned: bool,
    /// Something other than queries depends on it: a constraint, the replica identity, `CLUSTER`,
    /// a partitioned index or an extension.
    pub pinned: bool,
    pub size_bytes: i64,
    pub scans: i64,
    /// As last estimated, or 0.
    pub entries: i64,
}

#[derive(Debug, Deserialize)]
pub struct Key {
    /// A quoted column name, or an expression as PostgreSQL prints it.
    pub expression: String,
    /// For an expression, a quoted name that statistics on it could have.
    pub statistics_name: Option<String>,
    pub collation: i64,
    pub operator_class: i64,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, FromRow)]
pub struct ForeignKey {
    pub schema: String,
    pub table: String,
    pub name: String,
    pub quoted_table: String,
    pub referenced_table: String,
    /// Quoted, as in [`Key::expression`].
    pub columns: Vec<String>,
    pub partitioned: bool,
    /// The tables that hold the rows: the table itself, or its partitions.
    pub leaf_oids: Vec<i64>,
    pub size_bytes: i64,
    pub sequential_scans: i64,
}

const FOREIGN_KEYS: &str = "
    SELECT n.nspname::text AS schema, t.relname::text AS table, f.conname::text AS name,
           format('%I.%I', n.nspname, t.relname) AS quoted_table,
           f.confrelid::regclass::text AS referenced_table,
           ARRAY(SELECT quote_ident(attname)
                 FROM unnest(f.conkey) WITH ORDINALITY k (attnum, position)
                 JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.attnum
                 ORDER BY position) AS columns,
           t.relkind = 'p' AS partitioned, leaves.*
    FROM pg_constraint f
    JOIN pg_class t ON t.oid = f.conrelid
    JOIN pg_namespace n ON n.oid = t.relnamespace
    CROSS JOIN LATERAL (
        SELECT coalesce(array_agg(leaf::bigint), '{}') AS leaf_oids,
               coalesce(sum(pg_relation_size(leaf)), 0)::bigint AS size_bytes,
               coalesce(sum(pg_stat_get_numscans(leaf)), 0)::bigint AS sequential_scans
        FROM (SELECT t.oid WHERE t.relkind <> 'p'
              UNION SELECT relid::oid FROM pg_partition_tree(t.oid) WHERE isleaf) l (leaf)
    ) leaves
    WHERE f.contype = 'f' AND f.conparentid = 0 AND n.nspname !~ '^pg_'
    ORDER BY 1, 2, 3";

// A database whose statistics were never reset has no date of its own. The archiver's is that of
// the cluster's creation or of the last crash, which loses every count.
const STATISTICS_AGE: &str = "
    SELECT CASE WHEN current_setting('track_counts')::bool
                THEN extract(epoch FROM now() - greatest(d.stats_reset, a.stats_reset))::bigint END
    FROM pg_stat_database d, pg_stat_archiver a WHERE d.datname = current_database()";

impl Catalog {
    pub async fn read(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let seconds: Option<i64> =
            sqlx::query_scalar(STATISTICS_AGE).fetch_one(&mut *connection).await?;
        let seconds = seconds.and_then(|seconds| u64::try_from(seconds).ok());
        Ok(Self {
            has_citus: has_citus(connection).await?,
            indexes: sqlx::query_as(include_str!("indexes.sql"))
                .fetch_all(&mut *connection)
                .await?,
            foreign_keys: sqlx::query_as(FOREIGN_KEYS).fetch_all(connection).await?,
            statistics_age: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }
}

impl Index {
    /// PostgreSQL cannot drop a partitioned index concurrently.
    pub fn drop_statement(&self) -> String {
        let how = if self.partitioned { "" } else { " CONCURRENTLY" };
        format!("DROP INDEX{how} {};", self.quoted)
    }
}
