//! Eleventy: every page in the input folder, with data files for inherited fields.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Defaults, Folder, Generator, Pattern, SITE, Settings, script};
use crate::markdown::front_matter::Fields;

pub const ELEVENTY: Generator = Generator { detect, folder_defaults: data_files, ..SITE };

const SCRIPTS: [&str; 4] = ["js", "mjs", "cjs", "ts"];

fn detect(root: &Folder) -> Result<Option<Settings>> {
    let config = match root.find(&[".eleventy", "eleventy.config"], &SCRIPTS) {
        Some(file) => root.text(&file)?,
        None if root.depends_on("@11ty/eleventy") => String::new(),
        None => return Ok(None),
    };
    let folder = |name: &str, default: &str| {
        let setting = format!(r"(?:\bdir:\s*\{{[^}}]*?\b{name}:|(?i:set{name}Directory)\()");
        script::strings(&config, &setting).pop().unwrap_or(default.into())
    };
    let flag =
        script::matches(&root.text("package.json")?, r"eleventy[^&|\n]* --input[= ]([\w./-]+)");
    let input = folder("input", flag.first().map_or("", String::as_str));

    let mut not_posts = vec![Pattern::path(&folder("output", "_site"))];
    for (name, default) in [("includes", "_includes"), ("layouts", "_includes"), ("data", "_data")]
    {
        let path = folder(name, default);
        if !matches!(&*path, "" | ".") {
            not_posts.push(Pattern::path(&format!("{input}/{path}")));
        }
    }
    let ignored = script::strings(&config, r"\.ignores\.add\(").into_iter();
    let mut excluded: Vec<_> =
        ignored.map(|glob| (Pattern::glob("", &glob), "ignores".into())).collect();
    for (folder, name) in [("", ".gitignore"), ("", ".eleventyignore"), (&input, ".eleventyignore")]
    {
        let text = root.text(&format!("./{folder}/{name}"))?;
        let globs = text.lines().map(str::trim);
        let globs = globs.filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
        excluded.extend(globs.map(|glob| (Pattern::glob(folder, glob), name.into())));
    }
    Ok(Some(Settings {
        identity: root.package()?.text("name")?,
        post_folders: vec![Pattern::path(&input)],
        not_posts,
        excluded,
        ..Settings::default()
    }))
}

/// `posts/posts.json` is data for all of `posts`, and `tea.json` for the `tea.md` beside it.
fn data_files(folder: &Folder, _: &Settings) -> Result<Vec<Defaults>> {
    let own_name = folder.path.file_name().unwrap_or_default();
    let mut defaults = Vec::new();
    for name in folder.names() {
        let Some((stem, extension)) = name.rsplit_once('.') else { continue };
        let page = stem.strip_suffix(".11tydata");
        let is_script = page.is_some() && SCRIPTS.contains(&extension);
        if !is_script && extension != "json" {
            continue;
        }
        let stem = page.unwrap_or(stem);
        let (at, scope) = match folder.find(&[stem], &["md", "mdx"]) {
            _ if stem == own_name => (0, Pattern::path("")),
            Some(page) => (defaults.len(), Pattern::path(&folder.join(&page))),
            None => continue,
        };
        let origin = folder.join(name);
        let fields = match is_script {
            true => script_fields(&folder.text(name)?),
            false => folder.config(name).context(origin.clone())?.0,
        };
        defaults.insert(at, Defaults { scope, fields, adds_tags: true, origin });
    }
    Ok(defaults)
}

/// The tags that a script spells out, and the flags with which it holds pages back.
fn script_fields(script: &str) -> Fields {
    let mut fields = Fields::new();
    let hiding = r#"\b(draft|hidden|unlisted|private|eleventyExcludeFromCollections)["']?:\s*true"#;
    fields
        .extend(script::matches(script, hiding).into_iter().map(|name| (name, Value::Bool(true))));
    let showing = r#"\b(permalink|published)["']?:\s*false"#;
    fields.extend(
        script::matches(script, showing).into_iter().map(|name| (name, Value::Bool(false))),
    );
    if let Some(list) =
        script::matches(script, r#"\btags["']?:\s*(\[[^\]]*\]|["'][^\n,]*)"#).first()
    {
        fields.insert("tags".into(), json!(script::strings(list, "")));
    }
    fields
}
