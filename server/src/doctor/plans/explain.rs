//! Asks PostgreSQL how it would run a statement.

use serde::Deserialize;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, types::Json};

/// A custom plan is made for one set of arguments, and a generic plan for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Custom,
    Generic,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Custom => "custom",
            Self::Generic => "generic",
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct Plan {
    #[serde(rename = "Plan")]
    pub root: Node,
    #[serde(rename = "Execution Time", default)]
    pub milliseconds: f64,
}

/// One step of a plan. Its counts are zero unless the statement was run.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    #[serde(rename = "Node Type")]
    pub kind: String,
    #[serde(rename = "Relation Name")]
    pub table: Option<String>,
    #[serde(rename = "Index Name")]
    pub index: Option<String>,
    #[serde(rename = "Index Cond")]
    pub index_condition: Option<String>,
    #[serde(rename = "Filter")]
    pub filter: Option<String>,
    #[serde(rename = "Conflict Arbiter Indexes")]
    pub arbiters: Vec<String>,
    #[serde(rename = "Subplan Name")]
    pub subplan: Option<String>,
    #[serde(rename = "Actual Rows")]
    pub rows: f64,
    #[serde(rename = "Rows Removed by Filter")]
    pub rows_removed: f64,
    #[serde(rename = "Shared Hit Blocks")]
    pages_cached: u64,
    #[serde(rename = "Shared Read Blocks")]
    pages_fetched: u64,
    #[serde(rename = "Plans")]
    pub children: Vec<Node>,
}

impl Node {
    /// The pages that this step and those below it read, from the cache or not.
    pub fn pages(&self) -> u64 {
        self.pages_cached + self.pages_fetched
    }

    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self) || self.children.iter().any(|child| child.any(test))
    }
}

/// A statement's arguments as SQL literals.
pub struct Arguments(Vec<String>);

impl Arguments {
    /// The columns of the row that `select` gives, if it gives one.
    pub async fn sample(connection: &mut PgConnection, select: &str) -> sqlx::Result<Option<Self>> {
        // A query that is not prepared returns every type as text.
        let Some(row) = connection.fetch_optional(AssertSqlSafe(select)).await? else {
            return Ok(None);
        };
        let values: Vec<Option<String>> =
            (0..row.len()).map(|column| row.try_get_unchecked(column)).collect::<Result<_, _>>()?;
        sqlx::query_scalar("SELECT quote_nullable(value) FROM unnest($1::text[]) value")
            .bind(values)
            .fetch_all(connection)
            .await
            .map(|literals| Some(Self(literals)))
    }
}

/// Plans `sql` and does not run it. A generic plan needs no arguments.
pub async fn explain(
    connection: &mut PgConnection,
    sql: &str,
    mode: Mode,
    arguments: Option<&Arguments>,
) -> sqlx::Result<Plan> {
    ask(connection, sql, mode, arguments, "FORMAT JSON").await
}

/// Runs `sql`, and counts the rows and pages that it reads.
pub async fn measure(
    connection: &mut PgConnection,
    sql: &str,
    mode: Mode,
    arguments: &Arguments,
) -> sqlx::Result<Plan> {
    ask(connection, sql, mode, Some(arguments), "ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON").await
}

async fn ask(
    connection: &mut PgConnection,
    sql: &str,
    mode: Mode,
    arguments: Option<&Arguments>,
    options: &str,
) -> sqlx::Result<Plan> {
    let mode = mode.name();
    let prepare = format!("SET plan_cache_mode = force_{mode}_plan; PREPARE explained AS {sql}");
    connection.execute(AssertSqlSafe(prepare)).await?;
    let plan = async {
        let list = match arguments {
            Some(Arguments(literals)) => literals.join(", "),
            None => nulls(connection).await?,
        };
        let list = if list.is_empty() { list } else { format!("({list})") };
        let explain = format!("EXPLAIN ({options}) EXECUTE explained{list}");
        let Json([plan]) = connection.fetch_one(AssertSqlSafe(explain)).await?.try_get(0)?;
        Ok(plan)
    }
    .await;
    connection.execute("DEALLOCATE explained").await?;
    plan
}

async fn nulls(connection: &mut PgConnection) -> sqlx::Result<String> {
    sqlx::query_scalar(
        "SELECT array_to_string(array_fill('NULL'::text, ARRAY[cardinality(parameter_types)]), ', ')
         FROM pg_prepared_statements WHERE name = 'explained'",
    )
    .fetch_one(connection)
    .await
}
