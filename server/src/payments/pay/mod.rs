//! PayOrder: what a payment does to its order.
//!
//! PAYING belongs to the one claim that set it. Nothing else moves an order out of that state, so
//! neither a second payment, a cancellation nor expiry can act while the charge is in doubt.

mod deadline;
mod provider;

use onceward_api::v1::{Order, OrderState, PayOrderRequest};
use onceward_idempotency::{Claim, Clock};
use tonic::Status;

use self::{
    deadline::Deadline,
    provider::{Attempt, Outcome, Progress},
};
use super::stripe::Stripe;
use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    rpc::{errors::PAYMENT_DECLINED, field},
};

pub async fn run(
    stripe: &Stripe,
    clock: &Clock,
    mut claim: Claim,
    request: &PayOrderRequest,
) -> Result<Order, Status> {
    let order_id = field::id("order_id", &request.order_id)?;
    field::name("payment_method", &request.payment_method)?;

    let mut order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    let deadline = Deadline::of(&order, clock);
    let amount = order.total.clone().unwrap_or_default();

    let progress = match claim.progress()? {
        Some(progress) => progress,
        None => {
            if order.state() == OrderState::PendingPayment && deadline.has_passed() {
                // Only for the error's message. The expiry worker will store this state.
                order.set_state(OrderState::Expired);
            }
            order.require(&[OrderState::PendingPayment], "paid")?;
            if amount.minor_units == 0 {
                return paid(&mut claim, order, String::new()).await;
            }
            order.set_state(OrderState::Paying);
            order.save(claim.transaction().await?, None).await?;
            Progress::default()
        }
    };
    // On a resumed attempt this only lets go of the order and the connection.
    claim.checkpoint(&progress).await?;

    let payment_method = &request.payment_method;
    let claim = &mut claim;
    let attempt = Attempt { stripe, claim, order_id, amount, payment_method, deadline, progress };
    let outcome = attempt.run().await?;

    let order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    match outcome {
        Outcome::Charged { intent_id } => paid(claim, order, intent_id).await,
        Outcome::Declined { cause } => declined(claim, order, &cause, deadline).await,
    }
}

async fn paid(
    claim: &mut Claim,
    mut order: LockedOrder,
    intent_id: String,
) -> Result<Order, Status> {
    order.payment_id = intent_id;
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
    let problem = PAYMENT_DECLINED
        .because(format!("the payment failed ({cause}) and nothing was charged; {consequence}"))
        .with("decline_code", cause)
        .with("state", state.as_str_name());
    Err(problem.into())
}
