//! Zola: every page in `content`.

use anyhow::Result;

use super::{Folder, Generator, Pattern, SITE, Settings, settings::strings};
use crate::markdown::front_matter::block::Syntax;

pub const ZOLA: Generator = Generator { detect, syntax: Syntax::STRICT, ..SITE };

fn detect(root: &Folder) -> Result<Option<Settings>> {
    let Some(file) = root.find(&["zola", "config"], &["toml"]) else { return Ok(None) };
    let config = match root.config(&file) {
        config if file == "zola.toml" => config?,
        // Hugo spells it `baseURL`.
        Ok(config) if config.0.contains_key("base_url") && root.has("content") => config,
        _ => return Ok(None),
    };
    // Zola matches these against absolute paths, with a `*` that crosses folders.
    let ignored = strings(&config, "ignored_content")?.into_iter();
    let ignored = ignored.map(|glob| Pattern::glob("", &format!("**/{glob}")));
    Ok(Some(Settings {
        identity: config.text("base_url")?,
        post_folders: vec![Pattern::path("content")],
        excluded: ignored.map(|files| (files, "ignored_content".into())).collect(),
        ..Settings::default()
    }))
}
