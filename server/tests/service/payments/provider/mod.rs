//! The sandbox behind a middleware that misbehaves on request, and that tests count money at.
//!
//! Faults are addressed by order and call, so one provider serves any number of payments at once.

mod faults;
mod gate;
mod middleware;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use onceward::payments::sandbox;
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::faults::{Call, Fault};
pub use self::gate::Gate;

pub const API_KEY: &str = "sk_test_provider";

pub struct Provider {
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    pool: PgPool,
    state: Mutex<State>,
    calls: TaskTracker,
}

type Plan = Box<dyn FnMut(&str, Call) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    plan: Option<Plan>,
    orders: HashMap<String, OrderState>,
    order_of_intent: HashMap<String, String>,
    /// Idempotency keys that replay a 500.
    stuck_keys: HashSet<String>,
}

#[derive(Default)]
struct OrderState {
    script: HashMap<Call, VecDeque<Fault>>,
    calls: Vec<Call>,
    intents: Vec<String>,
    /// The intents, and the server's ids of the refunds, whose outcome is being kept back.
    stalled: HashSet<String>,
    /// The server's ids of the refunds that have been sent.
    sent: HashSet<String>,
    /// Those of them that failed.
    failed: HashSet<String>,
}

/// The money that moved for one order, in the provider's units, oldest first.
#[derive(Debug, Default, PartialEq)]
pub struct Ledger {
    pub charges: Vec<i64>,
    pub refunds: Vec<i64>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn order<T>(&self, order_id: &str, look: impl FnOnce(&mut OrderState) -> T) -> T {
        look(self.state().orders.entry(order_id.to_owned()).or_default())
    }
}

impl Provider {
    /// Keeps its books through `pool`, which must lead to a migrated database. That may be the
    /// servers' own, unless the test takes theirs away.
    pub async fn start(pool: PgPool) -> Self {
        let sandbox = sandbox::router(pool.clone(), &API_KEY.into());
        let shared = Arc::new(Shared { pool, state: Mutex::default(), calls: TaskTracker::new() });
        let router = sandbox
            .layer(axum::middleware::from_fn_with_state(shared.clone(), middleware::intercept));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, shared, _server: AbortOnDropHandle::new(server) }
    }

    /// The flags that make `onceward serve` pay here.
    pub fn flags(&self) -> [&str; 4] {
        ["--stripe-key", API_KEY, "--stripe-url", &self.url]
    }

    /// Queues a fault for one such call of this order.
    pub fn inject(&self, order_id: &str, call: Call, fault: Fault) {
        self.shared.order(order_id, |order| order.script.entry(call).or_default().push_back(fault));
    }

    /// Queues [`Fault::HoldBefore`] or [`Fault::HoldAfter`], and returns its gate.
    pub fn hold(&self, order_id: &str, call: Call, hold: fn(Gate) -> Fault) -> Gate {
        let gate = Gate::default();
        self.inject(order_id, call, hold(gate.clone()));
        gate
    }

    /// Lets `plan` choose, from the order's id and the call, wherever no fault is queued.
    pub fn plan(&self, plan: impl FnMut(&str, Call) -> Option<Fault> + Send + 'static) {
        self.shared.state().plan = Some(Box::new(plan));
    }

    /// Shows the outcomes that [`Fault::Stall`] kept back.
    pub fn settle(&self, order_id: &str) {
        self.shared.order(order_id, |order| order.stalled.clear());
    }

    /// Forgets every idempotency key, as Stripe does after a day.
    pub async fn forget_keys(&self) {
        self.shared.state().stuck_keys.clear();
        let forget = sqlx::query("DELETE FROM answers");
        forget.execute(&self.shared.pool).await.unwrap();
    }

    /// Removes the events that the provider has queued, and returns their bodies, oldest first.
    pub async fn take_events(&self) -> Vec<String> {
        let sql = "WITH taken AS (DELETE FROM sandbox_events RETURNING *)
                   SELECT body FROM taken ORDER BY id";
        sqlx::query_scalar(sql).fetch_all(&self.shared.pool).await.unwrap()
    }

    /// Waits until no call is in flight, including those whose caller has gone.
    pub async fn quiet(&self) {
        self.shared.calls.close();
        self.shared.calls.wait().await;
    }

    /// How many such calls have arrived for this order.
    pub fn count(&self, order_id: &str, call: Call) -> usize {
        self.shared.order(order_id, |order| order.calls.iter().filter(|&&c| c == call).count())
    }

    /// The id and status of each of this order's intents, oldest first.
    pub async fn intents(&self, order_id: &str) -> Vec<(String, String)> {
        sqlx::query_as("SELECT id, status FROM intents WHERE id = ANY ($1) ORDER BY id")
            .bind(self.shared.order(order_id, |order| order.intents.clone()))
            .fetch_all(&self.shared.pool)
            .await
            .unwrap()
    }

    /// Read from the provider's books, whatever it has told the servers.
    pub async fn ledger(&self, order_id: &str) -> Ledger {
        let (intents, failed) = self.shared.order(order_id, |order| {
            (order.intents.clone(), Vec::from_iter(order.failed.iter().cloned()))
        });
        let (charges, refunds) = sqlx::query_as(
            "SELECT ARRAY(SELECT amount FROM intents
                          WHERE id = ANY ($1) AND status = 'succeeded' ORDER BY id),
                    ARRAY(SELECT amount FROM refunds
                          WHERE intent_id = ANY ($1)
                              AND coalesce(metadata->>'refund_id', '') <> ALL ($2)
                              AND id NOT IN (SELECT id FROM failed_refunds)
                          ORDER BY id)",
        )
        .bind(intents)
        .bind(failed)
        .fetch_one(&self.shared.pool)
        .await
        .unwrap();
        Ledger { charges, refunds }
    }
}
