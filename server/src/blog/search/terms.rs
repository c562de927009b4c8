//! Splits text into words, and reduces each to the term that stands for all its spellings.
//!
//! Terms are stored. After a change here, a migration must set `post_indexer.backfill_after` to the
//! nil UUID, so that every post is indexed again.

use std::{collections::HashMap, iter, ops::Range, rc::Rc};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Longer words are told apart by their beginnings only.
const MAX_TERM_BYTES: usize = 128;

pub struct Word {
    /// Where it stands in the text.
    pub range: Range<usize>,
    pub term: Rc<str>,
    /// In a script without spaces each character is a word, and a real word is a phrase of them.
    /// This is the term joined to the one just before, which far fewer posts have than either.
    pub pair: Option<String>,
}

/// Remembers the term of each spelling, since most words of a text are repeats.
#[derive(Default)]
pub struct Terms(HashMap<String, Rc<str>>);

impl Terms {
    pub fn words(&mut self, text: &str) -> impl Iterator<Item = Word> {
        let mut last_unspaced: Option<(usize, Rc<str>)> = None;
        let words = split(text).map(move |range| {
            let spelling = &text[range.clone()];
            let term = self.0.get(spelling).cloned().unwrap_or_else(|| {
                self.0.entry(spelling.to_owned()).or_insert(term(spelling).into()).clone()
            });
            let mut pair = None;
            if spelling.starts_with(is_unspaced) {
                let last = last_unspaced.replace((range.end, term.clone()));
                let adjacent = last.filter(|(end, _)| *end == range.start);
                pair = adjacent.map(|(_, last)| format!("{last}{term}"));
            }
            Word { range, term, pair }
        });
        words.filter(|word| !word.term.is_empty())
    }
}

fn split(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    iter::from_fn(move || {
        let start = end + text[end..].find(char::is_alphanumeric)?;
        let first = text[start..].chars().next()?;
        let takes_letters = !is_unspaced(first);
        let goes_on = |next: char| {
            is_mark(next) || takes_letters && next.is_alphanumeric() && !is_unspaced(next)
        };
        let rest = &text[start + first.len_utf8()..];
        let after = rest.trim_start_matches(goes_on);
        let is_one_letter = first.is_ascii_alphabetic() && after.len() == rest.len();
        // The signs of `c++` and `f#` are part of the name, but not those of `count++`.
        let signs = ["++", "#"].into_iter().find(|signs| is_one_letter && after.starts_with(signs));
        let word = start..text.len() - after.len() + signs.map_or(0, str::len);
        let after_possessive = (text[word.end..].strip_prefix(['\'', '’']))
            .and_then(|rest| rest.strip_prefix(['s', 'S']))
            .filter(|rest| !rest.starts_with(char::is_alphanumeric));
        end = after_possessive.map_or(word.end, |rest| text.len() - rest.len());
        Some(word)
    })
}

/// In lower case, without accents and, if it may be English, without its ending.
fn term(word: &str) -> String {
    let mut term = String::new();
    for character in word.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_accent(c)).nfc() {
        match character {
            'ß' => term.push_str("ss"),
            'æ' => term.push_str("ae"),
            'œ' => term.push_str("oe"),
            'ø' => term.push('o'),
            'ł' => term.push('l'),
            'đ' | 'ð' => term.push('d'),
            'ı' => term.push('i'),
            'ς' => term.push('σ'),
            '+' | '#' => term.push(character),
            _ if character.is_alphanumeric() || is_mark(character) => term.push(character),
            _ => {}
        }
    }
    term.truncate(term.floor_char_boundary(MAX_TERM_BYTES));
    match term.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => Stemmer::create(Algorithm::English).stem(&term).into_owned(),
        false => term,
    }
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese; and Korean, whose words take particles.
fn is_unspaced(character: char) -> bool {
    matches!(u32::from(character),
        0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1100..=0x115F | 0x1780..=0x17FF | 0x3005..=0x9FFF
        | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9D | 0x20000..=0x3FFFF)
}

/// Whether it belongs to the character before, as the rest of a Korean syllable and the voicing
/// marks of half-width kana do too.
fn is_mark(character: char) -> bool {
    !character.is_ascii()
        && (is_combining_mark(character)
            || matches!(u32::from(character), 0x1160..=0x11FF | 0xFF9E..=0xFF9F))
}

/// The marks that people leave out: accents, Hebrew and Arabic vowels, and variation selectors.
fn is_accent(character: char) -> bool {
    matches!(u32::from(character),
        0x0300..=0x036F | 0x0591..=0x05C7 | 0x064B..=0x065F | 0xFE00..=0xFE0F | 0xE0100..=0xE01EF)
}

#[cfg(test)]
mod tests {
    use super::Terms;

    #[test]
    fn the_terms_of_a_text_never_change() {
        for (text, expected) in [
            ("Borrowing, borrows; BORROWED!", "borrow borrow borrow"),
            ("Zürich Zu\u{308}rich Straße Łódź ＲＵＳＴ", "zurich zurich strass lodz rust"),
            ("C++17, c#, C and count++", "c++ 17 c# c and count"),
            ("Rust’s from_str 1.75 l'été", "rust from str 1 75 l ete"),
            ("Rustで東京へ ｶﾞ か\u{3099}", "rust で 東 京 へ ガ が"),
            ("서울에서 \u{1109}\u{1165}", "서 울 에 서 서"),
            ("हिन्दी ΟΔΟΣ οδός", "हिन्दी οδοσ οδοσ"),
            ("\u{345} -- 🙂 %_\\", ""),
        ] {
            let terms = Vec::from_iter(Terms::default().words(text).map(|word| word.term));
            assert_eq!(terms.join(" "), expected);
        }
    }
}
