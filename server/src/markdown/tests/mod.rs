//! Reading and rendering, with no server. The commands are tested end to end in `tests/service`.

mod properties;
mod reading;

use std::path::Path;

use anyhow::Result;
use onceward_api::v1::Post;

use super::{
    document::{Document, Place},
    file_name::FileName,
};

fn read(path: &str, text: &str) -> Result<Post> {
    let place =
        Place { name: FileName::of(Path::new(path)), source: path.into(), in_drafts: false };
    Ok(Document::parse(text, place)?.post)
}
