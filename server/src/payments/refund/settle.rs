//! Gives a refund its outcome, whether its own request or an event brings it.

use onceward_api::v1::RefundState;

use crate::{
    orders::lifecycle::LockedOrder,
    outbox::OrderEvent,
    payments::{
        stripe::{Refund, RefundStatus},
        unsettled::BY_OPERATOR,
    },
};

pub enum Outcome {
    Refunded,
    /// No money moved, or it has come back.
    Failed {
        cause: String,
    },
}

impl Outcome {
    /// `None` while the provider's refund is pending.
    pub fn of(refund: &Refund) -> Option<Self> {
        match refund.status? {
            RefundStatus::Succeeded => Some(Self::Refunded),
            RefundStatus::Failed => Some(Self::Failed { cause: refund.failure() }),
            RefundStatus::Pending => None,
        }
    }
}

/// Returns the event to save the order with.
///
/// At the provider a refund can fail after it has succeeded, and never the reverse. Only those steps
/// are followed, so an old answer that arrives after a newer one changes nothing.
pub fn settle(order: &mut LockedOrder, index: usize, outcome: Outcome) -> Option<OrderEvent> {
    let refund = &mut order.refunds[index];
    // Only a failure that the provider reported is final. An operator may have been wrong, and a
    // failure that 0.1.0 stored has no reason, so it may be an operator's.
    let has_failed_for_good = !["", BY_OPERATOR].contains(&&*refund.failure_reason);
    let event = match (refund.state(), outcome) {
        _ if has_failed_for_good => return None,
        (RefundState::Succeeded, Outcome::Refunded) => return None,
        (_, Outcome::Refunded) => {
            refund.set_state(RefundState::Succeeded);
            refund.failure_reason.clear();
            Some(OrderEvent::Refunded)
        }
        (before, Outcome::Failed { cause }) => {
            refund.set_state(RefundState::Failed);
            refund.failure_reason = cause;
            if before == RefundState::Pending {
                refund.restock.clear();
            }
            (before == RefundState::Succeeded).then_some(OrderEvent::RefundFailed)
        }
    };
    order.follow_refunds();
    event
}
