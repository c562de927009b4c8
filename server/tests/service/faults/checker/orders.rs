//! Each acknowledged order exists once, in the state that the answers imply, and stock adds up.

use std::{collections::HashMap, sync::Arc};

use onceward_api::v1::{Order, OrderState};

use super::{Kind, Verdict};
use crate::faults::{
    facts::Facts,
    history::{Answer, Operation},
    write::Write,
};

/// All that callers were told about one order, and what was done to it at the provider.
#[derive(Debug, Default)]
pub struct OrderHistory<'a> {
    pub customer: String,
    lines: &'a [(String, i32)],
    pub total: i64,
    /// The provider's id for each acknowledged payment, unless its answer was erased.
    pub payments: Vec<Option<String>>,
    pub updates: usize,
    pub cancellations: usize,
    pub fulfilments: usize,
    pub refunds: Vec<i64>,
    pub failed_refunds: Vec<i64>,
    restocked: Vec<&'a (String, i32)>,
    pub is_disputed: bool,
    pub is_erased: bool,
}

/// By the order's id.
pub type Orders<'a> = HashMap<String, OrderHistory<'a>>;

impl OrderHistory<'_> {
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

    /// What was bought, and as negative quantities, what was restocked.
    fn kept(&self) -> impl Iterator<Item = (&String, i64)> {
        let bought = self.lines.iter().map(|(sku, count)| (sku, i64::from(*count)));
        bought.chain(self.restocked.iter().map(|(sku, count)| (sku, -i64::from(*count))))
    }

    fn is_possible(&self) -> bool {
        let paid = self.payments.len();
        let kept = |sku| self.kept().filter(|it| it.0 == sku).map(|it| it.1).sum::<i64>();
        paid + self.cancellations <= 1
            && self.fulfilments <= paid
            && self.refunds.iter().sum::<i64>() <= self.total * paid as i64
            && self.restocked.iter().all(|(sku, _)| kept(sku) >= 0)
    }
}

pub fn check<'a>(
    history: &'a [Arc<Operation>],
    facts: &Facts,
    verdict: &mut Verdict,
) -> Orders<'a> {
    let mut orders = orders(history);
    add_the_providers_part(&mut orders, facts);
    for order in orders.iter().filter(|order| !order.1.is_possible()) {
        verdict.report(Kind::Contradiction, "order", order);
    }
    let stored = || facts.orders.iter();
    let customers = orders.values().map(|it| if it.is_erased { "" } else { &it.customer });
    verdict.pair_off("order", customers, stored().map(|order| &*order.customer));
    verdict.pair_off(
        "order state",
        orders.iter().map(|(id, order)| (id, order.state() as i32)),
        stored().map(|order| (&order.id, order.state)),
    );
    verdict.balance(
        "order total",
        orders.iter().map(|(id, order)| (id, order.total)),
        stored().map(|order| (&order.id, order.total)),
    );
    check_stock(history, &orders, facts, verdict);
    orders
}

/// The history is in the order of starting, so an order comes before what is done to it.
fn orders(history: &[Arc<Operation>]) -> Orders<'_> {
    let (mut orders, mut order_of_customer) = (Orders::new(), HashMap::new());
    for operation in history {
        if let Write::CreateOrder { lines, adjustment, customer } = &operation.write
            && let Some(placed) = operation.response::<Order>()
        {
            // The module `prices` checks the prices that it was told.
            let price = |sku| placed.lines.iter().find(|it| it.sku == sku)?.unit_price.as_ref();
            let cost = |(sku, count): &(String, i32)| {
                price(sku.clone()).map_or(0, |price| price.minor_units) * i64::from(*count)
            };
            let total = lines.iter().map(cost).sum::<i64>() + adjustment;
            order_of_customer.extend(customer.as_ref().map(|name| (name, placed.id.clone())));
            let customer = customer.clone().unwrap_or_else(|| operation.mark());
            orders.insert(placed.id, OrderHistory { customer, lines, total, ..Default::default() });
            continue;
        }
        let id = match &operation.write {
            Write::EraseCustomer { customer } => order_of_customer.get(customer),
            write => write.target(),
        };
        let Some(order) = id.and_then(|id| orders.get_mut(id)) else { continue };
        match &operation.write {
            Write::RefundOrder { amount, .. } if has_failed(operation) => {
                order.failed_refunds.push(*amount);
            }
            _ if !operation.is_done() => {}
            Write::PayOrder { .. } => {
                order.payments.push(operation.response::<Order>().map(|paid| paid.payment_id));
            }
            Write::UpdateOrder { .. } => order.updates += 1,
            Write::CancelOrder { .. } => order.cancellations += 1,
            Write::FulfillOrder { .. } => order.fulfilments += 1,
            Write::RefundOrder { amount, restock, .. } => {
                order.refunds.push(*amount);
                order.restocked.extend(restock);
            }
            Write::EraseCustomer { .. } => order.is_erased = true,
            _ => {}
        }
    }
    orders
}

fn has_failed(refund: &Operation) -> bool {
    matches!(refund.answer(), Some(Answer::Refused { reason, .. }) if reason == "REFUND_FAILED")
}

fn add_the_providers_part(orders: &mut Orders, facts: &Facts) {
    for refund in &facts.dashboard_refunds {
        let order = orders.entry(refund.order_id.clone()).or_default();
        let list = if refund.has_failed { &mut order.failed_refunds } else { &mut order.refunds };
        list.push(refund.amount);
    }
    for id in &facts.disputed_orders {
        orders.entry(id.clone()).or_default().is_disputed = true;
    }
}

fn check_stock(history: &[Arc<Operation>], orders: &Orders, facts: &Facts, verdict: &mut Verdict) {
    let (mut available, mut reserved) = (Vec::new(), Vec::new());
    for operation in history.iter().filter(|operation| operation.is_done()) {
        if let Write::AdjustStock { sku, delta } = &operation.write {
            available.push((sku, *delta));
        }
    }
    for order in orders.values() {
        let is_reserved = order.state() == OrderState::Paid;
        if is_reserved {
            reserved.extend(order.kept());
        }
        if is_reserved || order.fulfilments > 0 {
            available.extend(order.kept().map(|(sku, count)| (sku, -count)));
        }
    }
    let products = || facts.products.iter();
    verdict.balance("available stock", available, products().map(|p| (&p.sku, p.available)));
    verdict.balance("reserved stock", reserved, products().map(|p| (&p.sku, p.reserved)));
}
