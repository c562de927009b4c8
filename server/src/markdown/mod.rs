//! Posts as Markdown files with front matter.
