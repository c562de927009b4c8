//! Brings an order's refunds into line with the provider's list.

use std::collections::HashSet;

use onceward_api::v1::{Order, Refund, RefundState};
use prost_types::Timestamp;
use sqlx::PgConnection;
use tonic::Status;

use crate::{
    orders::lifecycle::LockedOrder,
    payments::{
        refund::{Outcome, settle},
        stripe::{self, RefundStatus, from_stripe_units},
    },
    rpc::money,
};

/// `listed` is newest first. Each change that has an event gets a version of its own.
pub async fn apply(
    transaction: &mut PgConnection,
    mut order: LockedOrder,
    listed: &[stripe::Refund],
) -> Result<(), Status> {
    let ours = HashSet::from_iter(listed.iter().filter_map(stripe::Refund::refund_id));
    let mut saved = order.refunds.clone();
    // Failures first, or the order could look refunded in full on the way and release its stock.
    let mut listed = Vec::from_iter(listed.iter().rev());
    listed.sort_by_key(|refund| refund.status != Some(RefundStatus::Failed));
    for refund in listed {
        let index = find_or_add(&mut order, refund, &ours);
        let event = Outcome::of(refund).and_then(|outcome| settle(&mut order, index, outcome));
        if event.is_some() {
            order.save_and_keep(transaction, event).await?;
            saved.clone_from(&order.refunds);
        }
    }
    if order.refunds != saved {
        order.save(transaction, None).await?;
    }
    Ok(())
}

/// The place of the provider's refund in the order. `ours` has our ids of those that it lists.
fn find_or_add(order: &mut Order, theirs: &stripe::Refund, ours: &HashSet<&str>) -> usize {
    if let Some(index) = order.refunds.iter().position(|refund| refund.provider_id == theirs.id) {
        return index;
    }
    let currency = money::currency(&order.total);
    let amount = Some(from_stripe_units(theirs.amount, currency));
    let is_same = |refund: &Refund| match theirs.refund_id() {
        Some(id) => refund.id == id,
        // An operator made ours in the dashboard instead, and then forced the verdict `happened`.
        None => {
            (refund.state(), theirs.status)
                == (RefundState::Succeeded, Some(RefundStatus::Succeeded))
                && refund.amount == amount
                && !ours.contains(&*refund.id)
        }
    };
    let found =
        order.refunds.iter().position(|refund| refund.provider_id.is_empty() && is_same(refund));
    let index = found.unwrap_or_else(|| {
        order.refunds.push(Refund {
            id: theirs.id.clone(),
            amount,
            state: RefundState::Pending.into(),
            create_time: Some(Timestamp { seconds: theirs.created, nanos: 0 }),
            ..Refund::default()
        });
        order.refunds.len() - 1
    });
    order.refunds[index].provider_id.clone_from(&theirs.id);
    index
}
