//! A server that pays through the test provider, and the audit that every test ends with.

use onceward_api::v1::*;
use tonic::Status;
use uuid::Uuid;

use super::provider::{Ledger, Provider};
use crate::harness::{Api, Deployment, Refusal, Server, eventually, keyed, pool, usd};

pub const VISA: &str = "pm_card_visa";
pub const DECLINED: &str = "pm_card_chargeDeclined";
pub const CHALLENGED: &str = "pm_card_authenticationRequired";

/// Of each order, in US cents.
pub const TOTAL: i64 = 1000;

/// So long that recovery never comes, and only the test's own calls move a payment on.
pub const NO_RECOVERY: [&str; 2] = ["--lease", "1d"];
pub const QUICK_RECOVERY: [&str; 2] = ["--lease", "1500ms"];

pub struct Till {
    pub server: Server,
    pub api: Api,
    pub provider: Provider,
    pub deployment: Deployment,
}

impl Till {
    pub async fn open(flags: &[&str]) -> Self {
        Self::on(Deployment::new().await, flags).await
    }

    pub async fn on(deployment: Deployment, flags: &[&str]) -> Self {
        // Nothing delivers to it, so events stay in the outbox to be counted.
        deployment
            .execute("INSERT INTO onceward.destinations VALUES ('webhook', 'infinity')")
            .await;
        let provider = Provider::start(pool(&deployment.url, &deployment.site, 4)).await;
        let server = deployment.serve_with(&[&provider.flags(), flags].concat()).await;
        Self { api: server.api(), server, provider, deployment }
    }

    pub async fn replica(&self, flags: &[&str]) -> Server {
        self.deployment.serve_with(&[&self.provider.flags(), flags].concat()).await
    }

    pub async fn paid_order(&self) -> String {
        let id = self.api.unpaid_order().await;
        persist(async || self.api.pay(&format!("pay {id}"), &id, VISA).await).await.unwrap();
        id
    }

    /// Moves an order's expiry to so many milliseconds from now.
    pub async fn expire_in(&self, id: &str, milliseconds: u32) {
        let time = format!("now() + interval '{milliseconds} ms'");
        let sql = format!("UPDATE onceward.orders SET expire_time = {time} WHERE id = '{id}'");
        self.deployment.execute(&sql).await;
    }

    /// Checks that a settled order, its stock and its events agree with the provider's books, and
    /// that no intent could still charge for it.
    pub async fn audit(&self, id: &str) -> (OrderState, Ledger) {
        use OrderState::*;
        let (order, ledger) = (self.api.order(id).await, self.provider.ledger(id).await);
        let (charges, levels) = match order.state() {
            PendingPayment => (0, (0, 1)),
            Cancelled | Expired => (0, (1, 0)),
            Paid => (1, (0, 1)),
            Fulfilled => (1, (0, 0)),
            Refunded => (1, (1 - self.events(id, "fulfilled").await, 0)),
            Paying | Unspecified => panic!("not settled: {order:?}"),
        };
        assert_eq!(ledger.charges, vec![TOTAL; charges], "{order:?}");
        assert_eq!(self.api.levels(&order.lines[0].sku).await, levels, "{order:?}");
        assert_eq!(self.events(id, "paid").await, charges as i64);
        assert_eq!(self.events(id, "expired").await, i64::from(order.state() == Expired));
        for (intent_id, status) in self.provider.intents(id).await {
            assert_eq!(status == "succeeded", intent_id == order.payment_id, "{order:?}");
            assert_ne!(status, "requires_action", "{order:?}");
        }

        assert!(order.refunds.iter().all(|refund| refund.state() != RefundState::Pending));
        let succeeded = order.refunds.iter().filter(|r| r.state() == RefundState::Succeeded);
        let mut ours: Vec<_> = succeeded.map(|r| r.amount.as_ref().unwrap().minor_units).collect();
        let mut theirs = ledger.refunds.clone();
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{order:?}");
        assert_eq!(order.refunded, usd(theirs.iter().sum()));
        assert_eq!(order.state() == Refunded, order.refunded == order.total);
        assert_eq!(self.events(id, "refunded").await, theirs.len() as i64);
        (order.state(), ledger)
    }

