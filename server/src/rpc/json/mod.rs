//! Protobuf's JSON mapping, straight between JSON text and encoded messages.
//!
//! No tree is built in between. prost-reflect's would take hundreds of bytes for each two of
//! `[0,0,0]`, and more time than the rest of a read. It still translates the types that a
//! [`Schema`] does not cover, and the tests compare the two.

mod failure;
mod parse;
mod print;
mod schema;
#[cfg(test)]
mod tests;

pub use self::{failure::Failure, parse::parse, print::print, schema::Schema};
