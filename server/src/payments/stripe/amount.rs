//! Amounts, and the currencies whose unit at Stripe is not the one in ISO 4217.

use serde::{Deserialize, Serialize};

use super::Error;

/// An amount as the API gives it: in the minor unit of ISO 4217.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amount {
    /// Three capital letters.
    pub currency: String,
    pub minor_units: i64,
}

impl Amount {
    /// Never rounds. The smallest and largest charge are left to Stripe, since they depend on the
    /// account, the currency and the card.
    pub(super) fn in_stripe_units(&self) -> Result<i64, Error> {
        let units = self.minor_units;
        let refused = |code: &str| Error::Refused(code.to_owned());
        match self.currency.as_str() {
            // ISO 4217 gives these no decimals, and Stripe two.
            "ISK" | "UGX" => units.checked_mul(100).ok_or_else(|| refused("amount_too_large")),
            // ISO 4217 gives this two decimals, and Stripe none.
            "MGA" if units % 100 == 0 => Ok(units / 100),
            "MGA" => Err(refused("amount_not_whole")),
            _ => Ok(units),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(currency: &str, minor_units: i64) -> Result<i64, Error> {
        Amount { currency: currency.to_owned(), minor_units }.in_stripe_units()
    }

    #[test]
    fn amounts_are_sent_in_stripes_unit() {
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
        }
    }

    #[test]
    fn an_amount_that_stripe_cannot_express_is_refused_not_rounded() {
        assert_eq!(sent("MGA", 520), Err(Error::Refused("amount_not_whole".to_owned())));
        assert_eq!(sent("ISK", i64::MAX), Err(Error::Refused("amount_too_large".to_owned())));
    }
}
