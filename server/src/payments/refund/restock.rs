//! Checks the items that a refund is to put back on sale.

use onceward_api::v1::{Order, RestockItem};
use tonic::Status;

use crate::{
    orders::lifecycle::LockedOrder,
    rpc::{errors::RESTOCK_TOO_LARGE, field},
};

/// As many as an order has lines.
const MAX_ITEMS: usize = 250;
/// Over all of an order's refunds, which have to fit in a message.
const MAX_ITEMS_OF_ORDER: usize = 2000;

pub fn check_fields(items: &[RestockItem]) -> Result<(), Status> {
    field::count("restock", items.len(), MAX_ITEMS)?;
    items.iter().enumerate().try_for_each(|(index, item)| {
        field::sku_and_quantity("restock", index, &item.sku, item.quantity)
    })
}

pub fn has_room(order: &Order, items: &[RestockItem]) -> bool {
    let earlier: usize = order.refunds.iter().map(|refund| refund.restock.len()).sum();
    earlier + items.len() <= MAX_ITEMS_OF_ORDER
}

/// Refuses more of a product than the order still has. Pending refunds count, as for the amount.
pub fn check_quantities(order: &LockedOrder, items: &[RestockItem]) -> Result<(), Status> {
    let restockable = order.restockable();
    for RestockItem { sku, .. } in items {
        let same = items.iter().filter(|item| item.sku == *sku);
        let requested: i64 = same.map(|item| i64::from(item.quantity)).sum();
        let left = restockable.get(&**sku).copied().unwrap_or(0);
        if requested > left {
            let message = format!(
                "the order has {left} of {sku:?} left to restock, once pending refunds are counted"
            );
            let problem = RESTOCK_TOO_LARGE.because(message).with("sku", sku);
            return Err(problem.with("restockable", left).with("requested", requested).into());
        }
    }
    Ok(())
}
