//! Eleventy's JavaScript front matter, as far as it is literals. Nothing is run.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex_lite::Regex;

use super::{Fields, yaml};

/// Reads one object, or declarations such as `const title = "Tea";`. Their literals are YAML too.
pub fn parse(script: &str) -> Result<Fields> {
    literals(script).context(
        "its front matter is JavaScript that computes its fields, which an import does not run: \
         write them as YAML",
    )
}

fn literals(script: &str) -> Option<Fields> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:const|let|var) +(\w+) *=").expect("the pattern is valid")
    });
    let code: String =
        script.split_inclusive('\n').filter(|line| !line.trim().starts_with("//")).collect();
    if code.trim().starts_with('{') {
        return yaml::parse(&code, true, false).ok();
    }
    let mut values = DECLARATION.split(&code);
    values.next()?.trim().is_empty().then_some(())?;
    let mut fields = Fields::new();
    for (declaration, value) in DECLARATION.captures_iter(&code).zip(values) {
        let value = value.trim().trim_end_matches(';');
        let is_literal = value.starts_with(['"', '\'', '[', '{'])
            || value.parse::<f64>().is_ok()
            || value.parse::<bool>().is_ok();
        let line = format!("{{{}: {value}}}", &declaration[1]);
        fields.extend(yaml::parse(&line, true, false).ok().filter(|_| is_literal)?);
    }
    Some(fields)
}
