//! Posts as Markdown files with front matter: what `onceward import` and `onceward export` do.
//!
//! Both use `document`, which turns a file into a post by the rules in `generators`. All of them
//! use `front_matter`.

mod document;
pub mod export;
mod front_matter;
mod generators;
pub mod import;

#[cfg(test)]
mod tests;
