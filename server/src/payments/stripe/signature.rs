//! The `Stripe-Signature` header of an event: `t=SECONDS,v1=HEX`.
//!
//! The signature is an HMAC-SHA256 of the time, a dot and the body. While an endpoint's secret is
//! being rolled, the header has one for each secret.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

/// As in Stripe's own libraries. Stripe signs each delivery anew.
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Clone)]
pub struct SigningSecret(Hmac<Sha256>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSignature {
    #[error("the Stripe-Signature header is missing or has no time")]
    Malformed,
    #[error("no signature matches the body and --stripe-webhook-secret")]
    Mismatch,
    #[error("the signature's time is more than five minutes from this server's")]
    Stale,
}

impl SigningSecret {
    /// The key is the whole text, with its `whsec_`.
    pub fn new(secret: &SecretString) -> Self {
        let key = secret.expose_secret().as_bytes();
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    /// The header for `body`, at a time in Unix seconds.
    pub fn sign(&self, body: &[u8], time: i64) -> String {
        format!("t={time},v1={}", hex::encode(self.mac(body, time).finalize().into_bytes()))
    }

    pub fn verify(&self, header: &str, body: &[u8], now: i64) -> Result<(), BadSignature> {
        let values = |name| header.split(',').filter_map(move |item| item.strip_prefix(name));
        let time =
            values("t=").find_map(|time| time.parse().ok()).ok_or(BadSignature::Malformed)?;
        let expected = self.mac(body, time);
        let mut signatures = values("v1=").filter_map(|signature| hex::decode(signature).ok());
        if !signatures.any(|signature| expected.clone().verify_slice(&signature).is_ok()) {
            return Err(BadSignature::Mismatch);
        }
        if now.abs_diff(time) > TOLERANCE_SECONDS {
            return Err(BadSignature::Stale);
        }
        Ok(())
    }

    fn mac(&self, body: &[u8], time: i64) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{time}.")).chain_update(body)
    }
}

#[cfg(test)]
mod tests {
    use super::{BadSignature::*, *};

    const BODY: &[u8] = r#"{"id":"evt_1","note":"é"}"#.as_bytes();
    const TIME: i64 = 1_800_000_000;
    /// What `webhooks.generateTestHeaderString` of stripe-node 23.4.0 makes of these.
    const HEADER: &str =
        "t=1800000000,v1=b1dba1ef16ec267e9d550165f43314dc27b2cff6eabaed8216444242c1abae74";

    fn secret() -> SigningSecret {
        SigningSecret::new(&"whsec_example".into())
    }

    #[test]
    fn a_signature_is_the_one_that_stripes_library_makes() {
        assert_eq!(secret().sign(BODY, TIME), HEADER);
    }

    #[test]
    fn a_signature_holds_for_five_minutes_either_way() {
        for (age, verdict) in [(300, Ok(())), (-300, Ok(())), (301, Err(Stale)), (-301, Err(Stale))]
        {
            assert_eq!(secret().verify(HEADER, BODY, TIME + age), verdict, "{age}");
        }
    }

    #[test]
    fn one_v1_signature_must_cover_the_time_and_the_body() {
        let former = SigningSecret::new(&"whsec_former".into()).sign(BODY, TIME);
        let (_, ours) = HEADER.split_once(',').unwrap();
        for (header, verdict) in [
            (format!("{former},{ours},v0=00"), Ok(())),
            (former, Err(Mismatch)),
            (HEADER.replace("v1", "v0"), Err(Mismatch)),
            (HEADER.replace("t=1800000000", "t=1800000001"), Err(Mismatch)),
            (HEADER[..HEADER.len() - 2].to_owned(), Err(Mismatch)),
            (format!("t={TIME},v1="), Err(Mismatch)),
            (ours.to_owned(), Err(Malformed)),
            (String::new(), Err(Malformed)),
        ] {
            assert_eq!(secret().verify(&header, BODY, TIME), verdict, "{header}");
        }
        assert_eq!(secret().verify(HEADER, &[BODY, b"\n"].concat(), TIME), Err(Mismatch));
    }
}
