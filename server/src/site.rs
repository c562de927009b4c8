//! One of the sites that a database holds, each in schemas of its own.

use std::{fmt, str::FromStr, sync::LazyLock};

use onceward_idempotency::Schema;
use regex_lite::{Captures, Regex};
use sqlx::PgConnection;

/// Short enough for every schema's name to fit in PostgreSQL's 63 bytes.
const MAX_NAME: usize = 40;

/// The default site's schemas, which are those that the migrations name.
const DEFAULT_SCHEMAS: [&str; 3] = ["onceward", "onceward_idempotency", "onceward_sandbox"];
/// None begins with another, so no two sites share a schema.
const PREFIXES: [&str; 3] = ["onceward_site_", "onceward_idempotency_", "onceward_sandbox_"];

/// A site's name. The default site has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site(Option<String>);

impl Site {
    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// The schemas of the service's tables, of the idempotency keys and of the sandbox. In SQL
    /// they need double quotes around them, and no escaping.
    pub fn schemas(&self) -> [String; 3] {
        match &self.0 {
            None => DEFAULT_SCHEMAS.map(String::from),
            Some(name) => PREFIXES.map(|prefix| format!("{prefix}{name}")),
        }
    }

    /// Whether a schema belongs to some site.
    pub fn is_site_schema(schema: &str) -> bool {
        DEFAULT_SCHEMAS.contains(&schema) || PREFIXES.iter().any(|p| schema.starts_with(p))
    }

    /// The schema of the idempotency keys.
    pub fn keys(&self) -> Schema {
        let [_, keys, _] = self.schemas();
        keys.parse().expect("a site's name is valid in a schema's")
    }

    /// Makes the table names in the connection's statements mean this site's tables. The search
    /// path that it had is dropped: for a role named `onceward`, it leads to the default site.
    pub async fn enter(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let [tables, _, sandbox] = self.schemas();
        let path = format!(r#""{tables}", "{sandbox}", pg_catalog"#);
        let set = sqlx::query("SELECT set_config('search_path', $1, false)").bind(path);
        set.execute(connection).await.map(drop)
    }

    /// Replaces the default site's schemas in `sql` with this site's.
    pub fn qualify(&self, sql: &str) -> String {
        static SCHEMA: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\bonceward(_idempotency|_sandbox)?\b").expect("the pattern is valid")
        });
        if self.0.is_none() {
            return sql.to_owned();
        }
        let schemas = self.schemas();
        let replace = |found: &Captures| {
            let position = DEFAULT_SCHEMAS.iter().position(|schema| *schema == &found[0]);
            format!(r#""{}""#, schemas[position.expect("the pattern matches only these")])
        };
        SCHEMA.replace_all(sql, replace).into_owned()
    }
}

impl FromStr for Site {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_valid = name.len() <= MAX_NAME
            && name.starts_with(is_plain)
            && name.chars().all(|c| is_plain(c) || c == '-' || c == '_');
        is_valid.then(|| Self(Some(name.to_owned()))).ok_or_else(|| {
            format!(
                "a site's name has 1 to {MAX_NAME} characters from a-z, 0-9, - and _, \
                 and begins with a letter or a digit"
            )
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => write!(f, "the default site"),
            Some(name) => write!(f, "the site {name}"),
        }
    }
}
