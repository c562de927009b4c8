//! What the database, the provider and the receiver hold, read without the server's help.

use std::time::Duration;

use sqlx::{FromRow, PgConnection, postgres::PgRow};
use tokio::time::{sleep, timeout};

use crate::harness::PATIENCE;

#[derive(Clone, Default)]
pub struct Facts {
    pub keys: Vec<StoredKey>,
    pub posts: Vec<StoredPost>,
    pub products: Vec<StoredProduct>,
    pub orders: Vec<StoredOrder>,
    pub refunds: Vec<StoredRefund>,
    pub unfinished: Vec<String>,
    /// From here on, the facts are the provider's and the receiver's.
    pub intents: Vec<Intent>,
    /// The order and the amount of each refund that moved money.
    pub repayments: Vec<(String, i64)>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, FromRow)]
pub struct StoredKey {
    pub client: i32,
    pub number: i32,
    /// `None` if the key is void.
    pub code: Option<i32>,
}

#[derive(Clone, FromRow)]
pub struct StoredPost {
    pub id: String,
    pub mark: String,
    pub views: i64,
}

#[derive(Clone, FromRow)]
pub struct StoredProduct {
    pub sku: String,
    pub available: i64,
    pub reserved: i64,
}

#[derive(Clone, FromRow)]
pub struct StoredOrder {
    pub id: String,
    pub mark: String,
    pub total: i64,
    pub state: i32,
    pub payment_id: String,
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

/// A webhook that the receiver accepted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Delivery {
    pub id: String,
    pub kind: String,
    pub resource_id: String,
}

const UNFINISHED: &str = "
    (SELECT format('key %s of %s, after %s', key, method, last_error)
     FROM onceward_idempotency.leases LIMIT 10)
    UNION ALL
    (SELECT format('key %s', key) FROM onceward_idempotency.keys WHERE finish_time IS NULL LIMIT 10)
    UNION ALL
    (SELECT format('order %s in state %s', id, state) FROM onceward.orders WHERE state <= 2 LIMIT 10)
    UNION ALL
    (SELECT format('event %s, after %s', id, last_error) FROM onceward.outbox LIMIT 10)";

/// Spares the run the wait for unpaid orders' time to pass. Expiring them is still the servers' job.
const RUN_OUT: &str = "
    UPDATE onceward.orders SET expire_time = now() WHERE state <= 2 AND expire_time > now()";

/// Waits for the servers to finish what is open. The checker names what they do not.
pub async fn until_settled(database: &mut PgConnection) {
    let polling = async {
        sqlx::raw_sql(RUN_OUT).execute(&mut *database).await.unwrap();
        while !rows::<(String,)>(database, UNFINISHED).await.is_empty() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(2 * PATIENCE, polling).await.ok();
}

impl Facts {
    pub async fn of_database(database: &mut PgConnection) -> Self {
        let keys = "SELECT c.name::int AS client, k.key::int AS number,
                        CASE WHEN k.method IS NOT NULL THEN k.code::int END AS code
                    FROM onceward_idempotency.keys AS k
                    JOIN onceward.clients AS c ON c.id::text = k.caller
                    WHERE k.code IS NOT NULL";
        let posts = "SELECT id::text, title AS mark, view_count AS views FROM onceward.posts";
        let products = "SELECT sku, available, reserved FROM onceward.products";
        let orders = "SELECT id::text, customer_id AS mark, total, state::int, payment_id
                      FROM onceward.orders";
        let refunds = "SELECT o.id::text AS order_id, r.amount, r.state FROM onceward.orders AS o,
                       jsonb_to_recordset(o.refunds) AS r (amount bigint, state int)";
        Self {
            keys: rows(database, keys).await,
            posts: rows(database, posts).await,
            products: rows(database, products).await,
            orders: rows(database, orders).await,
            refunds: rows(database, refunds).await,
            unfinished: rows(database, UNFINISHED).await.into_iter().map(|(what,)| what).collect(),
            ..Self::default()
        }
    }
}

pub async fn rows<T>(database: &mut PgConnection, sql: &'static str) -> Vec<T>
where
    T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
{
    sqlx::query_as(sql).fetch_all(database).await.unwrap()
}
