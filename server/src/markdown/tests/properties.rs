use std::path::{Component, Path};

use onceward_api::v1::Post;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};
use prost_types::Timestamp;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::read;
use crate::markdown::{
    export::{file_name, render::render},
    front_matter::value,
};

/// Pieces that mean something to YAML, TOML, a file system or an import.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "---", "+++", "...", "\n", "\r\n", "\r", "\t", " ", "  ", ": ", " = ", "- ", ",", "#", "'",
    "\"", "[", "]", "{", "}", "&a ", "*a", "<<", "!!str ", "|", ">", "?", "~", "\\", "/", "..", ".",
    "%", "\u{feff}", "\u{85}", "\u{2028}", "\u{7f}", "é", "e\u{301}", "É", "日本", "null", "true",
    "no", "1.10", "007", "1e999", ".nan", "0x1F", "1_000", "2024-01-31", "T09:30", "+01", "con",
    "index", "title", "Title", "slug", "date", "draft", "published", "tags", "categories", "author",
    "summary", "featured", "status", "onceward", "source", "extra",
    "hidden", "password", "pub_date", "path",
];

fn text(pieces: std::ops::Range<usize>) -> impl Strategy<Value = String> + Clone {
    let piece = prop_oneof![4 => select(PIECES).prop_map(str::to_owned), 1 => "[^\0]".boxed()];
    vec(piece, pieces).prop_map(|pieces| pieces.concat())
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text(0..4).prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(text(0..3), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

prop_compose! {
    fn post()(
        (slug, title) in (text(1..4), text(1..5)),
        [summary, content, author_id, byline, source] in [(); 5].map(|()| text(0..5)),
        [tags, coauthor_ids] in [(); 2].map(|()| vec(text(1..3), 0..3)),
        (published, featured) in any::<(bool, bool)>(),
        extra in btree_map(text(0..3), json(), 0..3),
        time in option::of((-62_135_596_800..253_402_300_800_i64, 0..1_000_000)),
    ) -> Post {
        Post {
            slug, title, summary, content, author_id, byline, source, tags, published, featured,
            coauthor_ids,
            extra: (!extra.is_empty()).then(|| value::to_struct(extra.into_iter().collect())),
            publish_time: time.map(|(seconds, micros)| Timestamp { seconds, nanos: micros * 1000 }),
            ..Post::default()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_front_matter_gives_a_post_or_a_cause_and_never_a_panic(
        name in text(1..4),
        (fence, separator) in select(&[("---", ": "), ("+++", " = ")]),
        lines in vec((select(PIECES), text(0..4)), 0..3),
    ) {
        let lines: String =
            lines.iter().map(|(key, value)| format!("{key}{separator}{value}\n")).collect();
        match read(&format!("{name}x.md"), &format!("{fence}\n{lines}{fence}\nEnd")) {
            Ok(post) => prop_assert!(post.content.ends_with("End") && !post.title.is_empty()),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }

    #[test]
    fn an_exported_post_reads_back_the_same(post in post()) {
        let text = render(&post).unwrap();
        prop_assert_eq!(read(&file_name::for_slug(&post.slug), &text).unwrap(), post);
    }

    #[test]
    fn a_slug_gets_a_safe_file_name_of_its_own(slug in text(1..6), times in 1..60_usize) {
        let slug = slug.repeat(times);
        let name = file_name::for_slug(&slug);
        let parts: Vec<_> = Path::new(&name).components().collect();
        prop_assert_eq!(parts, [Component::Normal(name.as_ref())]);
        prop_assert!(name.len() <= 255 && !name.starts_with(['.', '_', '-']));
        let is_forbidden = |letter: char| letter.is_control() || "\\/:*?\"<>|".contains(letter);
        prop_assert!(!name.contains(is_forbidden));

        let folded = |name: &str| name.to_uppercase().nfd().collect::<String>();
        let stem = name.trim_end_matches(".md").to_owned();
        for twin in [slug.to_uppercase(), slug.nfd().collect(), format!("{slug}."), stem] {
            prop_assert!(twin == slug || folded(&file_name::for_slug(&twin)) != folded(&name));
        }
    }
}

#[test]
fn names_that_a_system_or_an_import_reserves_are_avoided() {
    assert_eq!(file_name::for_slug("2015-05-15-tea-1.0"), "2015-05-15-tea-1.0.md");
    for slug in ["con", "nul.txt", "com1", "index", "index.fr", "_index"] {
        let name = file_name::for_slug(slug);
        assert!(name.split('.').next().unwrap().contains('~'), "{name}");
    }
}
