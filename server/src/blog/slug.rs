//! Makes a slug from a title, in the title's own script.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::rpc::field::NAME_BYTES;

/// The title's words in lower case, joined by hyphens. Empty if it has no letter or digit.
pub fn from_title(title: &str) -> String {
    let text = title.nfkc().filter(|character| !matches!(character, '\'' | '’'));
    let text = text.collect::<String>().to_lowercase();
    // Vowel signs and accents belong to their word, but the marks that style an emoji have none.
    let words = text
        .split(|character: char| !character.is_alphanumeric() && !is_combining_mark(character))
        .map(|word| word.trim_start_matches(is_combining_mark))
        .filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-");
    slug[..slug.floor_char_boundary(NAME_BYTES)].trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::from_title;

    #[test]
    fn a_slug_keeps_the_script_of_its_title() {
        for (title, slug) in [
            ("  What's new in Rust 1.0?  ", "whats-new-in-rust-1-0"),
            ("Cafe\u{301} CRÈME", "café-crème"),
            ("مرحبا بالعالم", "مرحبا-بالعالم"),
            ("東京の天気、晴れ", "東京の天気-晴れ"),
            ("हिन्दी ब्लॉग", "हिन्दी-ब्लॉग"),
            ("I ❤\u{fe0f} Rust", "i-rust"),
            ("?!", ""),
        ] {
            assert_eq!(from_title(title), slug);
        }
    }

    #[test]
    fn a_long_title_is_cut_between_characters() {
        assert_eq!(from_title(&"é".repeat(500)), "é".repeat(127));
    }
}
