//! Idempotency keys: their spelling, and whose they are.

use crate::{error::Error, reasons::KEY_INVALID};

const MAX_LENGTH: usize = 255;

/// A key together with its owner. Two callers never share a key, even if they spell it alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub caller: String,
    pub name: String,
}

impl Key {
    pub fn new(caller: &str, name: &str) -> Result<Self, Error> {
        if !name.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(invalid("may hold only printable ASCII characters"));
        }
        if !(1..=MAX_LENGTH).contains(&name.len()) {
            return Err(invalid("must have 1 to 255 characters"));
        }
        Ok(Self { caller: caller.to_owned(), name: name.to_owned() })
    }

    /// From a header's value, which may have spaces and quotes around it.
    pub fn parse(caller: &str, spelling: &[u8]) -> Result<Self, Error> {
        let spelling = String::from_utf8_lossy(spelling);
        let spelling = spelling.trim_matches(' ');
        Self::new(caller, unquote(spelling).as_deref().unwrap_or(spelling))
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

pub(crate) fn invalid(fault: &str) -> Error {
    KEY_INVALID.because(format!("the idempotency key {fault}"))
}
