//! The words of a receipt, a shipping notice and a refund notice.

use onceward_api::v1::{Address, Adjustment, AdjustmentKind, Money, Order, Tracking};

use super::event::OrderEvent;
use crate::rpc::currency;

pub struct EmailText {
    pub subject: String,
    pub body: String,
}

impl EmailText {
    pub fn about(kind: &str, order: &Order) -> Option<Self> {
        let (subject, paragraphs) = if kind == OrderEvent::Paid.name() {
            (format!("Receipt for order {}", order.id), receipt(order))
        } else if kind == OrderEvent::Fulfilled.name() {
            (format!("Your order {} has shipped", order.id), shipping_notice(order))
        } else if kind == OrderEvent::Refunded.name() {
            (format!("Refund for order {}", order.id), refund_notice(order))
        } else {
            return None;
        };
        let paragraphs = Vec::from_iter(paragraphs.into_iter().filter(|text| !text.is_empty()));
        Some(Self { subject, body: paragraphs.join("\n") })
    }
}

fn receipt(order: &Order) -> Vec<String> {
    let lines = order.lines.iter().map(|line| {
        format!("{} x {}, at {} each", line.quantity, line.name, amount(&line.unit_price))
    });
    let subtotal =
        (!order.adjustments.is_empty()).then(|| format!("Subtotal: {}", amount(&order.subtotal)));
    vec![
        format!("Thank you for your order {}.\n", order.id),
        indented(lines),
        indented(subtotal.into_iter().chain(order.adjustments.iter().map(adjustment))),
        format!("Total paid: {}\n", amount(&order.total)),
        destination(order),
    ]
}

fn shipping_notice(order: &Order) -> Vec<String> {
    let Tracking { carrier, number, url } = order.tracking.clone().unwrap_or_default();
    let tracking = [("Carrier", carrier), ("Tracking number", number), ("Follow it at", url)];
    let tracking = tracking.into_iter().filter(|(_, value)| !value.is_empty());
    vec![
        format!("Your order {} has shipped.\n", order.id),
        indented(order.lines.iter().map(|line| format!("{} x {}", line.quantity, line.name))),
        indented(tracking.map(|(label, value)| format!("{label}: {value}"))),
        destination(order),
    ]
}

fn refund_notice(order: &Order) -> Vec<String> {
    let (id, refunded, total) = (&order.id, amount(&order.refunded), amount(&order.total));
    vec![
        format!("A refund for your order {id} is on its way to the payment method you used.\n"),
        format!("Refunded so far: {refunded}\nOrder total: {total}\n"),
    ]
}

fn adjustment(adjustment: &Adjustment) -> String {
    let label = match adjustment.kind() {
        _ if !adjustment.label.trim().is_empty() => &adjustment.label,
        AdjustmentKind::Shipping => "Shipping",
        AdjustmentKind::Tax => "Tax",
        AdjustmentKind::Discount => "Discount",
        AdjustmentKind::Fee | AdjustmentKind::Unspecified => "Fee",
    };
    format!("{label}: {}", amount(&adjustment.amount))
}

fn destination(order: &Order) -> String {
    let Some(address) = order.shipping_address.clone() else { return String::new() };
    let Address { recipient, lines, locality, region, postal_code, country_code, phone } = address;
    let rest = [locality, region, postal_code, country_code, phone];
    format!("Shipping to:\n{}", indented([recipient].into_iter().chain(lines).chain(rest)))
}

/// One line for each text that is not empty. What a caller wrote cannot start a line of its own,
/// where it could pass for ours.
fn indented(texts: impl Iterator<Item = String>) -> String {
    let line = |text: String| {
        format!("  {}\n", text.replace(|c: char| c.is_control() || c.is_whitespace(), " "))
    };
    texts.filter(|text| !text.is_empty()).map(line).collect()
}

fn amount(money: &Option<Money>) -> String {
    let Money { currency_code, minor_units } = money.clone().unwrap_or_default();
    let (sign, size) = (if minor_units < 0 { "-" } else { "" }, minor_units.unsigned_abs());
    // A stored order may be in a currency that has since been withdrawn.
    match currency::decimals(&currency_code).unwrap_or(2) {
        0 => format!("{minor_units} {currency_code}"),
        decimals => {
            let (unit, width) = (10_u64.pow(decimals), decimals as usize);
            format!("{sign}{}.{:0width$} {currency_code}", size / unit, size % unit)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_has_its_sign_and_the_decimals_of_its_currency() {
        for (minor_units, currency, written) in [
            (1205, "USD", "12.05 USD"),
            (1205, "JPY", "1205 JPY"),
            (1205, "KWD", "1.205 KWD"),
            (-5, "USD", "-0.05 USD"),
        ] {
            let money = Money { currency_code: currency.into(), minor_units };
            assert_eq!(amount(&Some(money)), written);
        }
    }
}
