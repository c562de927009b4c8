//! Payments, refunds and disputes match one to one among the answers, the orders and the
//! provider's books.

use onceward_api::v1::RefundState;

use super::{Kind, Verdict, orders::Orders};
use crate::faults::facts::Facts;

pub fn check(orders: &Orders, facts: &Facts, verdict: &mut Verdict) {
    check_payments(orders, facts, verdict);

    let (mut refunds, mut repayments) = (Vec::new(), Vec::new());
    for (id, order) in orders {
        for &amount in &order.refunds {
            refunds.push((id, amount, RefundState::Succeeded as i32));
            repayments.push((id, amount));
        }
        for &amount in &order.failed_refunds {
            refunds.push((id, amount, RefundState::Failed as i32));
        }
    }
    let stored = facts.refunds.iter().map(|refund| (&refund.order_id, refund.amount, refund.state));
    verdict.pair_off("refund", refunds, stored);
    let repaid = facts.repayments.iter().map(|(order, amount)| (order, *amount));
    verdict.pair_off("repayment", repayments, repaid);

    let disputes = facts.orders.iter().map(|order| (&order.id, order.disputes.into()));
    verdict.balance("dispute", facts.disputed_orders.iter().map(|id| (id, 1)), disputes);
}

fn check_payments(orders: &Orders, facts: &Facts, verdict: &mut Verdict) {
    let payments = || {
        (orders.iter())
            .flat_map(|(id, order)| order.payments.iter().map(move |it| (id, it, order.total)))
    };
    let charges = || facts.intents.iter().filter(|intent| intent.status == "succeeded");
    verdict.pair_off(
        "charge",
        payments().map(|(order, _, total)| (order, total)),
        charges().map(|charge| (&charge.order_id, charge.amount)),
    );

    let charge_ids = || charges().map(|charge| (&charge.order_id, &charge.id));
    let paid = facts.orders.iter().filter(|order| !order.payment_id.is_empty());
    verdict.pair_off("payment", charge_ids(), paid.map(|order| (&order.id, &order.payment_id)));
    let was_told = |order: &String| orders.get(order).is_none_or(|it| !it.payments.contains(&None));
    let told = payments().filter_map(|(order, id, _)| Some((order, id.as_ref()?)));
    verdict.pair_off("charge id", told, charge_ids().filter(|(order, _)| was_told(order)));

    // An intent that was never confirmed may stay open. One that a customer can still pay may not.
    for intent in facts.intents.iter().filter(|intent| intent.status == "requires_action") {
        verdict.report(Kind::Unfinished, "intent", &intent.id);
    }
}
