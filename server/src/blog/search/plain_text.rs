//! The text of Markdown as a reader sees it: no markup, addresses, comments or scripts.

use std::panic::catch_unwind;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_FOOTNOTES).union(Options::ENABLE_STRIKETHROUGH);

/// How each kind of HTML markup starts and ends. Nothing in between is shown.
const MARKUP: [(&str, &str); 4] =
    [("<!--", "-->"), ("<script", "</script>"), ("<style", "</style>"), ("<", ">")];

/// Several releases of the parser have panicked on odd input, and one such post would stop the
/// indexing of all. It is then read as HTML.
pub fn of(markdown: &str) -> String {
    let parsed = catch_unwind(|| {
        let mut text = String::with_capacity(markdown.len());
        push_markdown(&mut text, markdown, true);
        text
    });
    parsed.unwrap_or_else(|_| without_markup(markdown))
}

fn push_markdown(text: &mut String, markdown: &str, reads_html: bool) {
    let mut html = String::new();
    for event in Parser::new_ext(markdown, OPTIONS) {
        match event {
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::Html(line) if reads_html => html.push_str(&line),
            Event::Html(line) => text.push_str(&line),
            // Reading the rest as Markdown decodes its entities.
            Event::End(TagEnd::HtmlBlock) if reads_html => {
                push_markdown(text, &without_markup(&std::mem::take(&mut html)), false);
            }
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. })
            | Event::End(
                TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link,
            ) => {}
            _ => text.push(' '),
        }
    }
}

fn without_markup(html: &str) -> String {
    let lower_case = html.to_ascii_lowercase();
    let (mut parts, mut from) = (Vec::new(), 0);
    while let Some(start) = lower_case[from..].find('<').map(|offset| from + offset) {
        let rest = &lower_case[start..];
        let closer = MARKUP.iter().find(|(opener, _)| rest.starts_with(opener));
        let length = closer.and_then(|(_, closer)| Some(rest.find(closer)? + closer.len()));
        let Some(length) = length else { break };
        parts.push(&html[from..start]);
        from = start + length;
    }
    parts.push(&html[from..]);
    Vec::from_iter(parts.into_iter().flat_map(str::split_whitespace)).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_a_reader_sees_is_left() {
        for (markdown, expected) in [
            (
                "# Tea\n\nA **hot** [cup](https://x.example) of `Vec<T>`.",
                "Tea A hot cup of Vec<T>.",
            ),
            ("- one\n- two\n\n| a | b |\n|-|-|\n| c | d |", "one two a b c d"),
            ("<p class=\"x\">Z&uuml;rich</p>\n<SCRIPT>a > b</SCRIPT><p>Bern</p>", "Zürich Bern"),
            ("Shown <!-- not --> too\n\n<!-- nor\n\n> this -->\n\nEnd", "Shown too End"),
            ("<div>1 < 2 and so on", "1 < 2 and so on"),
        ] {
            assert_eq!(Vec::from_iter(super::of(markdown).split_whitespace()).join(" "), expected);
        }
    }
}
