//! Tokens and scopes.

mod scopes;
mod tokens;
