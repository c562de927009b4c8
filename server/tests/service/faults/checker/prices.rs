//! Each order was placed at prices that held at some moment of its call, of products then on sale.

use std::{collections::HashMap, sync::Arc, time::Instant};

use onceward_api::v1::{Order, Product};

use super::{Kind, Verdict};
use crate::faults::{facts::Facts, history::Operation, write::Write};

/// What one acknowledged UpsertProduct set.
struct Offer {
    is_archived: bool,
    start: Instant,
    end: Instant,
    /// When a change that began after this one's answer had been answered itself.
    replaced: Option<Instant>,
}

pub fn check(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) {
    let offers = offers(history);
    let offer = |sku: &str, price| offers.get(sku)?.get(&price);
    for operation in history.iter().filter(|it| matches!(it.write, Write::CreateOrder { .. })) {
        for line in operation.response::<Order>().unwrap_or_default().lines {
            let (kind, subject) = match offer(&line.sku, line.unit_price.unwrap().minor_units) {
                Some(offer) if offer.is_archived => (Kind::Contradiction, "archived product"),
                Some(offer) if offer.replaced.is_some_and(|time| time < operation.start) => {
                    (Kind::Contradiction, "old price")
                }
                Some(offer) if Some(offer.start) <= operation.end() => continue,
                _ => (Kind::Phantom, "price"),
            };
            verdict.report(kind, subject, (&line.sku, operation));
        }
    }
    for product in &facts.products {
        match offer(&product.sku, product.price) {
            None => verdict.report(Kind::Phantom, "price", &product.sku),
            Some(Offer { replaced: Some(_), .. }) => {
                verdict.report(Kind::Lost, "price", &product.sku)
            }
            Some(_) => {}
        }
    }
}

/// By SKU and price.
fn offers(history: &[Arc<Operation>]) -> HashMap<&str, HashMap<i64, Offer>> {
    // The history is in the order of starting.
    let mut lists = HashMap::<&str, Vec<(i64, Offer)>>::new();
    for operation in history {
        if let Write::UpsertProduct { sku, price, .. } = &operation.write
            && let Some(Product { archived, .. }) = operation.response()
        {
            let (start, end) = (operation.start, operation.end().unwrap());
            let offer = Offer { is_archived: archived, start, end, replaced: None };
            lists.entry(sku).or_default().push((*price, offer));
        }
    }
    for list in lists.values_mut() {
        // For each offer, the first answer among it and those that started later.
        let mut first_ends = Vec::from_iter(list.iter().map(|(_, offer)| offer.end));
        for at in (1..list.len()).rev() {
            first_ends[at - 1] = first_ends[at - 1].min(first_ends[at]);
        }
        for at in 0..list.len() {
            let next = list.partition_point(|(_, other)| other.start <= list[at].1.end);
            list[at].1.replaced = first_ends.get(next).copied();
        }
    }
    lists.into_iter().map(|(sku, list)| (sku, HashMap::from_iter(list))).collect()
}
