//! Records a dispute in its order.

use onceward_api::v1::{Dispute, DisputeState};
use prost_types::Timestamp;
use sqlx::PgConnection;
use tonic::Status;

use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    payments::stripe::{self, DisputeStatus, from_stripe_units},
    rpc::money,
};

/// A dispute moves only from open to lost to won, so an older answer cannot undo a newer one. One
/// that is appealed stays lost unless it is won.
pub async fn apply(
    transaction: &mut PgConnection,
    mut order: LockedOrder,
    theirs: &stripe::Dispute,
) -> Result<(), Status> {
    let state = match theirs.status {
        DisputeStatus::Open => DisputeState::Open,
        DisputeStatus::Lost => DisputeState::Lost,
        DisputeStatus::Won => DisputeState::Won,
    };
    let currency = money::currency(&order.total);
    let dispute = Dispute {
        provider_id: theirs.id.clone(),
        amount: Some(from_stripe_units(theirs.amount, currency)),
        state: state.into(),
        create_time: Some(Timestamp { seconds: theirs.created, nanos: 0 }),
    };
    match order.disputes.iter_mut().find(|known| known.provider_id == theirs.id) {
        Some(known) if known.state() >= state => return Ok(()),
        Some(known) => *known = dispute,
        None => order.disputes.push(dispute),
    }
    let event =
        if state == DisputeState::Open { OrderEvent::Disputed } else { OrderEvent::DisputeClosed };
    order.save(transaction, Some(event)).await.map(drop)
}
