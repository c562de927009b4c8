//! Astro: the entries of content collections, and the Markdown files in `src/pages`.

use anyhow::Result;

use super::{Folder, Generator, PLAIN, Pattern, SITE, Settings, script};

/// Each site names its own date field, so all the usual names count.
pub const ASTRO: Generator = Generator { detect, dates: PLAIN.dates, ..SITE };

const SCRIPTS: [&str; 5] = ["mjs", "ts", "js", "mts", "cjs"];

fn detect(root: &Folder) -> Result<Option<Settings>> {
    let config = match root.find(&["astro.config"], &SCRIPTS) {
        Some(file) => root.text(&file)?,
        None if root.has("src") && root.depends_on("astro") => String::new(),
        None => return Ok(None),
    };
    let source = script::strings(&config, r"\bsrcDir:").pop().unwrap_or("src".into());
    let address = script::strings(&config, r"\bsite:").into_iter().next();
    let mut settings = Settings {
        identity: address.or(root.package()?.text("name")?),
        post_folders: vec![Pattern::path(&source)],
        not_posts: vec![Pattern::glob(&source, "{assets,components,layouts}")],
        ..Settings::default()
    };

    let mut collections = String::new();
    for stem in ["content.config", "content/config"] {
        for extension in SCRIPTS {
            collections += &root.text(&format!("{source}/{stem}.{extension}"))?;
        }
    }
    // A loader such as `glob({ base: "./posts", pattern: "*.md" })` chooses a collection's files.
    let (mut bases, mut loaded) = (Vec::new(), Vec::new());
    for loader in script::matches(&collections, r"\bglob\(\s*\{([^)]*)\)") {
        let Some(base) = script::strings(&loader, r"\bbase:").pop() else { continue };
        let globs = script::strings(&loader, "").into_iter().filter(|glob| *glob != base);
        let (negated, globs): (Vec<_>, Vec<_>) = globs.partition(|glob| glob.starts_with('!'));
        let negated: Vec<_> = negated.iter().map(|glob| Pattern::glob(&base, &glob[1..])).collect();
        let files =
            |glob: &String| Pattern::Except(Pattern::glob(&base, glob).into(), negated.clone());
        loaded.extend(globs.iter().map(files));
        match Pattern::path(&base) {
            base if globs.is_empty() => loaded.push(base),
            base if base.covers(&source) => {}
            base => bases.push(base),
        }
    }
    let left_out = |base: Pattern| (Pattern::Except(base.into(), loaded.clone()), "pattern".into());
    settings.excluded.extend(bases.into_iter().map(left_out));
    settings.post_folders.extend(loaded);
    Ok(Some(settings))
}