    pub async fn events(&self, id: &str, kind: &str) -> i64 {
        let rows = format!(
            "onceward.outbox WHERE ltrim(type, '+') = 'order.{kind}' AND position('{id}'::bytea IN resource) > 0"
        );
        self.deployment.count(&rows).await
    }
}

/// What an audit finds of an order that was never charged.
pub fn unpaid(state: OrderState) -> (OrderState, Ledger) {
    (state, Ledger::default())
}

/// What an audit finds of an order that was charged once, and refunded so much.
pub fn paid(refunds: &[i64]) -> (OrderState, Ledger) {
    let in_full = refunds.iter().sum::<i64>() == TOTAL;
    let state = if in_full { OrderState::Refunded } else { OrderState::Paid };
    (state, Ledger { charges: vec![TOTAL], refunds: refunds.to_vec() })
}

/// Repeats a call for as long as it is told to retry.
pub async fn persist(
    mut call: impl AsyncFnMut() -> Result<Order, Status>,
) -> Result<Order, Status> {
    const RETRIED: [&str; 3] = ["PAYMENT_UNSETTLED", "REQUEST_IN_PROGRESS", "DATABASE_UNAVAILABLE"];
    let mut answer = None;
    eventually("a call is settled", async || {
        let answer = answer.insert(call().await);
        answer.is_ok() || !RETRIED.contains(&answer.reason().as_str())
    })
    .await;
    answer.unwrap()
}

impl Api {
    /// Orders the last one of a product of its own.
    pub async fn unpaid_order(&self) -> String {
        self.order_costing(usd(TOTAL)).await
    }

    pub async fn order_costing(&self, price: Option<Money>) -> String {
        let sku = Uuid::new_v4().to_string();
        let product =
            Product { sku: sku.clone(), name: "Lamp".into(), price, ..Default::default() };
        self.shop()
            .upsert_product(UpsertProductRequest { product: Some(product), update_mask: None })
            .await
            .unwrap();
        self.shop()
            .adjust_stock(AdjustStockRequest {
                sku: sku.clone(),
                delta: 1,
                expected_available: None,
            })
            .await
            .unwrap();
        self.place(&[(&sku, 1)]).await.id
    }

    pub async fn pay(&self, key: &str, id: &str, card: &str) -> Result<Order, Status> {
        let request = PayOrderRequest {
            order_id: id.into(),
            payment_method: card.into(),
            ..Default::default()
        };
        Ok(self.shop().pay_order(keyed(key, request)).await?.into_inner())
    }

    /// Refunds so many US cents, or the rest.
    pub async fn refund(&self, key: &str, id: &str, cents: Option<i64>) -> Result<Order, Status> {
        let amount = cents.and_then(usd);
        let request = RefundOrderRequest { order_id: id.into(), amount, ..Default::default() };
        Ok(self.shop().refund_order(keyed(key, request)).await?.into_inner())
    }

    pub async fn call_off(&self, id: &str) -> Result<Order, Status> {
        Ok(self.shop().cancel_order(CancelOrderRequest { order_id: id.into() }).await?.into_inner())
    }

    pub async fn fulfil(&self, id: &str) -> Result<Order, Status> {
        let request = FulfillOrderRequest { order_id: id.into(), tracking: None };
        Ok(self.shop().fulfill_order(request).await?.into_inner())
    }

    /// Settles a key that was first sent just now.
    pub async fn settle_now(&self, key: &str) -> Key {
        let first_sent_time = Some(std::time::SystemTime::now().into());
        let request = SettleKeyRequest { key: key.into(), first_sent_time };
        self.keys().settle_key(request).await.unwrap().into_inner()
    }

    /// Waits for a key's outcome without sending its request again.
    pub async fn until_finished(&self, key: &str) {
        eventually(&format!("the key {key:?} is finished"), async || {
            let found = self.keys().get_key(GetKeyRequest { key: key.into() }).await;
            found.is_ok_and(|found| found.get_ref().state() == KeyState::Finished)
        })
        .await;
    }
}
