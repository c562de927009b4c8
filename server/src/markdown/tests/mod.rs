//! Reading and rendering, with no server. The commands are tested end to end in `tests/service`.

mod dates;
mod drafts;
mod properties;
mod reading;

use anyhow::Result;
use chrono::DateTime;
use onceward_api::v1::Post;
use serde_json::Value;

use super::{
    document::{Document, Place},
    front_matter::value,
    generators::Settings,
};

fn parse(path: &str, text: &str) -> Result<Document> {
    Document::parse(text, Place::plain(path, &Settings::default()))
}

fn read(path: &str, text: &str) -> Result<Post> {
    Ok(parse(path, text)?.post)
}

fn yaml(front: &str) -> Post {
    read("post.md", &format!("---\n{front}\n---\nBody\n")).unwrap()
}

fn toml(front: &str) -> Post {
    read("post.md", &format!("+++\n{front}\n+++\nBody\n")).unwrap()
}

fn refusal(text: &str) -> String {
    format!("{:#}", read("post.md", text).unwrap_err())
}

fn time(post: &Post) -> String {
    let time = post.publish_time.unwrap();
    DateTime::from_timestamp(time.seconds, time.nanos as u32).unwrap().naive_utc().to_string()
}

fn extra(post: &Post) -> Value {
    post.extra.as_ref().map(value::from_struct).into()
}
