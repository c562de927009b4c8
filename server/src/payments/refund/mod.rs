//! RefundOrder: what a refund does to its order.
//!
//! A refund's amount is reserved under the order's lock before the provider hears of it, and stays
//! so until the refund is known to have failed. Refunds can therefore never exceed the payment.

mod provider;

use onceward_api::v1::{Money, Order, OrderState, Refund, RefundOrderRequest, RefundState};
use onceward_idempotency::{Claim, Clock};
use tonic::Status;
use uuid::Uuid;

use self::provider::{Attempt, Outcome, Progress};
use super::stripe::Stripe;
use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    rpc::{
        errors::{Error, REFUND_FAILED, REFUND_TOO_LARGE, REFUNDABLE_CHANGED, Reason},
        field,
        time::Time,
    },
};

/// An order carries all its refunds, failed ones too, and has to fit in a message.
const MAX_REFUNDS: usize = 1000;

pub async fn run(
    stripe: &Stripe,
    clock: &Clock,
    mut claim: Claim,
    request: &RefundOrderRequest,
) -> Result<Order, Status> {
    let order_id = check(request)?;
    let (outcome, Progress { refund_id, .. }) = match claim.progress()? {
        Some(progress) => (
            Attempt { stripe, claim: &mut claim, progress: &progress }.resume(clock).await?,
            progress,
        ),
        None => {
            let order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
            order.require(&[OrderState::Paid, OrderState::Fulfilled], "refunded")?;
            let amount = amount_to_refund(&order, request)?;
            if amount.minor_units == 0 {
                // The order was free. There is no money to send back, only stock.
                return refunded(&mut claim, order).await;
            }
            let progress = reserve(&mut claim, clock, order, amount).await?;
            (Attempt { stripe, claim: &mut claim, progress: &progress }.start().await?, progress)
        }
    };

    let mut order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    let refund = order.refunds.iter_mut().find(|refund| refund.id == refund_id);
    let refund = refund.expect("a refund is committed with its checkpoint");
    let Outcome::Failed { cause } = outcome else {
        refund.set_state(RefundState::Succeeded);
        return refunded(&mut claim, order).await;
    };
    refund.set_state(RefundState::Failed);
    order.save(claim.transaction().await?, None).await?;
    Err(failed(&cause).with("refund_id", refund_id).into())
}

fn check(request: &RefundOrderRequest) -> Result<Uuid, Status> {
    let order_id = field::id("order_id", &request.order_id)?;
    for (name, money) in amounts(request) {
        field::money(name, money)?;
    }
    if request.amount.as_ref().is_some_and(|amount| amount.minor_units == 0) {
        let fault = "must be more than zero; leave amount out to refund the rest";
        return Err(field::invalid("amount.minor_units", fault));
    }
    Ok(order_id)
}

fn amounts(request: &RefundOrderRequest) -> impl Iterator<Item = (&str, &Money)> {
    [("amount", &request.amount), ("expected_refundable", &request.expected_refundable)]
        .into_iter()
        .filter_map(|(name, money)| Some((name, money.as_ref()?)))
}

fn amount_to_refund(order: &Order, request: &RefundOrderRequest) -> Result<Money, Status> {
    let Money { currency_code, minor_units: total } = order.total.clone().unwrap_or_default();
    if let Some((name, _)) = amounts(request).find(|(_, m)| m.currency_code != currency_code) {
        let fault = format!("must be {currency_code}, the order's currency");
        return Err(field::invalid(format!("{name}.currency_code"), fault));
    }

    let refundable = total - sum(order, RefundState::Succeeded) - sum(order, RefundState::Pending);
    let refuse = |reason: Reason| {
        let message = format!(
            "{refundable} minor units of {currency_code} are left to refund, once pending refunds \
             are counted"
        );
        let problem = reason.because(message).with("refundable", refundable);
        Err(problem.with("currency_code", &currency_code).into())
    };
    if request.expected_refundable.as_ref().is_some_and(|money| money.minor_units != refundable) {
        return refuse(REFUNDABLE_CHANGED);
    }
    let minor_units = request.amount.as_ref().map_or(refundable, |amount| amount.minor_units);
    if minor_units > refundable || (refundable == 0 && total > 0) {
        return refuse(REFUND_TOO_LARGE);
    }
    if order.refunds.len() >= MAX_REFUNDS {
        return Err(failed("too_many_refunds").into());
    }
    Ok(Money { currency_code, minor_units })
}

/// Commits a pending refund together with the first checkpoint.
async fn reserve(
    claim: &mut Claim,
    clock: &Clock,
    mut order: LockedOrder,
    amount: Money,
) -> Result<Progress, Status> {
    let progress = Progress {
        refund_id: Uuid::now_v7().to_string(),
        intent_id: order.payment_id.clone(),
        amount,
        first_sent: Time::from(clock.now()).timestamp(),
    };
    order.refunds.push(Refund {
        id: progress.refund_id.clone(),
        amount: Some(progress.amount.clone()),
        state: RefundState::Pending.into(),
        ..Refund::default()
    });
    order.save(claim.transaction().await?, None).await?;
    claim.checkpoint(&progress).await?;
    Ok(progress)
}

async fn refunded(claim: &mut Claim, mut order: LockedOrder) -> Result<Order, Status> {
    let returned = sum(&order, RefundState::Succeeded);
    if order.total.as_ref().is_some_and(|total| total.minor_units == returned) {
        order.set_state(OrderState::Refunded);
    }
    order.save(claim.transaction().await?, Some(OrderEvent::Refunded)).await
}

fn failed(cause: &str) -> Error {
    REFUND_FAILED
        .because(format!("the refund failed ({cause}) and no money moved"))
        .with("failure_reason", cause)
}

fn sum(order: &Order, state: RefundState) -> i64 {
    let refunds = order.refunds.iter().filter(|refund| refund.state() == state);
    refunds.filter_map(|refund| refund.amount.as_ref()).map(|amount| amount.minor_units).sum()
}
