//! Adds up an order.

use onceward_api::v1::{Adjustment, Money, OrderLine};
use tonic::Status;

use crate::rpc::{
    errors::{AMOUNT_TOO_LARGE, Error, MIXED_CURRENCIES},
    field,
    money::{currency, minor_units},
};

/// The sum of `lines`, which are priced and not empty.
pub fn subtotal(lines: &[OrderLine]) -> Result<Money, Status> {
    let first = currency(&lines[0].unit_price);
    if let Some(line) = lines.iter().find(|line| currency(&line.unit_price) != first) {
        return Err(mixed(first, &line.unit_price).with("sku", &line.sku).into());
    }
    let amount =
        |line: &OrderLine| i128::from(minor_units(&line.unit_price)) * i128::from(line.quantity);
    money(first, lines.iter().map(amount).sum())
}

pub fn total(subtotal: &Money, adjustments: &[Adjustment]) -> Result<Money, Status> {
    let first = &subtotal.currency_code;
    if let Some(index) = adjustments.iter().position(|other| currency(&other.amount) != first) {
        return Err(mixed(first, &adjustments[index].amount).with("adjustment", index).into());
    }
    let amounts = adjustments.iter().map(|adjustment| minor_units(&adjustment.amount));
    let sum: i128 = amounts.chain([subtotal.minor_units]).map(i128::from).sum();
    if sum < 0 {
        let fault = format!("would take the total below zero, to {sum} minor units of {first}");
        return Err(field::invalid("adjustments", fault));
    }
    money(first, sum)
}

fn money(currency: &str, sum: i128) -> Result<Money, Status> {
    let too_large = |_| AMOUNT_TOO_LARGE.because("the total would not fit in 64 bits");
    Ok(Money { currency_code: currency.into(), minor_units: sum.try_into().map_err(too_large)? })
}

fn mixed(first: &str, other: &Option<Money>) -> Error {
    let other = currency(other);
    MIXED_CURRENCIES.because(format!("an order has one currency, but this has {first} and {other}"))
}
