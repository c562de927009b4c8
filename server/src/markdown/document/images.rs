//! The site's own images that a post refers to. An import does not copy them.

use std::sync::LazyLock;

use onceward_api::v1::Post;
use prost_types::{Value, value::Kind};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex_lite::Regex;

const EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "gif", "webp", "avif", "svg"];

/// Their addresses as written, in the content and in `extra`.
pub fn local(post: &Post) -> Vec<String> {
    let mut found = Vec::new();
    // Most posts have no image, and are not worth parsing.
    if ["![", "src=", "_img "].iter().any(|mark| post.content.contains(mark)) {
        in_content(&post.content, &mut found);
    }
    post.extra
        .iter()
        .flat_map(|extra| extra.fields.values())
        .for_each(|value| in_field(value, &mut found));
    let is_remote = |address: &str| {
        address.starts_with("//") || address.contains("://") || address.starts_with("data:")
    };
    found.retain(|address| !address.is_empty() && !is_remote(address));
    found
}

fn in_content(content: &str, found: &mut Vec<String>) {
    /// An HTML tag, an MDX component, Hugo's `figure` or Hexo's `asset_img`.
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        let tag = r#"(?i)(?:<img|<image|figure)\s[^>]*?\bsrc=["']([^"']+)|asset_img\s+(\S+)"#;
        Regex::new(tag).expect("the pattern is valid")
    });
    let (mut markup, mut in_code) = (String::new(), false);
    for event in Parser::new(content) {
        match event {
            Event::Start(Tag::Image { dest_url, .. }) => found.push(dest_url.into_string()),
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !in_code => {
                markup += &text;
            }
            _ => markup.push(' '),
        }
    }
    if markup.contains("src=") || markup.contains("_img ") {
        let addresses = TAG.captures_iter(&markup).filter_map(|tag| tag.get(1).or(tag.get(2)));
        found.extend(addresses.map(|address| address.as_str().to_owned()));
    }
}

fn in_field(value: &Value, found: &mut Vec<String>) {
    match &value.kind {
        Some(Kind::StringValue(text)) => {
            let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
            if EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
                found.push(text.clone());
            }
        }
        Some(Kind::ListValue(list)) => list.values.iter().for_each(|item| in_field(item, found)),
        Some(Kind::StructValue(table)) => {
            table.fields.values().for_each(|item| in_field(item, found))
        }
        _ => {}
    }
}
