//! Payments and refunds match one to one among the answers, the orders and the provider's books.

use onceward_api::v1::RefundState;

use super::{Kind, Verdict, orders::Stories};
use crate::faults::facts::Facts;

pub fn check(stories: &Stories, facts: &Facts, verdict: &mut Verdict) {
    let payments = || {
        (stories.iter()).flat_map(|(order, story)| {
            story.payments.iter().map(move |id| (order, id, story.total))
        })
    };
    let charges = || facts.intents.iter().filter(|intent| intent.status == "succeeded");
    verdict.pair_off(
        "charge",
        payments().map(|(order, _, total)| (order, total)),
        charges().map(|charge| (&charge.order_id, charge.amount)),
    );
    verdict.pair_off("charge id", payments().map(|paid| paid.1), charges().map(|c| &c.id));
    let paid = facts.orders.iter().filter(|order| !order.payment_id.is_empty());
    verdict.pair_off("payment", payments(), paid.map(|o| (&o.id, &o.payment_id, o.total)));
    // An intent that was never confirmed may stay open. One that a customer can still pay may not.
    for intent in facts.intents.iter().filter(|intent| intent.status == "requires_action") {
        verdict.report(Kind::Unfinished, "intent", &intent.id);
    }

    let (mut refunds, mut repayments) = (Vec::new(), Vec::new());
    for (order, story) in stories {
        for &amount in &story.refunds {
            refunds.push((order, amount, RefundState::Succeeded as i32));
            repayments.push((order, amount));
        }
        for &amount in &story.failed_refunds {
            refunds.push((order, amount, RefundState::Failed as i32));
        }
    }
    let stored = facts.refunds.iter().map(|refund| (&refund.order_id, refund.amount, refund.state));
    verdict.pair_off("refund", refunds, stored);
    let repaid = facts.repayments.iter().map(|(order, amount)| (order, *amount));
    verdict.pair_off("repayment", repayments, repaid);
}
