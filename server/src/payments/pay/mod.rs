//! PayOrder: what a payment does to its order.
//!
//! Only the request that made an order PAYING can end that state, so neither a second payment nor
//! expiry can act while the charge is in doubt. The exception is CancelOrder, once it has cancelled
//! the intent.

mod deadline;
mod provider;

use onceward_api::v1::{Order, OrderState, PayOrderRequest};
use onceward_idempotency::{Claim, Clock};
use prost::Message;
use tonic::Status;
use uuid::Uuid;

use self::{
    deadline::Deadline,
    provider::{Attempt, Outcome, Progress},
};
use super::stripe::Stripe;
use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    rpc::{errors::PAYMENT_DECLINED, field, time},
};

const OPERATION: &str = "/onceward.v1.OrderService/PayOrder";

pub async fn run(
    stripe: &Stripe,
    clock: &Clock,
    mut claim: Claim,
    request: &PayOrderRequest,
) -> Result<Order, Status> {
    let order_id = field::id("order_id", &request.order_id)?;
    field::name("payment_method", &request.payment_method)?;
    field::text("provider_customer", &request.provider_customer, field::NAME_BYTES)?;

    let mut order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    let deadline = Deadline::of(&order, clock);
    let amount = order.total.clone().unwrap_or_default();

    let progress = match claim.progress()? {
        Some(_) if order.state() == OrderState::Cancelled => return Err(order_cancelled()),
        Some(progress) => progress,
        None => {
            if order.state() == OrderState::PendingPayment && deadline.has_passed() {
                // Only for the error's message. The expiry worker will store this state.
                order.set_state(OrderState::Expired);
            }
            order.require(&[OrderState::PendingPayment], "paid")?;
            if amount.minor_units == 0 {
                return paid(&mut claim, clock, order, String::new()).await;
            }
            order.set_state(OrderState::Paying);
            order.save(claim.transaction().await?, None).await?;
            Progress::new(order_id)
        }
    };
    // On a resumed attempt this only releases the order's lock and the connection.
    claim.checkpoint(&progress).await?;

    let claim = &mut claim;
    let attempt = Attempt { stripe, claim, order_id, amount, request, deadline, progress };
    let outcome = attempt.run().await?;

    let order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    match outcome {
        _ if order.state() == OrderState::Cancelled => Err(order_cancelled()),
        Outcome::Charged { intent_id } => paid(claim, clock, order, intent_id).await,
        Outcome::Declined { cause } => declined(claim, order, &cause, deadline).await,
    }
}

/// The intent of the payment that a locked order is waiting for, if it has asked for a challenge.
pub async fn challenged_intent(claim: &mut Claim, order: &Order) -> Result<Option<String>, Status> {
    if order.state() != OrderState::Paying {
        return Ok(None);
    }
    let payments = claim.find_unfinished(OPERATION, &order.id).await?;
    Ok(payments.iter().find_map(|payment| {
        let request = PayOrderRequest::decode(&*payment.request).ok()?;
        let is_its_own = request.order_id.parse::<Uuid>() == order.id.parse();
        Progress::decode(&*payment.progress).ok().filter(|_| is_its_own)?.challenged_intent()
    }))
}

async fn paid(
    claim: &mut Claim,
    clock: &Clock,
    mut order: LockedOrder,
    intent_id: String,
) -> Result<Order, Status> {
    order.payment_id = intent_id;
    order.pay_time = Some(time::now(clock));
    order.set_state(OrderState::Paid);
    order.save(claim.transaction().await?, Some(OrderEvent::Paid)).await
}

/// Puts the order back. After a checkpoint, that commits together with the refusal.
async fn declined(
    claim: &mut Claim,
    mut order: LockedOrder,
    cause: &str,
    deadline: Deadline,
) -> Result<Order, Status> {
    let (state, event, consequence) = if deadline.has_passed() {
        (OrderState::Expired, Some(OrderEvent::Expired), "the order has expired")
    } else {
        (OrderState::PendingPayment, None, "the order can still be paid")
    };
    order.set_state(state);
    order.save(claim.transaction().await?, event).await?;
    Err(decline(cause, state, consequence))
}

fn order_cancelled() -> Status {
    decline("order_cancelled", OrderState::Cancelled, "the order has been cancelled")
}

fn decline(cause: &str, state: OrderState, consequence: &str) -> Status {
    PAYMENT_DECLINED
        .because(format!("the payment failed ({cause}) and nothing was charged; {consequence}"))
        .with("decline_code", cause)
        .with("state", state.as_str_name())
        .into()
}
