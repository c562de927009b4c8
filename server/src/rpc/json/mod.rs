//! Protobuf's JSON mapping, straight between JSON text and encoded messages.
//!
//! No tree is built in between. prost-reflect's tree takes hundreds of bytes for each item of
//! `[0,0,0]`, and longer to build than the rest of a read takes. prost-reflect still translates the
//! types that a [`Schema`] does not cover, and the tests compare the two.

mod failure;
mod parse;
mod print;
mod schema;
#[cfg(test)]
mod tests;

pub use self::{failure::Failure, parse::parse, print::print, schema::Schema};
