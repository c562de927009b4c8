//! What the database, the provider and the receiver hold, read without the server's help.

use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, FromRow, PgConnection, postgres::PgRow};
use tokio::time::sleep;

use super::{history::Key, outside::Outside, write::PRIVATE};
use crate::harness::PATIENCE;

#[derive(Clone, Default)]
pub struct Facts {
    pub keys: Vec<StoredKey>,
    pub posts: Vec<StoredPost>,
    pub products: Vec<StoredProduct>,
    pub orders: Vec<StoredOrder>,
    pub refunds: Vec<StoredRefund>,
    /// Each name that was made to be erased, after the table that has it.
    pub private_names: Vec<(String, String)>,
    pub unfinished: Vec<String>,
    /// From here on, the facts are the provider's and the receiver's.
    pub intents: Vec<Intent>,
    /// The order and the amount of each refund that moved money.
    pub repayments: Vec<(String, i64)>,
    pub dashboard_refunds: Vec<DashboardRefund>,
    pub disputed_orders: Vec<String>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, FromRow)]
pub struct StoredKey {
    client: i32,
    number: i32,
    /// `None` if the key is void.
    pub code: Option<i32>,
    pub is_erased: bool,
}

impl StoredKey {
    pub fn key(&self) -> Key {
        Key { client: self.client as usize, number: self.number as usize }
    }
}

#[derive(Clone, FromRow)]
pub struct StoredPost {
    pub id: String,
    pub title: String,
    pub version: i64,
    pub views: i64,
}

#[derive(Clone, FromRow)]
pub struct StoredProduct {
    pub sku: String,
    pub price: i64,
    pub available: i64,
    pub reserved: i64,
}

#[derive(Clone, FromRow)]
pub struct StoredOrder {
    pub id: String,
    pub customer: String,
    pub total: i64,
    pub state: i32,
    pub payment_id: String,
    pub disputes: i32,
}

#[derive(Clone, FromRow)]
pub struct StoredRefund {
    pub order_id: String,
    pub amount: i64,
    pub state: i32,
}

#[derive(Clone, FromRow)]
pub struct Intent {
    pub id: String,
    pub order_id: String,
    pub amount: i64,
    pub status: String,
}

#[derive(Clone, FromRow)]
pub struct DashboardRefund {
    pub order_id: String,
    pub amount: i64,
    pub has_failed: bool,
}

/// A webhook that the receiver accepted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Delivery {
    pub id: String,
    pub kind: String,
    pub resource_id: String,
    pub version: i64,
}

const UNFINISHED: &str = "
    (SELECT format('key %s of %s, due %s, after %s', key, method, due_time, last_error)
     FROM leases LIMIT 10)
    UNION ALL
    (SELECT format('key %s', key) FROM keys WHERE finish_time IS NULL LIMIT 10)
    UNION ALL
    (SELECT format('key %s, which has expired', key) FROM keys
     WHERE finish_time < now() AND retention IS NOT NULL LIMIT 10)
    UNION ALL
    (SELECT format('order %s in state %s', id, state) FROM orders WHERE state <= 2 LIMIT 10)
    UNION ALL
    (SELECT format('event %s, due %s, after %s', id, due_time, last_error) FROM outbox LIMIT 10)";

/// Spares the run the wait for unpaid orders' time to pass. Expiring them is still the servers' job.
/// A server that holds an order's row may be waiting for another, so this waits for none.
const RUN_OUT: &str = "
    UPDATE orders SET expire_time = now() WHERE id = ANY(ARRAY(
        SELECT id FROM orders WHERE state <= 2 AND expire_time > now() FOR NO KEY UPDATE SKIP LOCKED
    ))";

/// Waits for the servers to finish what is open. The checker names what they do not.
pub async fn until_settled(database: &mut PgConnection, outside: &Outside) {
    let start = Instant::now();
    while start.elapsed() < 2 * PATIENCE {
        sqlx::raw_sql(RUN_OUT).execute(&mut *database).await.unwrap();
        // Work that ends may cause an event, and an event may cause work.
        if outside.unsent_events().await.is_empty()
            && rows::<(String,)>(database, UNFINISHED).await.is_empty()
            && outside.unsent_events().await.is_empty()
        {
            return;
        }
        sleep(Duration::from_millis(300)).await;
    }
}

impl Facts {
    /// `database` is a [connection to the site](super::database::Database::connect).
    pub async fn of_database(database: &mut PgConnection) -> Self {
        let keys = "SELECT c.name::int AS client, k.key::int AS number,
                        CASE WHEN k.method IS NOT NULL THEN k.code::int END AS code,
                        k.body IS NULL AS is_erased
                    FROM keys AS k JOIN clients AS c ON c.id::text = k.caller
                    WHERE k.code IS NOT NULL AND c.name ~ '^[0-9]$'";
        let posts = "SELECT id::text, title, version, view_count AS views FROM posts";
        let products = "SELECT sku, price, available, reserved FROM products";
        let orders = "SELECT id::text, customer_id AS customer, total, state::int, payment_id,
                          coalesce(jsonb_array_length(disputes), 0) AS disputes
                      FROM orders";
        let refunds = "SELECT o.id::text AS order_id, r.amount, r.state FROM orders AS o,
                       jsonb_to_recordset(o.refunds) AS r (amount bigint, state int)";
        Self {
            keys: rows(database, keys).await,
            posts: rows(database, posts).await,
            products: rows(database, products).await,
            orders: rows(database, orders).await,
            refunds: rows(database, refunds).await,
            private_names: private_names(database).await,
            unfinished: texts(database, UNFINISHED).await,
            ..Self::default()
        }
    }
}

/// Searches every column of every table. A row's text shows its `bytea` columns in hexadecimal.
async fn private_names(database: &mut PgConnection) -> Vec<(String, String)> {
    let tables = "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
                  WHERE schemaname = ANY(current_schemas(false))";
    let (mut found, in_hex) = (Vec::new(), hex::encode(PRIVATE));
    for table in texts(database, tables).await {
        let sql = format!(
            r"SELECT DISTINCT (regexp_matches(t::text, '{PRIVATE}\d{{12}}|{in_hex}\d{{24}}', 'g'))[1]
              FROM {table} AS t WHERE t::text ~ '{PRIVATE}|{in_hex}'"
        );
        for name in texts(database, &sql).await {
            let name = hex::decode(&name).map_or(name, |bytes| String::from_utf8(bytes).unwrap());
            found.push((table.clone(), name));
        }
    }
    found
}

pub async fn texts(database: &mut PgConnection, sql: &str) -> Vec<String> {
    rows(database, sql).await.into_iter().map(|(text,)| text).collect()
}

pub async fn rows<T>(database: &mut PgConnection, sql: &str) -> Vec<T>
where
    T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
{
    sqlx::query_as(AssertSqlSafe(sql)).fetch_all(database).await.unwrap()
}
