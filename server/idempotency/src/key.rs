//! Idempotency keys: their spelling, and whose they are.

use http::HeaderMap;
use tonic::Status;

use crate::error::{KEY_INVALID, KEY_MISSING};

const HEADER: &str = "idempotency-key";
const MAX_LENGTH: usize = 255;

/// A key together with its owner. Two callers never share a key, even if they spell it alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub caller: String,
    pub name: String,
}

impl Key {
    pub fn from_headers(caller: String, headers: &HeaderMap) -> Result<Self, Status> {
        let mut values = headers.get_all(HEADER).iter();
        let value = values.next().ok_or_else(|| {
            KEY_MISSING.because(
                "a write needs `idempotency-key` metadata: a value such as a UUID that is new for \
                 each operation and the same for each retry",
            )
        })?;
        if values.any(|other| other != value) {
            return Err(invalid("was sent twice with different values"));
        }
        Self::parse(caller, value.as_bytes())
    }

    pub fn parse(caller: String, spelling: &[u8]) -> Result<Self, Status> {
        if !spelling.iter().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(invalid("may hold only printable ASCII characters"));
        }
        let spelling = String::from_utf8_lossy(spelling);
        let spelling = spelling.trim();
        let name = unquote(spelling).unwrap_or_else(|| spelling.to_owned());
        if !(1..=MAX_LENGTH).contains(&name.len()) {
            return Err(invalid("must have 1 to 255 characters"));
        }
        Ok(Self { caller, name })
    }
}

/// The text of a string in the syntax of RFC 8941, if `spelling` is one.
fn unquote(spelling: &str) -> Option<String> {
    let mut characters = spelling.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => characters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?,
            '"' => return None,
            plain => plain,
        });
    }
    Some(text)
}

fn invalid(fault: &str) -> Status {
    KEY_INVALID.because(format!("the idempotency key {fault}")).into()
}
