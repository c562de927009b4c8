//! Hexo: the files in `source/_posts`.

use anyhow::Result;

use super::{
    Folder, Generator, Pattern, SITE, Settings,
    settings::{strings, tables, time_zone},
};
use crate::markdown::front_matter::block::Syntax;

pub const HEXO: Generator = Generator {
    detect,
    syntax: Syntax { allows_unopened: true, allows_tabs: true, ..Syntax::OPTIONAL },
    has_html_posts: true,
    ..SITE
};

fn detect(root: &Folder) -> Result<Option<Settings>> {
    let has_posts = root.has("source") && root.path.join("source/_posts").is_dir();
    let file = root.find(&["_config"], &["yml", "yaml", "json"]);
    if !has_posts && file.is_none() {
        return Ok(None);
    }
    let config = file.map(|file| root.config(&file)).transpose()?.unwrap_or_default();
    let source = config.text("source_dir")?;
    // A Jekyll site with its posts in the same place says so with `source`.
    let is_hexo =
        has_posts && config.get("source")?.is_none() || source.is_some() || root.depends_on("hexo");
    if !is_hexo {
        return Ok(None);
    }

    let source = source.unwrap_or("source".into());
    let mut excluded = Vec::new();
    for (setting, folder) in [("skip_render", &*source), ("exclude", &*source), ("ignore", "")] {
        let globs = strings(&config, setting)?.into_iter().filter(|glob| !glob.is_empty());
        excluded.extend(globs.map(|glob| (Pattern::glob(folder, &glob), setting.into())));
    }
    // The plugin hexo-blog-encrypt puts every post with one of these tags behind a password.
    let encrypted = tables(&config, "encrypt.tags")?;
    let private_tags = encrypted.iter().filter_map(|tag| tag.text("name").transpose());
    Ok(Some(Settings {
        identity: config.text("url")?,
        post_folders: vec![Pattern::glob(&source, "_{posts,drafts}")],
        excluded,
        zone: time_zone(&config)?,
        private_tags: private_tags.collect::<Result<_>>()?,
        ..Settings::default()
    }))
}
