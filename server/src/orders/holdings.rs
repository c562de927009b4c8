//! What an order does to the stock, worked out from the order alone.
//!
//! Saving an order moves the difference between its holdings before and after. So no sequence of
//! refunds, failures, fulfilment and cancellation can return an item twice, or more than were bought.

use std::collections::BTreeMap;

use onceward_api::v1::{Order, OrderState, Refund, RefundState};

/// Where the items are that no refund has restocked.
#[derive(Clone, Copy, PartialEq)]
pub enum Goods {
    Reserved,
    Shipped,
    OnSale,
}

impl Goods {
    /// `refunded_from` is the state in which the order was last refunded in full.
    pub fn of(state: OrderState, refunded_from: Option<OrderState>) -> Self {
        use OrderState::*;
        match (state, refunded_from) {
            (PendingPayment | Paying | Paid, None) => Self::Reserved,
            (Fulfilled, _) | (Refunded, Some(Fulfilled)) => Self::Shipped,
            // That includes an order that is PAID again because its refund failed.
            _ => Self::OnSale,
        }
    }
}

/// What to add to one product's stock. Either amount may be negative.
pub struct Move<'a> {
    pub sku: &'a str,
    pub available: i64,
    pub reserved: i64,
}

#[derive(PartialEq)]
pub struct Holdings {
    goods: Goods,
    restocked: BTreeMap<String, i64>,
}

impl Holdings {
    pub fn of(order: &Order, goods: Goods) -> Self {
        // A failed refund has items only if it had succeeded first.
        let settled = order.refunds.iter().filter(|refund| refund.state() != RefundState::Pending);
        let restocked = restocked(settled).into_iter().map(|(sku, count)| (sku.to_owned(), count));
        Self { goods, restocked: restocked.collect() }
    }

    /// What must move for the order to have the holdings `next`.
    pub fn moves<'a>(&self, next: &Self, order: &'a Order) -> Vec<Move<'a>> {
        if self == next {
            return Vec::new();
        }
        let moves = bought(order).into_iter().map(|(sku, bought)| {
            let (before, after) = (self.levels(sku, bought), next.levels(sku, bought));
            Move { sku, available: after.0 - before.0, reserved: after.1 - before.1 }
        });
        moves.filter(|change| (change.available, change.reserved) != (0, 0)).collect()
    }

    /// How many are back on sale, and how many are reserved.
    fn levels(&self, sku: &str, bought: i64) -> (i64, i64) {
        let restocked = self.restocked.get(sku).copied().unwrap_or(0);
        match self.goods {
            Goods::Reserved => (restocked, bought - restocked),
            Goods::Shipped => (restocked, 0),
            Goods::OnSale => (bought, 0),
        }
    }
}

/// How many of each SKU another refund may restock.
pub fn restockable(order: &Order, goods: Goods) -> BTreeMap<&str, i64> {
    if goods == Goods::OnSale {
        return BTreeMap::new();
    }
    let (mut left, taken) = (bought(order), restocked(&order.refunds));
    left.iter_mut().for_each(|(sku, left)| *left -= taken.get(sku).unwrap_or(&0));
    left
}

fn bought(order: &Order) -> BTreeMap<&str, i64> {
    by_sku(order.lines.iter().map(|line| (&*line.sku, line.quantity)))
}

fn restocked<'a>(refunds: impl IntoIterator<Item = &'a Refund>) -> BTreeMap<&'a str, i64> {
    let items = refunds.into_iter().flat_map(|refund| &refund.restock);
    by_sku(items.map(|item| (&*item.sku, item.quantity)))
}

fn by_sku<'a>(items: impl Iterator<Item = (&'a str, i32)>) -> BTreeMap<&'a str, i64> {
    let mut sums = BTreeMap::new();
    for (sku, quantity) in items {
        *sums.entry(sku).or_default() += i64::from(quantity);
    }
    sums
}
