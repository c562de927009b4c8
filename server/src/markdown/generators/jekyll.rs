//! Jekyll: the files with dated names in each `_posts` folder, with the site's `defaults`.

use anyhow::Result;
use serde_json::json;

use super::{
    Defaults, Folder, Generator, Pattern, SITE, Settings,
    settings::{normalize, strings, tables, time_zone},
};
use crate::markdown::front_matter::{Fields, FrontMatter, block::Syntax};

pub const JEKYLL: Generator = Generator {
    detect,
    folder_defaults: categories,
    syntax: Syntax { allows_repeats: true, ..Syntax::OPTIONAL },
    timestamps_are_utc: true,
    needs_dated_name: true,
    splits_tags_at_spaces: true,
    has_html_posts: true,
    ..SITE
};

const CONFIGS: [&str; 3] = ["yml", "yaml", "toml"];

fn detect(root: &Folder) -> Result<Option<Settings>> {
    let config = match root.find(&["_config"], &CONFIGS) {
        Some(file) => root.config(&file)?,
        None if root.has("_posts") && root.has("_layouts") => FrontMatter::default(),
        None => return Ok(None),
    };
    let source = config.text("source")?.unwrap_or_default();
    let collections = config.text("collections_dir")?.unwrap_or_default();
    let base = format!("{source}/{collections}");
    let excluded = strings(&config, "exclude")?.into_iter();
    let excluded = excluded.map(|glob| (Pattern::glob(&source, &glob), "exclude".into()));
    let address = [config.text("url")?, config.text("baseurl")?];
    Ok(Some(Settings {
        identity: address.into_iter().flatten().reduce(|url, path| url + &path),
        post_folders: vec![Pattern::glob(&base, "**/_{posts,drafts}")],
        // Gems bring sample posts, and Jekyll enters no other folder that starts with `_`.
        not_posts: vec![Pattern::path("vendor"), Pattern::glob(&base, "**/_*/**/_posts")],
        excluded: excluded.collect(),
        defaults: defaults(&config, &base, &collections)?,
        base: normalize(&base),
        zone: time_zone(&config)?,
        ..Settings::default()
    }))
}

/// A longer path wins, then a scope that names a type, then the later entry.
fn defaults(config: &FrontMatter, base: &str, collections: &str) -> Result<Vec<Defaults>> {
    let mut ranked = Vec::new();
    for entry in tables(config, "defaults")? {
        let (path, kind) =
            (entry.text("scope.path")?.unwrap_or_default(), entry.text("scope.type")?);
        let Some(values) = tables(&entry, "values")?.pop() else { continue };
        let path = path.trim_start_matches('/');
        // A path is a prefix of the files' paths, and may leave out `collections_dir`.
        let prefix = path.strip_prefix(&format!("{collections}/")).unwrap_or(path);
        let scope = Pattern::glob(base, &format!("{}*", prefix.trim_end_matches('*')));
        if kind.as_deref().is_some_and(|kind| !matches!(kind, "posts" | "post")) {
            continue;
        }
        let origin = "the site's `defaults`".into();
        let defaults = Defaults { scope, fields: values.0, adds_tags: false, origin };
        ranked.push(((path.len(), kind.is_some()), defaults));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().map(|(_, defaults)| defaults).collect())
}

/// The folders between the site's source and a `_posts` folder are categories of its posts.
fn categories(folder: &Folder, settings: &Settings) -> Result<Vec<Defaults>> {
    let above =
        folder.within.strip_suffix("/_posts").and_then(|above| above.strip_prefix(&settings.base));
    let names: Vec<_> =
        above.unwrap_or_default().split('/').filter(|name| !name.is_empty()).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let fields = Fields::from_iter([("categories".into(), json!(names))]);
    let origin = folder.within.clone();
    Ok(vec![Defaults { scope: Pattern::path(""), fields, adds_tags: true, origin }])
}
