//! Each acknowledged order exists once, in the state that the answers imply, and stock adds up.

use std::{collections::HashMap, sync::Arc};

use onceward_api::v1::{Order, OrderState};

use super::{Kind, Verdict};
use crate::faults::{
    facts::Facts,
    history::{Answer, Operation, Write},
};

/// All that callers were told about one order.
#[derive(Debug, Default)]
pub struct Story<'a> {
    mark: String,
    lines: &'a [(String, i32)],
    pub total: i64,
    /// The provider's id for each acknowledged payment.
    pub payments: Vec<String>,
    pub cancellations: usize,
    pub fulfilments: usize,
    pub refunds: Vec<i64>,
    pub failed_refunds: Vec<i64>,
}

/// By the order's id.
pub type Stories<'a> = HashMap<String, Story<'a>>;

impl Story<'_> {
    /// Where the order stands once nothing is pending.
    pub fn state(&self) -> OrderState {
        match self {
            _ if self.refunds.iter().sum::<i64>() == self.total => OrderState::Refunded,
            Self { fulfilments: 1.., .. } => OrderState::Fulfilled,
            _ if !self.payments.is_empty() => OrderState::Paid,
            Self { cancellations: 1.., .. } => OrderState::Cancelled,
            _ => OrderState::Expired,
        }
    }

    fn is_possible(&self) -> bool {
        let paid = self.payments.len();
        paid + self.cancellations <= 1
            && self.fulfilments <= paid
            && self.refunds.iter().sum::<i64>() <= self.total * paid as i64
    }
}

pub fn check<'a>(
    history: &'a [Arc<Operation>],
    facts: &Facts,
    verdict: &mut Verdict,
) -> Stories<'a> {
    let stories = stories(history);
    for story in stories.iter().filter(|story| !story.1.is_possible()) {
        verdict.report(Kind::Contradiction, "order", story);
    }
    let marks = stories.values().map(|story| &story.mark);
    verdict.pair_off("order", marks, facts.orders.iter().map(|order| &order.mark));
    verdict.pair_off(
        "order state",
        stories.iter().map(|(id, story)| (id, story.total, story.state() as i32)),
        facts.orders.iter().map(|order| (&order.id, order.total, order.state)),
    );
    check_stock(history, &stories, facts, verdict);
    stories
}

/// The history is in the order of starting, so an order comes before what befalls it.
fn stories(history: &[Arc<Operation>]) -> Stories<'_> {
    let (mut stories, mut prices) = (Stories::new(), HashMap::new());
    for operation in history {
        if let Write::RefundOrder { order, amount } = &operation.write
            && let Some(Answer::Refused { reason, .. }) = operation.answer()
            && reason == "REFUND_FAILED"
        {
            stories.get_mut(order).unwrap().failed_refunds.push(*amount);
        }
        if !operation.is_done() {
            continue;
        }
        let response = || operation.response::<Order>().unwrap();
        match &operation.write {
            Write::UpsertProduct { sku, price } => drop(prices.insert(sku, *price)),
            Write::CreateOrder { lines } => {
                let total = lines.iter().map(|(sku, count)| prices[sku] * i64::from(*count)).sum();
                let mark = format!("{:?}", operation.key);
                stories.insert(response().id, Story { mark, lines, total, ..Story::default() });
            }
            Write::PayOrder { order, .. } => {
                stories.get_mut(order).unwrap().payments.push(response().payment_id);
            }
            Write::CancelOrder { order } => stories.get_mut(order).unwrap().cancellations += 1,
            Write::FulfillOrder { order } => stories.get_mut(order).unwrap().fulfilments += 1,
            Write::RefundOrder { order, amount } => {
                stories.get_mut(order).unwrap().refunds.push(*amount);
            }
            _ => {}
        }
    }
    stories
}

fn check_stock(
    history: &[Arc<Operation>],
    stories: &Stories,
    facts: &Facts,
    verdict: &mut Verdict,
) {
    let (mut available, mut reserved) = (Vec::new(), Vec::new());
    for operation in history.iter().filter(|operation| operation.is_done()) {
        if let Write::AdjustStock { sku, delta } = &operation.write {
            available.push((sku, *delta));
        }
    }
    for story in stories.values() {
        let lines = || story.lines.iter().map(|(sku, count)| (sku, i64::from(*count)));
        let is_reserved = story.state() == OrderState::Paid;
        if is_reserved {
            reserved.extend(lines());
        }
        if is_reserved || story.fulfilments > 0 {
            available.extend(lines().map(|(sku, count)| (sku, -count)));
        }
    }
    let products = || facts.products.iter();
    verdict.balance("available stock", available, products().map(|p| (&p.sku, p.available)));
    verdict.balance("reserved stock", reserved, products().map(|p| (&p.sku, p.reserved)));
}
