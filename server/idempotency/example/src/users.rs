//! Who is calling.

use std::collections::HashMap;

use axum::http::{HeaderMap, header::AUTHORIZATION};
use onceward_idempotency::{Code, Error};

/// Each user's name, by their token.
pub struct Users(pub HashMap<String, String>);

impl Users {
    pub(crate) fn authenticate(&self, headers: &HeaderMap) -> Result<String, Error> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let user = header.and_then(|header| self.0.get(header.strip_prefix("Bearer ")?));
        user.cloned().ok_or_else(|| Error::new(Code::Unauthenticated, "send a valid bearer token"))
    }
}
