//! RefundOrder: what a refund does to its order.
//!
//! A refund's amount and items are reserved under the order's lock before the provider hears of it,
//! and stay so until it is known to have failed. So refunds never exceed what was paid or bought.

mod provider;
mod restock;
mod settle;

use onceward_api::v1::{Money, Order, OrderState, Refund, RefundOrderRequest, RefundState};
use onceward_idempotency::{Claim, Clock};
use tonic::Status;
use uuid::Uuid;

use self::provider::{Attempt, Ending, Progress};
pub use self::settle::{Outcome, settle};
use super::stripe::Stripe;
use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    rpc::{
        errors::{Error, REFUND_FAILED, REFUND_TOO_LARGE, REFUNDABLE_CHANGED, Reason},
        field, money, time,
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
    let (ending, Progress { refund_id, .. }) = match claim.progress()? {
        Some(progress) => (
            Attempt { stripe, claim: &mut claim, progress: &progress }.resume(clock).await?,
            progress,
        ),
        None => {
            let order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
            let refund = new_refund(&order, request, clock)?;
            if money::minor_units(&refund.amount) == 0 {
                return refund_free_order(&mut claim, order, refund).await;
            }
            let progress = reserve(&mut claim, order, refund).await?;
            (Attempt { stripe, claim: &mut claim, progress: &progress }.start().await?, progress)
        }
    };
    let order = LockedOrder::lock(claim.transaction().await?, order_id).await?;
    finish(&mut claim, order, &refund_id, ending).await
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
    restock::check_fields(&request.restock)?;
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

    let spent = sum(order, RefundState::Succeeded) + sum(order, RefundState::Pending);
    // A refund from the dashboard can use up what a pending one has reserved. That one then fails.
    let refundable = (total - spent).max(0);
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
    Ok(Money { currency_code, minor_units })
}

fn new_refund(
    order: &LockedOrder,
    request: &RefundOrderRequest,
    clock: &Clock,
) -> Result<Refund, Status> {
    order.require(&[OrderState::Paid, OrderState::Fulfilled], "refunded")?;
    let amount = amount_to_refund(order, request)?;
    restock::check_quantities(order, &request.restock)?;
    if order.refunds.len() >= MAX_REFUNDS || !restock::has_room(order, &request.restock) {
        return Err(failed("too_many_refunds").into());
    }
    Ok(Refund {
        id: Uuid::now_v7().to_string(),
        amount: Some(amount),
        state: RefundState::Pending.into(),
        create_time: Some(time::now(clock)),
        restock: request.restock.clone(),
        ..Refund::default()
    })
}

/// There is no money to send back, only stock.
async fn refund_free_order(
    claim: &mut Claim,
    mut order: LockedOrder,
    refund: Refund,
) -> Result<Order, Status> {
    if !refund.restock.is_empty() {
        order.refunds.push(Refund { state: RefundState::Succeeded.into(), ..refund });
    }
    order.follow_refunds();
    order.save(claim.transaction().await?, Some(OrderEvent::Refunded)).await
}

/// Commits a pending refund together with the first checkpoint.
async fn reserve(
    claim: &mut Claim,
    mut order: LockedOrder,
    refund: Refund,
) -> Result<Progress, Status> {
    let progress = Progress {
        refund_id: refund.id.clone(),
        intent_id: order.payment_id.clone(),
        amount: refund.amount.clone().unwrap_or_default(),
        first_sent: refund.create_time.unwrap_or_default().seconds,
    };
    order.refunds.push(refund);
    order.save(claim.transaction().await?, None).await?;
    claim.checkpoint(&progress).await?;
    Ok(progress)
}

async fn finish(
    claim: &mut Claim,
    mut order: LockedOrder,
    refund_id: &str,
    Ending { outcome, provider_id }: Ending,
) -> Result<Order, Status> {
    let index = order.refunds.iter().position(|refund| refund.id == refund_id);
    let index = index.expect("a refund is committed with its checkpoint");
    let refund = &mut order.refunds[index];
    // If it is no longer pending, an event has settled it, and later events bring any change.
    if refund.state() == RefundState::Pending {
        if refund.provider_id.is_empty() {
            refund.provider_id = provider_id;
        }
        let was_made_by_hand =
            matches!(outcome, Outcome::Refunded) && absorb_dashboard_refund(&mut order, index);
        let event = settle(&mut order, index, outcome).filter(|_| !was_made_by_hand);
        order.save_and_keep(claim.transaction().await?, event).await?;
    }
    let refund = &order.refunds[index];
    if refund.state() == RefundState::Failed {
        return Err(failed(&refund.failure_reason).with("refund_id", refund_id).into());
    }
    Ok(Order::clone(&order))
}

/// An operator who forces the verdict `happened` may have made the refund in the dashboard instead,
/// and its event may have come first. The two entries are then one refund.
fn absorb_dashboard_refund(order: &mut Order, index: usize) -> bool {
    let ours = &order.refunds[index];
    let is_same = |later: &Refund| {
        let is_from_dashboard = later.id == later.provider_id;
        is_from_dashboard && later.amount == ours.amount && later.state() == RefundState::Succeeded
    };
    let found = order.refunds[index..].iter().position(is_same);
    let Some(offset) = found.filter(|_| ours.provider_id.is_empty()) else { return false };
    order.refunds[index].provider_id = order.refunds.remove(index + offset).provider_id;
    true
}

fn failed(cause: &str) -> Error {
    REFUND_FAILED
        .because(format!("the refund failed ({cause}) and no money moved"))
        .with("failure_reason", cause)
}

fn sum(order: &Order, state: RefundState) -> i64 {
    let refunds = order.refunds.iter().filter(|refund| refund.state() == state);
    refunds.map(|refund| money::minor_units(&refund.amount)).sum()
}
