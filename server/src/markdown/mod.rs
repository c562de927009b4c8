//! Posts as Markdown files with front matter: what `onceward import` and `onceward export` do.

mod authors;
mod date;
mod document;
mod draft;
pub mod export;
mod file_name;
mod front_matter;
pub mod import;
mod render;
mod scan;
mod site;
mod tags;
mod value;
mod yaml;

#[cfg(test)]
mod tests;
