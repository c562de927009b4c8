//! Fields that must not reach readers, who can see all of a post's `extra`.

use serde_json::Value;

use crate::markdown::front_matter::{Fields, is_one_of};

/// How the name of a post's password ends.
const PASSWORDS: [&str; 7] =
    ["passwordhash", "password", "passwords", "passwd", "passphrase", "passcode", "pwd"];
/// How the names of other secrets end.
const OTHERS: [&str; 9] = [
    "secret",
    "secrets",
    "token",
    "credentials",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "encryptionkey",
];

pub fn is_password(name: &str) -> bool {
    ends_in(name, &PASSWORDS) || is_one_of(name, &["secret", "pass", "pw"])
}

/// Removes the secrets at any depth, and returns the names of those that had a value.
pub fn remove(fields: &mut Fields) -> Vec<String> {
    let mut removed = Vec::new();
    fields.retain(|name, value| {
        let is_secret = !value.is_boolean() && (is_password(name) || ends_in(name, &OTHERS));
        match is_secret {
            true if value.is_null() || *value == "" => {}
            true => removed.push(name.clone()),
            false => removed.extend(remove_within(value)),
        }
        !is_secret
    });
    removed
}

fn remove_within(value: &mut Value) -> Vec<String> {
    match value {
        Value::Object(table) => remove(table),
        Value::Array(items) => items.iter_mut().flat_map(remove_within).collect(),
        _ => Vec::new(),
    }
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let letters =
        || name.bytes().rev().filter(u8::is_ascii_alphabetic).map(|byte| byte.to_ascii_lowercase());
    endings.iter().any(|ending| letters().take(ending.len()).eq(ending.bytes().rev()))
}
