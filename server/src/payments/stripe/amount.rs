//! The currencies whose minor unit at Stripe is not the one in ISO 4217.

use onceward_api::v1::Money;

use super::Error;

/// Never rounds. The smallest and largest charge are left to Stripe, since they depend on the
/// account, the currency and the card.
pub fn in_stripe_units(amount: &Money) -> Result<i64, Error> {
    let units = amount.minor_units;
    let refused = |code: &str| Error::Refused(code.to_owned());
    match amount.currency_code.as_str() {
        // ISO 4217 gives these no decimals, and Stripe two.
        "ISK" | "UGX" => units.checked_mul(100).ok_or_else(|| refused("amount_too_large")),
        // ISO 4217 gives this two decimals, and Stripe none.
        "MGA" if units % 100 == 0 => Ok(units / 100),
        "MGA" => Err(refused("amount_not_whole")),
        _ => Ok(units),
    }
}

/// The reverse. Stripe takes only whole amounts of ISK and UGX.
pub fn from_stripe_units(units: i64, currency_code: &str) -> Money {
    let minor_units = match currency_code {
        "ISK" | "UGX" => units / 100,
        "MGA" => units.saturating_mul(100),
        _ => units,
    };
    Money { currency_code: currency_code.to_owned(), minor_units }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(currency: &str, minor_units: i64) -> Result<i64, Error> {
        in_stripe_units(&Money { currency_code: currency.to_owned(), minor_units })
    }

    #[test]
    fn amounts_are_sent_and_read_in_stripes_unit() {
        for (currency, expected) in [
            ("USD", 500),
            ("JPY", 500),
            ("HUF", 500),
            ("KWD", 500),
            ("ISK", 50_000),
            ("UGX", 50_000),
            ("MGA", 5),
        ] {
            assert_eq!(sent(currency, 500), Ok(expected), "{currency}");
            assert_eq!(from_stripe_units(expected, currency).minor_units, 500, "{currency}");
        }
    }

    #[test]
    fn an_amount_that_stripe_cannot_express_is_refused_not_rounded() {
        assert_eq!(sent("MGA", 520), Err(Error::Refused("amount_not_whole".to_owned())));
        assert_eq!(sent("ISK", i64::MAX), Err(Error::Refused("amount_too_large".to_owned())));
    }
}
