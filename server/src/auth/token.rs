//! Bearer tokens. Only their hashes are stored.

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

pub(super) type Hash = [u8; 32];

#[derive(Debug)]
pub struct Token(SecretString);

impl Token {
    /// The prefix lets people and secret scanners recognise a token.
    pub fn generate() -> Self {
        Self(format!("onceward_{}", hex::encode(rand::random::<[u8; 32]>())).into())
    }

    pub fn new(text: &str) -> Self {
        Self(text.trim().into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(super) fn hash(&self) -> Hash {
        hash(self.expose())
    }
}

pub(super) fn hash(token: &str) -> Hash {
    Sha256::digest(token).into()
}
