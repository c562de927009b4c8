//! A post as a Markdown file that reads back as the same post.

use anyhow::{Context, Result, bail};
use chrono::{DateTime, SecondsFormat};
use onceward_api::v1::Post;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    blog::slug,
    markdown::{
        document::{
            Document, Exported, Place, RESERVED,
            record::{self, Owned},
        },
        front_matter::value,
        generators::Settings,
    },
};

#[derive(Serialize)]
struct Front<'a> {
    title: &'a str,
    slug: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    date: Option<String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    author: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tags: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    draft: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    featured: Option<bool>,
    #[serde(flatten)]
    extra: &'a Map<String, Value>,
    onceward: Exported,
}

/// `extra` goes among the other front matter, where Jekyll and Hugo expect it, unless an import
/// would then read another post: it may hold a `title` or a `draft` of its own.
pub fn render(post: &Post) -> Result<String> {
    let extra = post.extra.as_ref().map(value::from_struct).unwrap_or_default();
    let (record, others) = extra.clone().into_iter().partition(|(name, _)| name == RESERVED);
    for (beside, apart) in [(&others, &record), (&Map::new(), &extra)] {
        let text = write(post, beside, apart)?;
        if reads_back(&text, post) {
            return Ok(text);
        }
    }
    bail!("no front matter would read back as this post")
}

fn write(post: &Post, beside: &Map<String, Value>, apart: &Map<String, Value>) -> Result<String> {
    let date = post.publish_time.map(|time| {
        DateTime::from_timestamp(time.seconds, time.nanos as u32)
            .context("its time is out of range")
    });
    let owned = Owned { featured: post.featured, publish_time: date.is_some() };
    let front = Front {
        title: &post.title,
        slug: &post.slug,
        date: date.transpose()?.map(|date| date.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        author: &post.byline,
        description: &post.summary,
        tags: &post.tags,
        draft: (!post.published).then_some(true),
        featured: post.featured.then_some(true),
        extra: beside,
        onceward: Exported {
            source: post.source.clone(),
            id: post.source.is_empty().then(|| post.id.clone()),
            version: record::version(&record::digest(post, owned), &post.slug),
            author_id: Some(post.author_id.clone())
                .filter(|id| *id != slug::from_title(&post.byline)),
            coauthor_ids: post.coauthor_ids.clone(),
            extra: apart.clone(),
        },
    };
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let front = serde_saphyr::to_string_with_options(&front, options)?;
    Ok(format!("---\n{front}---\n{}", post.content))
}

fn reads_back(text: &str, post: &Post) -> bool {
    Document::parse(text, Place::plain("", &Settings::default())).is_ok_and(|read| {
        let [read, post] =
            [&read.post, post].map(|post| (record::digest(post, Owned::ALL), &post.slug));
        read == post
    })
}
