//! The passage of a post that shows best why it was found.

use std::{
    collections::{BTreeSet, VecDeque},
    iter,
};

use onceward_api::v1::Post;

use super::{
    plain_text,
    query::Query,
    terms::{Terms, Word},
};

/// A snippet has this many bytes before its first match, and this many from there on.
const BEFORE: usize = 60;
const AFTER: usize = 180;
/// How far a cut moves to fall between two words.
const LONGEST_WORD: usize = 30;

/// From the content, unless the summary matches better. With no match, the summary's beginning.
pub fn of(post: &Post, query: &Query, terms: &mut Terms) -> String {
    let passages = [&post.summary, &post.content].into_iter().filter_map(|markdown| {
        let text = Vec::from_iter(plain_text::of(markdown).split_whitespace()).join(" ");
        let (score, start) = best_match(&text, query, terms);
        (!text.is_empty()).then(|| (score, around(&text, start)))
    });
    let best = passages.reduce(
        |summary, content| {
            if content.0 >= summary.0.max(1) { content } else { summary }
        },
    );
    best.map(|(_, passage)| passage).unwrap_or_default()
}

/// Where the most terms stand as they were typed, or else close together, and how many they are.
fn best_match(text: &str, query: &Query, terms: &mut Terms) -> (usize, usize) {
    let wanted = BTreeSet::from_iter(query.terms().into_iter().map(String::as_str));
    let is_wanted = |word: &Word| wanted.contains(&*word.term);
    let (mut words, mut read_ahead) = (terms.words(text).peekable(), VecDeque::new());
    let mut best = (0, 0);
    while let Some(first) = read_ahead.pop_front().or_else(|| words.next()) {
        if !is_wanted(&first) {
            continue;
        }
        let is_near = |word: &Word| word.range.start < first.range.start + AFTER;
        read_ahead.extend(iter::from_fn(|| words.next_if(is_near)));
        let near = iter::once(&first).chain(&read_ahead);
        let typed = query.typed().iter().skip_while(|term| **term != *first.term);
        let in_order = near.clone().zip(typed).take_while(|(word, term)| *word.term == ***term);
        let distinct = BTreeSet::from_iter(near.filter(|it| is_wanted(it)).map(|it| &it.term));
        let score = in_order.count() + distinct.len();
        if score > best.0 {
            best = (score, first.range.start);
        }
        if score == query.typed().len() + wanted.len() {
            break;
        }
    }
    best
}

fn around(text: &str, at: usize) -> String {
    let mut start = text.floor_char_boundary(at.saturating_sub(BEFORE));
    let mut end = text.floor_char_boundary(start + BEFORE + AFTER);
    if start > 0 {
        start += text[start..at].find(' ').filter(|&cut| cut < LONGEST_WORD).map_or(0, |it| it + 1);
    }
    if end < text.len() {
        let space = text[at..end].rfind(' ').map(|offset| at + offset);
        end = space.filter(|space| end - space < LONGEST_WORD).unwrap_or(end);
    }
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    [ellipsis(start > 0), &text[start..end], ellipsis(end < text.len())].concat()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, sample::select, test_runner::TestRunner};

    use super::*;

    const PIECES: &[&str] = &[
        " ",
        "\n",
        "\n\n",
        "\t",
        "    ",
        "- ",
        "> ",
        "1. ",
        "# ",
        "*",
        "~~",
        "`",
        "```",
        "|",
        "|-|",
        "[",
        "]",
        "[^a]",
        ": ",
        "(",
        "![",
        "<",
        ">",
        "<div>",
        "<!--",
        "-->",
        "&amp;",
        "\\",
        "'s",
        "c++",
        "é",
        "e\u{301}",
        "İ",
        "東京の天気は晴れです",
        "ﷺ",
        "🙂",
        "Donaudampfschifffahrt",
    ];

    #[test]
    fn any_markdown_gives_a_short_snippet_that_has_the_word_if_the_text_does() {
        let query = Query::parse("needle").unwrap();
        let markdown = || vec(select(PIECES), 0..80);
        let check = |(before, after): (Vec<&str>, Vec<&str>)| {
            let content = format!("{} needle {}", before.concat(), after.concat());
            let is_shown = plain_text::of(&content).contains("needle");
            let snippet = of(&Post { content, ..Post::default() }, &query, &mut Terms::default());
            assert!(snippet.len() <= BEFORE + AFTER + "……".len(), "{snippet}");
            assert_eq!(snippet.contains("needle"), is_shown, "{snippet}");
            Ok(())
        };
        TestRunner::deterministic().run(&(markdown(), markdown()), check).unwrap();
    }
}
