//! CancelOrder, which also calls off a 3-D Secure challenge.
//!
//! A PAYING order is cancelled only once the provider shows its intent cancelled, so that nothing
//! can charge for it afterwards. The payment is woken, and ends as a decline.

use onceward_api::v1::{CancelOrderRequest, Order, OrderState};
use onceward_idempotency::Claim;
use tonic::Status;

use super::{
    pay::challenged_intent,
    stripe::{Error, IntentStatus, Stripe},
    unsettled::unsettled,
};
use crate::{orders::lifecycle::LockedOrder, outbox::OrderEvent, rpc::field};

pub async fn run(
    stripe: Option<&Stripe>,
    mut claim: Claim,
    request: &CancelOrderRequest,
) -> Result<Order, Status> {
    let order_id = field::id("order_id", &request.order_id)?;
    let mut order = LockedOrder::lock(claim.transaction().await?, order_id).await?;

    if let Some(stripe) = stripe
        && let Some(intent_id) = challenged_intent(&mut claim, &order).await?
    {
        claim.checkpoint(&()).await?;
        let is_cancelled = match cancel_intent(stripe, &intent_id).await {
            // After an operator's verdict, the intent is left for its payment to settle, which is safe
            // whatever the verdict was.
            Err(error @ (Error::Unknown(_) | Error::ReplayedServerError))
                if claim.verdict().is_none() =>
            {
                let what = format!("cancelling payment {intent_id} of order {order_id}");
                let problem = unsettled(&claim, what, error).with("payment_id", &intent_id);
                return Err(claim.suspend(claim.backoff(), problem));
            }
            answer => answer == Ok(true),
        };
        claim.wake(&intent_id).await?;
        order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
        // Meanwhile that payment may have ended, and another begun.
        if is_cancelled && challenged_intent(&mut claim, &order).await? == Some(intent_id) {
            order.set_state(OrderState::PendingPayment);
        }
    }

    order.require(&[OrderState::PendingPayment], "cancelled")?;
    order.set_state(OrderState::Cancelled);
    order.save(claim.transaction().await?, Some(OrderEvent::Cancelled)).await
}

/// Cancels an intent unless its charge has begun, and says whether it is cancelled.
async fn cancel_intent(stripe: &Stripe, intent_id: &str) -> Result<bool, Error> {
    let mut intent = stripe.intent(intent_id).await?;
    if intent.can_be_cancelled() {
        intent = match stripe.cancel_intent(intent_id).await {
            Ok(cancelled) => cancelled,
            // The customer may have met the challenge just now.
            Err(error) => match stripe.intent(intent_id).await? {
                intent if intent.can_be_cancelled() => return Err(error),
                intent => intent,
            },
        };
    }
    Ok(intent.status == IntentStatus::Canceled)
}
