//! Reads an amount that protobuf makes optional, and that the server's own messages always have.

use onceward_api::v1::Money;

pub fn minor_units(money: &Option<Money>) -> i64 {
    money.as_ref().map_or(0, |money| money.minor_units)
}

pub fn currency(money: &Option<Money>) -> &str {
    money.as_ref().map_or("", |money| &money.currency_code)
}
