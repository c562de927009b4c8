//! Stripe's events, at `POST /stripe/events`.
//!
//! Events arrive late, twice and in any order, so one only says where to look. The provider is asked
//! for the present state, with no connection held, and the order is then moved towards it.

mod disputes;
mod refunds;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use http::{HeaderMap, StatusCode};
use onceward_api::v1::OrderState;
use onceward_idempotency::{
    Engine, Error,
    engine::{Claim, KeyState},
};
use onceward_support::FaultLog;
use uuid::Uuid;

use super::stripe::{self, Dispute, Event, Refund, SigningSecret, Stripe, Topic};
use crate::{
    orders::lifecycle::LockedOrder,
    rpc::{errors::PAYMENT_UNSETTLED, time::Time},
};

/// The owner of the idempotency keys of events. No client has this name, since their keys are
/// owned by their numeric ids.
const CALLER: &str = "stripe";
const OPERATION: &str = "StripeEvent";

const MAX_BODY_BYTES: usize = 512 << 10;

pub struct EventReceiver {
    stripe: Arc<Stripe>,
    secret: SigningSecret,
    engine: Engine,
    bad_signatures: FaultLog,
}

/// What the provider says now of a payment that was made for an order.
enum Change {
    Refunds(Vec<Refund>),
    Dispute(Dispute),
}

impl EventReceiver {
    pub(super) fn new(stripe: Arc<Stripe>, secret: SigningSecret, engine: Engine) -> Self {
        Self { stripe, secret, engine, bad_signatures: FaultLog::default() }
    }

    pub fn into_router(self) -> Router {
        let handler = async |State(receiver): State<Arc<Self>>, headers: HeaderMap, body: Bytes| {
            let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok());
            receiver.receive(signature.unwrap_or_default(), &body).await
        };
        let route = post(handler).layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        Router::new().route("/stripe/events", route).with_state(Arc::new(self))
    }

    /// Takes the `Stripe-Signature` header and the body. Stripe sends an event again after any error.
    pub async fn receive(&self, signature: &str, body: &[u8]) -> Result<(), (StatusCode, String)> {
        let now = Time::from(self.engine.clock().now()).timestamp();
        if let Err(error) = self.secret.verify(signature, body, now) {
            if self.bad_signatures.failed() {
                tracing::warn!(%error, "refused a request to /stripe/events");
            }
            return Err((StatusCode::BAD_REQUEST, error.to_string()));
        }
        self.bad_signatures.succeeded();
        // The parser's own message may quote the event.
        let event: Event = serde_json::from_slice(body)
            .map_err(|_| (StatusCode::BAD_REQUEST, "the body is not a Stripe event".to_owned()))?;
        match self.handle(&event).await {
            // The one refusal is that the order is unknown: it may be another site's.
            Err(error) if !error.is_final() => {
                Err((StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
            }
            _ => Ok(()),
        }
    }

    async fn handle(&self, event: &Event) -> Result<(), Error> {
        let Some((intent_id, topic)) = event.subject() else { return Ok(()) };
        // This only saves calls to the provider. `once` is what makes an event count once.
        if let Some(KeyState::Finished { .. }) = self.engine.look_up(CALLER, &event.id).await? {
            return Ok(());
        }
        let change = match self.fetch_change(intent_id, topic).await {
            Ok(change) => change,
            // Such as an event of test mode, at a server that has a live key.
            Err(stripe::Error::Refused(code)) if code == "resource_missing" => None,
            Err(error) => return Err(PAYMENT_UNSETTLED.because(error.to_string())),
        };
        // The id alone names the request: two deliveries of an event need not have the same bytes.
        let handling = self.engine.once(CALLER, &event.id, OPERATION, [], async |claim| {
            claim.wake(intent_id).await?;
            match &change {
                Some((order_id, change)) => apply(claim, *order_id, intent_id, change).await,
                None => Ok(()),
            }
        });
        handling.await.map(drop)
    }

    async fn fetch_change(
        &self,
        intent_id: &str,
        topic: Topic<'_>,
    ) -> Result<Option<(Uuid, Change)>, stripe::Error> {
        let change = match topic {
            // Only PayOrder ends a payment. The event wakes it, and it then asks the provider itself.
            Topic::Intent => return Ok(None),
            Topic::Refunds => Change::Refunds(self.stripe.refunds(intent_id).await?),
            Topic::Dispute { id } => Change::Dispute(self.stripe.dispute(id).await?),
        };
        Ok(self.stripe.intent(intent_id).await?.order_id().map(|order_id| (order_id, change)))
    }
}

async fn apply(
    claim: &mut Claim,
    order_id: Uuid,
    intent_id: &str,
    change: &Change,
) -> Result<(), Error> {
    let transaction = claim.transaction().await?;
    let order = LockedOrder::lock(transaction, order_id).await?;
    if order.state() == OrderState::Paying {
        return Err(PAYMENT_UNSETTLED.because("the order's payment is not settled yet"));
    }
    if order.payment_id != intent_id {
        return Ok(());
    }
    Ok(match change {
        Change::Refunds(listed) => refunds::apply(transaction, order, listed).await,
        Change::Dispute(dispute) => disputes::apply(transaction, order, dispute).await,
    }?)
}
