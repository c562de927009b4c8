//! Who is calling, and what they may do.

pub mod clients;
mod token;
mod verifier;

use std::sync::Arc;

use tonic::Status;

pub use self::{token::Token, verifier::Verifier};
pub use crate::rpc::scope::Scope;
use crate::rpc::{
    errors::{PERMISSION_DENIED, UNAUTHENTICATED},
    methods::{Access, Method},
};

/// An authenticated client. Every request that needs a token has one in its extensions.
#[derive(Debug)]
pub struct Caller {
    pub id: i64,
    scopes: Vec<Scope>,
    token_hash: token::Hash,
}

impl Caller {
    pub fn of(extensions: &http::Extensions) -> Result<&Arc<Self>, Status> {
        extensions.get().ok_or_else(|| UNAUTHENTICATED.because("this call needs a token").into())
    }

    /// The name under which the idempotency layer keeps this client's keys.
    pub fn key_owner(&self) -> String {
        self.id.to_string()
    }

    pub fn authorize(&self, method: &Method) -> Result<(), Status> {
        match method.access {
            Access::AnyClient => Ok(()),
            Access::Scope(scope) => self.require(scope),
            Access::Nobody => Err(PERMISSION_DENIED.because("no scope allows this method").into()),
        }
    }

    pub fn require(&self, needed: Scope) -> Result<(), Status> {
        if self.scopes.iter().any(|held| held.includes(needed)) {
            return Ok(());
        }
        let problem = PERMISSION_DENIED.because(format!("this needs the scope {needed}"));
        Err(problem.with("scope", needed).into())
    }
}
