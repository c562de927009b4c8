//! The words of a receipt and of a refund notice.

use onceward_api::v1::{Money, Order};

use super::event::OrderEvent;
use crate::rpc::currency;

pub struct EmailText {
    pub subject: String,
    pub body: String,
}

impl EmailText {
    pub fn about(kind: &str, order: &Order) -> Option<Self> {
        let (id, total) = (&order.id, amount(&order.total));
        if kind == OrderEvent::Paid.name() {
            let lines = order.lines.iter().map(|line| {
                // A name cannot start a line of its own, where it could pass for ours.
                let name = line.name.replace(|c: char| c.is_control() || c.is_whitespace(), " ");
                format!("  {} x {name}, at {} each\n", line.quantity, amount(&line.unit_price))
            });
            let lines: String = lines.collect();
            let body = format!("Thank you for your order {id}.\n\n{lines}\nTotal paid: {total}\n");
            return Some(Self { subject: format!("Receipt for order {id}"), body });
        }
        (kind == OrderEvent::Refunded.name()).then(|| Self {
            subject: format!("Refund for order {id}"),
            body: format!(
                "A refund for your order {id} is on its way to the payment method you used.\n\n\
                 Refunded so far: {}\nOrder total: {total}\n",
                amount(&order.refunded)
            ),
        })
    }
}

fn amount(money: &Option<Money>) -> String {
    let Money { currency_code, minor_units } = money.clone().unwrap_or_default();
    // A stored order may be in a currency that has since been withdrawn.
    match currency::decimals(&currency_code).unwrap_or(2) {
        0 => format!("{minor_units} {currency_code}"),
        decimals => {
            let (unit, width) = (10_i64.pow(decimals), decimals as usize);
            format!("{}.{:0width$} {currency_code}", minor_units / unit, minor_units % unit)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_has_the_decimals_of_its_currency() {
        for (currency, written) in [("USD", "12.05 USD"), ("JPY", "1205 JPY"), ("KWD", "1.205 KWD")]
        {
            let money = Money { currency_code: currency.into(), minor_units: 1205 };
            assert_eq!(amount(&Some(money)), written);
        }
    }
}
