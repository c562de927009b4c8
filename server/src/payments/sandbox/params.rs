//! The parameters of a form or a query.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::Answer;

/// Sorted by name, so that their order does not make two requests differ.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    /// An empty value is none, as in a form's field that was left blank.
    pub fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, Answer> {
        (self.0.get(name).filter(|value| !value.is_empty()).map(|value| value.parse()).transpose())
            .map_err(|_| Answer::invalid("parameter_invalid", &format!("{name} is malformed.")))
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Result<T, Answer> {
        self.optional(name)?
            .ok_or_else(|| Answer::invalid("parameter_missing", &format!("{name} is required.")))
    }

    /// Every `metadata[NAME]`, as an object.
    pub fn metadata(&self) -> Value {
        let entries = self.0.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("metadata[")?.strip_suffix(']')?, value.as_str()))
        });
        entries.collect()
    }
}
