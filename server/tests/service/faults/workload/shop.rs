//! What happens to products and orders.

use std::{ops::Range, sync::atomic::Ordering};

use fastrand::Rng;
use futures_util::future::join_all;
use onceward_api::v1::Order;

use super::{Shared, pick, private_name};
use crate::faults::{
    callers::Manner,
    write::{Lines, Write},
};

/// Above any discount.
pub const FIRST_PRICE: i64 = 100;

const PRODUCTS: usize = 128;
/// These keep running out.
const SCARCE: Range<usize> = 0..2;
/// These keep being archived and put back on sale.
const SEASONAL: Range<usize> = 2..4;

const CARDS: [(&str, u32); 4] = [
    ("pm_card_visa", 15),
    ("pm_card_chargeDeclined", 3),
    ("pm_card_authenticationRequired", 1),
    ("pm_unknown", 1),
];

pub fn basket(rng: &mut Rng) -> Write {
    let adjustment = if rng.u8(..4) == 0 { rng.i64(-50..500) } else { 0 };
    Write::CreateOrder { lines: lines(rng), adjustment, customer: None }
}

pub fn stock_change(rng: &mut Rng) -> Write {
    let delta = if rng.bool() { -3 } else { 2 };
    Write::AdjustStock { sku: sku(rng.usize(..2 * SCARCE.end)), delta }
}

fn lines(rng: &mut Rng) -> Lines {
    (0..rng.u8(1..=3)).map(|_| (sku(rng.usize(..PRODUCTS)), rng.i32(1..=3))).collect()
}

fn sku(product: usize) -> String {
    format!("sku-{product}")
}

fn payment(order: &str, rng: &mut Rng) -> Write {
    Write::PayOrder { order: order.into(), card: pick(rng, &CARDS) }
}

impl Shared {
    pub(super) async fn set_up_shop(&self, rng: &mut Rng) {
        let set_up = |product| {
            let delta = if SCARCE.contains(&product) { 3 } else { 1 << 40 };
            let archived = SEASONAL.contains(&product).then_some(true);
            let writes =
                [self.price(product, archived), Write::AdjustStock { sku: sku(product), delta }];
            let mut rng = rng.fork();
            async move {
                for write in writes {
                    self.callers.perform(write, Manner::Retried, &mut rng).await;
                }
            }
        };
        join_all((0..PRODUCTS).map(set_up)).await;
    }

    pub(super) fn price_change(&self, rng: &mut Rng) -> Write {
        match rng.u8(..4) {
            0 => self.price(rng.usize(SEASONAL), Some(rng.bool())),
            _ => self.price(rng.usize(..PRODUCTS), None),
        }
    }

    fn price(&self, product: usize, archived: Option<bool>) -> Write {
        let price = self.next_price.fetch_add(1, Ordering::Relaxed);
        Write::UpsertProduct { sku: sku(product), price, archived }
    }

    pub(super) async fn place(&self, rng: &mut Rng) -> Option<Order> {
        self.perform(basket(rng), rng.fork()).await?.response()
    }

    /// Payments race each other and cancellations. Then refunds race each other, fulfilment, and
    /// what is done in the provider's dashboard.
    pub(super) async fn purchase(&self, rng: &mut Rng) -> Option<()> {
        let Order { id, total, lines, .. } = self.place(rng).await?;
        let paying = match rng.u8(..8) {
            0 => vec![payment(&id, rng), payment(&id, rng)],
            1 => vec![payment(&id, rng), Write::CancelOrder { order: id.clone() }],
            2 => vec![payment(&id, rng), Write::UpdateOrder { order: id.clone() }],
            _ => vec![payment(&id, rng)],
        };
        let mut done = self.race(paying, rng).await;
        if done.is_empty() {
            done = self.race(vec![payment(&id, rng)], rng).await;
        }
        let answers = done.iter().filter_map(|operation| operation.response::<Order>());
        let intent = answers.map(|order| order.payment_id).max().unwrap_or_default();

        let total = total?.minor_units;
        let part = rng.i64(1..total / 2);
        let refund = |amount, restock| Write::RefundOrder { order: id.clone(), amount, restock };
        let items = || vec![(lines[0].sku.clone(), lines[0].quantity)];
        let fulfil = || Write::FulfillOrder { order: id.clone() };
        let sequel = match rng.u8(..12) {
            0 | 1 => vec![fulfil()],
            2 => vec![refund(part, vec![])],
            3 => vec![refund(total, vec![]), fulfil()],
            4 => vec![refund(part, vec![]), refund(total - part, vec![]), refund(total, vec![])],
            5 => vec![refund(part, items()), fulfil()],
            6 => {
                self.race(vec![fulfil()], rng).await;
                vec![refund(part, items()), refund(part, items())]
            }
            _ if intent.is_empty() => vec![],
            7 => {
                let amount = if rng.bool() { part } else { total };
                let ours = self.race(vec![refund(part, vec![]), fulfil()], rng);
                tokio::join!(ours, self.dashboard.refund(&intent, amount));
                vec![]
            }
            8 => {
                self.dashboard.refund(&intent, part).await;
                self.dashboard.act(&intent, "fail_refund").await;
                vec![]
            }
            9 => {
                self.dashboard.act(&intent, "dispute").await;
                vec![fulfil()]
            }
            _ => vec![],
        };
        self.race(sequel, rng).await;
        Some(())
    }

    /// An erasure races a write that answers with the customer's data, and then their order is
    /// repeated.
    pub(super) async fn erase(&self, rng: &mut Rng) -> Option<()> {
        let customer = private_name(rng);
        let (lines, adjustment) = (vec![(sku(PRODUCTS - 1), 1)], 0);
        let order = Write::CreateOrder { lines, adjustment, customer: Some(customer.clone()) };
        let placed = self.perform_as(Manner::Duplicated, order, rng).await?;
        let order = placed.response::<Order>()?.id;
        let rival = match rng.u8(..3) {
            0 => payment(&order, rng),
            1 => Write::CancelOrder { order },
            _ => Write::UpdateOrder { order },
        };
        self.race(vec![Write::EraseCustomer { customer }, rival], rng).await;
        self.callers.repeat(&placed, rng).await;
        Some(())
    }
}
