//! Hugo: every page in the content folders, with `cascade` for inherited fields.

use anyhow::{Context, Result};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{
    Defaults, Folder, Generator, Pattern, SITE, Settings,
    settings::{strings, tables, time_zone},
};
use crate::markdown::front_matter::{
    Fields, FrontMatter,
    block::{self, Syntax},
    flag,
};

pub const HUGO: Generator = Generator {
    detect,
    folder_defaults: cascades,
    dates: &["publishDate", "pubDate", "published", "date"],
    last_resort_dates: &["lastmod", "modified"],
    has_bundles: true,
    has_html_posts: true,
    ..SITE
};

const EXTENSIONS: [&str; 4] = ["toml", "yaml", "yml", "json"];

fn detect(root: &Folder) -> Result<Option<Settings>> {
    // Many programs have a `config.yaml`, so that name alone does not make a site.
    let is_certain = root.find(&["hugo"], &EXTENSIONS).is_some()
        || root.has("config") && root.path.join("config/_default").is_dir()
        || root.has("content") && root.find(&["config"], &EXTENSIONS).is_some();
    let config = match read_config(root) {
        Ok(config) if is_certain || config.get("contentDir")?.is_some() => config,
        Err(error) if is_certain => return Err(error),
        _ => return Ok(None),
    };

    let mut settings = Settings {
        identity: config.text("baseURL")?,
        zone: time_zone(&config)?,
        defaults: cascade(&config, "", "the site's `cascade`")?,
        ..Settings::default()
    };
    for folder in content_folders(&config, &mut settings.excluded)? {
        settings.post_folders.push(Pattern::path(&folder));
    }
    for ignored in strings(&config, "ignoreFiles")? {
        let regex = Regex::new(&ignored).context("cannot read the site's `ignoreFiles`")?;
        settings.excluded.push((Pattern::Regex(regex), "ignoreFiles".into()));
    }
    for list in ["frontmatter.publishDate", "frontmatter.date"] {
        // Entries such as `:filename` and `:default` are not fields.
        let fields = strings(&config, list)?.into_iter();
        settings.dates.extend(fields.take_while(|name| !name.starts_with(':')));
    }
    Ok(Some(settings))
}

/// Joins the file in the root with those in `config`, where `languages.de.toml` is `languages.de`.
fn read_config(root: &Folder) -> Result<FrontMatter> {
    let file = root.find(&["hugo", "config"], &EXTENSIONS);
    let mut config = file.map(|name| root.config(&name)).transpose()?.unwrap_or_default();
    for environment in
        ["config/_default", "config/production"].iter().filter(|_| root.has("config"))
    {
        let folder = Folder::list(&root.path.join(environment));
        for name in folder.names() {
            let Some((stem, extension)) = name.rsplit_once('.') else { continue };
            let keys: Vec<_> = stem.split('.').collect();
            if !EXTENSIONS.contains(&extension) {
                continue;
            }
            let fields = folder.config(name)?.0;
            let fields = match keys[..] {
                ["hugo" | "config"] => json!(fields),
                [key] if fields.len() == 1 && fields.contains_key(key) => json!(fields),
                [key @ ("languages" | "module" | "frontmatter" | "cascade")] => {
                    json!({key: fields})
                }
                ["hugo" | "config" | "languages", code] => json!({"languages": {code: fields}}),
                _ => continue,
            };
            merge(&mut config.0, fields);
        }
    }
    Ok(config)
}

fn merge(into: &mut Fields, from: Value) {
    let Value::Object(from) = from else { return };
    for (name, value) in from {
        match into.get_mut(&name) {
            Some(Value::Object(table)) => merge(table, value),
            _ => drop(into.insert(name, value)),
        }
    }
}

/// The folders that are mounted as content, or else those of the languages.
fn content_folders(
    config: &FrontMatter,
    excluded: &mut Vec<(Pattern, String)>,
) -> Result<Vec<String>> {
    let mut mounted = Vec::new();
    for mount in tables(config, "module.mounts")? {
        let is_content = mount.text("target")?.is_some_and(|target| target.starts_with("content"));
        let Some(source) = mount.text("source")?.filter(|_| is_content) else { continue };
        let negated = strings(&mount, "files")?;
        let negated = negated.iter().filter_map(|glob| Some(glob.strip_prefix("! ")?.to_owned()));
        for glob in strings(&mount, "excludeFiles")?.into_iter().chain(negated) {
            excluded.push((Pattern::glob(&source, &glob), "module.mounts".into()));
        }
        mounted.push(source);
    }

    let shared = config.text("contentDir")?.unwrap_or("content".into());
    let disabled = strings(config, "disableLanguages")?;
    let mut folders = Vec::new();
    for (code, language) in tables(config, "languages")?.into_iter().flat_map(|table| table.0) {
        let language = FrontMatter(language.as_object().cloned().unwrap_or_default());
        let own = language.text("contentDir")?;
        if disabled.contains(&code) || language.get("disabled")?.and_then(flag) == Some(true) {
            let by_name = Pattern::translations_like(&format!("_index.{code}.md"));
            let files = own.as_deref().filter(|own| *own != shared).map_or(by_name, Pattern::path);
            excluded.push((files, "disableLanguages".into()));
        }
        folders.push(own.unwrap_or(shared.clone()));
    }
    Ok([mounted, folders].into_iter().find(|folders| !folders.is_empty()).unwrap_or(vec![shared]))
}

/// What the `_index.md` files of a folder hand down.
pub fn cascades(folder: &Folder, _: &Settings) -> Result<Vec<Defaults>> {
    let mut defaults = Vec::new();
    for name in folder.section_pages() {
        let origin = folder.join(name);
        let read =
            || cascade(&block::split(&folder.text(name)?, Syntax::OPTIONAL)?.0, name, &origin);
        defaults.extend(read().context(origin.clone())?);
    }
    Ok(defaults)
}

/// `file` is the name of the section's page, if the cascade is not in the configuration.
fn cascade(front: &FrontMatter, file: &str, origin: &str) -> Result<Vec<Defaults>> {
    let mut defaults = Vec::new();
    // The first entry that sets a field wins, so it goes last.
    for mut entry in tables(front, "cascade")?.into_iter().rev() {
        let target = [tables(&entry, "target")?, tables(&entry, "_target")?];
        let target = target.into_iter().flatten().next().unwrap_or_default();
        let allows = |name, value| {
            anyhow::Ok(target.text(name)?.is_none_or(|glob| fast_glob::glob_match(glob, value)))
        };
        if !allows("kind", "page")? || !allows("environment", "production")? {
            continue;
        }
        let params = tables(&entry, "params")?.into_iter().flat_map(|params| params.0);
        entry.0.extend(params);
        ["target", "_target", "params"].into_iter().for_each(|name| entry.remove(name));
        let scope = match target.text("path")? {
            Some(path) => Pattern::Glob(target_glob(&path)),
            None => Pattern::translations_like(file),
        };
        defaults.push(Defaults { scope, fields: entry.0, adds_tags: false, origin: origin.into() });
    }
    Ok(defaults)
}

/// A target is in lower case, starts in the content folder, and has no extension.
fn target_glob(target: &str) -> String {
    let target = target.replace("{/", "{").replace(",/", ",");
    let any_case = target.trim_start_matches('/').chars().map(|letter| match letter {
        'a'..='z' if !target.contains('[') => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        _ => letter.to_string(),
    });
    format!("**/{}{{,.*}}", any_case.collect::<String>().replace("**", "*"))
}
