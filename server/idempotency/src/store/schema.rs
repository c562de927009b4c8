//! The schema that holds an engine's tables.

use std::{fmt, str::FromStr, sync::Arc};

use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

/// The name that the engine's SQL is written with.
const DEFAULT: &str = "onceward_idempotency";
/// PostgreSQL cuts a longer name short.
const MAX_BYTES: usize = 63;

/// Where an engine keeps its tables. The default is `onceward_idempotency`. Engines with different
/// schemas share no keys, leases or migrations.
///
/// ```
/// # fn example(pool: sqlx::PgPool) -> Result<(), onceward_idempotency::InvalidSchema> {
/// let builder = onceward_idempotency::Engine::builder(pool).schema("billing_keys".parse()?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema(Option<Arc<str>>);

/// A name that a [`Schema`] cannot have.
#[derive(Debug, thiserror::Error)]
#[error("a schema's name has 1 to {MAX_BYTES} characters from a-z, 0-9, - and _")]
#[non_exhaustive]
pub struct InvalidSchema;

impl Schema {
    /// The name, without quotes.
    pub fn name(&self) -> &str {
        self.0.as_deref().unwrap_or(DEFAULT)
    }

    /// Replaces the default schema in `sql` with this one.
    pub(crate) fn qualify(&self, sql: &'static str) -> SqlStr {
        match &self.0 {
            None => sql.into_sql_str(),
            Some(_) => AssertSqlSafe(sql.replace(DEFAULT, &self.to_string())).into_sql_str(),
        }
    }
}

impl FromStr for Schema {
    type Err = InvalidSchema;

    fn from_str(name: &str) -> Result<Self, InvalidSchema> {
        let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
        if !(1..=MAX_BYTES).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(InvalidSchema);
        }
        Ok(Self((name != DEFAULT).then(|| name.into())))
    }
}

/// The name in double quotes, as SQL takes it.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.name())
    }
}
