//! Finds settings in a JavaScript configuration, without running it.

use regex_lite::Regex;

/// The first group of each match of `pattern` in a script, outside its comment lines. Scripts are
/// never run, so only what they spell out is found.
pub fn matches(script: &str, pattern: &str) -> Vec<String> {
    let is_code = |line: &&str| !["//", "/*", "* "].iter().any(|mark| line.starts_with(mark));
    let code = script.lines().map(str::trim_start).filter(is_code).collect::<Vec<_>>().join("\n");
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    pattern.captures_iter(&code).map(|found| found[1].to_owned()).collect()
}

/// The strings in a script that directly follow `prefix`, which is a regular expression.
pub fn strings(script: &str, prefix: &str) -> Vec<String> {
    matches(script, &format!(r#"{prefix}\s*["'`]([^"'`$\n]*)["'`]"#))
}
