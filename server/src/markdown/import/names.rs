//! What the name of a file or a folder says about it.

use std::{ffi::OsStr, path::Path};

pub const MARKDOWN: [&str; 7] = ["md", "mdx", "markdown", "mdown", "mkd", "mkdn", "mkdown"];
/// What else a site's posts may be written in. Passing over these in silence would lose posts.
const OTHER_MARKUP: [&str; 14] = [
    "html", "htm", "adoc", "asciidoc", "org", "rst", "textile", "rmd", "qmd", "ipynb", "mdoc",
    "njk", "liquid", "webc",
];

/// Folders that so many sites have that their names tell no site from another.
const SECTIONS: [&str; 4] = ["content", "posts", "post", "_posts"];
const DRAFTS: [&str; 4] = ["drafts", "draft", "_drafts", "_draft"];

pub fn is_page(path: &Path) -> bool {
    is_markdown(path) || has_extension(path, &OTHER_MARKUP)
}

pub fn is_underscored(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
}

pub fn is_markdown(path: &Path) -> bool {
    has_extension(path, &MARKDOWN)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub fn is_section(folder: &Path) -> bool {
    is_named(folder, &SECTIONS) || is_named(folder, &DRAFTS)
}

pub fn is_drafts(name: &OsStr) -> bool {
    is_named(name.as_ref(), &DRAFTS)
}

pub fn is_named(folder: &Path, names: &[&str]) -> bool {
    folder.file_name().is_some_and(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))
}
