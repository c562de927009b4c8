//! Reads what a person typed, and writes it as `tsquery` and `LIKE` arguments. Any text is valid.

use std::collections::BTreeSet;

use super::{labels, terms::Terms};
use crate::blog::filter::By;

const QUOTES: [char; 8] = ['"', '“', '”', '„', '«', '»', '「', '」'];
const SEPARATORS: [char; 6] = [',', ';', '，', '、', '。', '；'];

/// Words of a question that its answer need not have. In quotes, or alone, they count.
const FILLERS: [&str; 17] = [
    "a", "an", "and", "are", "do", "does", "for", "how", "i", "in", "is", "of", "on", "or", "the",
    "to", "what",
];

/// Terms that must stand together. Most phrases are one word, but `1.75` and `東京` are two.
struct Phrase {
    terms: Vec<String>,
    pairs: Vec<String>,
}

#[derive(Default)]
pub struct Query {
    wanted: Vec<Phrase>,
    excluded: Vec<Phrase>,
    /// The wanted terms in order, with the fillers between them.
    typed: Vec<String>,
}

/// The arguments of the test of whether a post matches.
pub struct Test {
    /// A `tsquery` that needs no positions, so the index alone answers it. Every match passes it.
    pub words: String,
    /// A `tsquery` for the rest, if the query has a phrase of several terms.
    pub phrases: Option<String>,
    /// The whole query as patterns, for posts that have `all_terms`.
    pub like_all: Vec<String>,
    pub like_none: Vec<String>,
}

impl Query {
    /// `None` if the text asks for no word.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut query, mut typed, mut terms) = (Self::default(), Vec::new(), Terms::default());
        let mut rest = text;
        while !rest.is_empty() {
            let is_word_or_quote = |c: char| c.is_alphanumeric() || QUOTES.contains(&c);
            let after_minus =
                rest.strip_prefix('-').filter(|rest| rest.starts_with(is_word_or_quote));
            let (item, is_quoted, after) = next_item(after_minus.unwrap_or(rest));
            rest = after.trim_start_matches(is_separator);

            let (terms, pairs): (Vec<_>, Vec<_>) =
                terms.words(item).map(|word| (word.term.to_string(), word.pair)).unzip();
            let phrase = Phrase { terms, pairs: pairs.into_iter().flatten().collect() };
            if phrase.terms.is_empty() {
                continue;
            }
            if after_minus.is_some() {
                query.excluded.push(phrase);
                continue;
            }
            let is_filler = !is_quoted && FILLERS.iter().any(|it| it.eq_ignore_ascii_case(item));
            typed.push((phrase, is_filler));
        }
        let is_telling = |(_, is_filler): &(Phrase, bool)| !is_filler;
        let ends = typed.iter().position(is_telling).zip(typed.iter().rposition(is_telling));
        let span = ends.map_or(&typed[..], |(first, last)| &typed[first..=last]);
        query.typed = span.iter().flat_map(|(phrase, _)| phrase.terms.clone()).collect();
        typed.retain(|item| ends.is_none() || is_telling(item));
        query.wanted = typed.into_iter().map(|(phrase, _)| phrase).collect();
        (!query.wanted.is_empty()).then_some(query)
    }

    /// The terms that every match has.
    pub fn terms(&self) -> BTreeSet<&String> {
        self.wanted.iter().flat_map(|phrase| &phrase.terms).collect()
    }

    pub fn typed(&self) -> &[String] {
        &self.typed
    }

    pub fn test(&self, by: &By) -> Test {
        let is_word = |phrase: &&Phrase| phrase.terms.len() == 1;
        let pairs = self.wanted.iter().flat_map(|phrase| &phrase.pairs);
        let words = (self.terms().into_iter().chain(pairs).map(|term| quote(term)))
            .chain(self.excluded.iter().filter(is_word).map(Phrase::negated));
        let filter = match by {
            By::Nothing => String::new(),
            By::Author(id) => format!(" & {}", quote(&labels::author(id))),
            By::Tag(tag) => format!(" & {}", quote(&labels::tag(tag))),
            By::Featured(true) => format!(" & {}", quote(labels::FEATURED)),
            By::Featured(false) => format!(" & !{}", quote(labels::FEATURED)),
        };
        let phrases = (self.wanted.iter().filter(|it| !is_word(it)).map(|it| in_order(&it.terms)))
            .chain(self.excluded.iter().filter(|it| !is_word(it)).map(Phrase::negated));
        Test {
            words: format!("({} | {}){filter}", join(words, " & "), quote(labels::TRUNCATED)),
            phrases: Some(join(phrases, " & ")).filter(|phrases| !phrases.is_empty()),
            like_all: self.wanted.iter().map(Phrase::pattern).collect(),
            like_none: self.excluded.iter().map(Phrase::pattern).collect(),
        }
    }

    /// The `tsquery`s that rank a match: every term in the title, the terms as they were typed,
    /// and any term.
    pub fn ranking(&self) -> [String; 3] {
        let terms = || self.terms().into_iter().map(|term| quote(term));
        [join(terms().map(|term| term + ":A"), " & "), in_order(&self.typed), join(terms(), " | ")]
    }
}

impl Phrase {
    fn negated(&self) -> String {
        format!("!({})", in_order(&self.terms))
    }

    /// No term has a character that is special to `LIKE`.
    fn pattern(&self) -> String {
        format!("% {} %", self.terms.join(" "))
    }
}

/// A word or a quoted phrase, whether it was quoted, and the rest. A stray quote is ignored.
fn next_item(text: &str) -> (&str, bool, &str) {
    let opened = text.strip_prefix(QUOTES);
    if let Some((phrase, rest)) = opened.and_then(|text| text.split_once(QUOTES)) {
        return (phrase, true, rest);
    }
    let text = opened.unwrap_or(text);
    let end = text.find(|c| is_separator(c) || QUOTES.contains(&c)).unwrap_or(text.len());
    (&text[..end], false, &text[end..])
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || SEPARATORS.contains(&character)
}

fn in_order(terms: &[String]) -> String {
    join(terms.iter().map(|term| quote(term)), " <-> ")
}

fn join(operands: impl Iterator<Item = String>, operator: &str) -> String {
    Vec::from_iter(operands).join(operator)
}

fn quote(lexeme: &str) -> String {
    format!("'{}'", lexeme.replace('\\', "\\\\").replace('\'', "''"))
}
