use serde_json::json;

use super::{extra, parse, read, refusal, time, toml, yaml};
use crate::markdown::{
    document::{images, record},
    front_matter::block::{self, Syntax},
};

#[test]
fn a_jekyll_post_is_read_whole() {
    let text = "---\nlayout: post\ntitle: \"Tea: 1.0\"\nauthor: The Tea Team\n\
                description: >\n  It is\n  ready.\n---\n\nPour.\n\n---\n\nDrink.\n";
    let post = read("_posts/2015-05-15-Tea-1.0.md", text).unwrap();
    assert_eq!(post.slug, "2015-05-15-tea-1.0");
    assert_eq!((&*post.title, &*post.summary), ("Tea: 1.0", "It is ready."));
    assert_eq!((&*post.byline, &*post.author_id), ("The Tea Team", "the-tea-team"));
    assert_eq!(post.content, "\nPour.\n\n---\n\nDrink.\n");
    assert_eq!(time(&post), "2015-05-15 00:00:00");
    assert_eq!(extra(&post), json!({"layout": "post"}));
    assert!(post.published);
}

#[test]
fn a_zola_post_is_read_whole() {
    let post = toml(
        "title = 'Tea'\ndate = 2020-02-03T04:05:06+01:00\nupdated = 2021-01-01\n\
         [taxonomies]\ntags = ['green tea']\ncategories = ['drinks']\n[extra]\nauthor = 'Editors'",
    );
    assert_eq!(time(&post), "2020-02-03 03:05:06");
    assert_eq!(post.tags, ["green tea", "drinks"]);
    assert_eq!(post.byline, "Editors");
    assert_eq!(extra(&post)["updated"], "2021-01-01");
    assert_eq!(extra(&post)["taxonomies"]["categories"], json!(["drinks"]));
}

#[test]
fn how_a_file_was_saved_does_not_change_its_post() {
    let plain = "---\ntitle: Tea\ndescription: |\n  One\n  Two\n---\nPour.\nDrink.\n";
    for saved in [
        format!("\u{feff}{plain}"),
        format!("\n \n{plain}"),
        format!("\u{feff}\n{plain}").replace('\n', "\r\n"),
        plain.replace("---\n", "--- \t\n"),
        plain.replace("Two\n---", "Two\n..."),
        plain.replace("title", "Title"),
    ] {
        assert_eq!(read("a.md", &saved).unwrap(), read("a.md", plain).unwrap(), "{saved:?}");
    }
}

#[test]
fn a_slug_depends_on_its_own_file_alone() {
    let named = |path| read(path, "---\nslug: ''\n---\n").unwrap();
    for (path, slug, title) in [
        ("a/2020-01-02-10-good-teas.markdown", "2020-01-02-10-good-teas", "10 Good Teas"),
        ("a/2020-01-02_tea/index.md", "2020-01-02_tea", "Tea"),
        ("tea/index.fr.md", "tea.fr", "Tea.fr"),
        ("Cafe\u{301} Noir.md", "café-noir", "Café Noir"),
        ("indexing.md", "indexing", "Indexing"),
        ("2020-01-02.md", "2020-01-02", "2020-01-02"),
    ] {
        let post = named(path);
        assert_eq!((&*post.slug, &*post.title), (slug, title));
    }
    assert_eq!(time(&named("2020-01-02T03:04:05-01:00-tea.md")), "2020-01-02 04:04:05");
    assert_eq!(yaml("slug: Tea/Green").slug, "Tea/Green");
}

#[test]
fn authors_are_kept_as_written() {
    for (front, byline, id) in [
        ("author: Editors, Sales and Legal", "Editors, Sales and Legal", "editors-sales-and-legal"),
        ("authors: [Editors, Sales]", "Editors, Sales", "editors"),
        ("author: ['Tea, Inc.', Sales]", "Tea, Inc.; Sales", "tea-inc"),
        ("author: {name: Editors, desk: 4}", "Editors", "editors"),
        ("author:", "", ""),
    ] {
        let post = yaml(front);
        assert_eq!((&*post.byline, &*post.author_id), (byline, id));
    }
    assert_eq!(extra(&yaml("author: {name: Editors, desk: 4}"))["author"]["desk"], 4);
}

#[test]
fn each_of_several_authors_gets_an_id() {
    for (front, ids) in [
        ("authors: [Editors, Sales, Editors]", "editors sales"),
        ("author: Ada and Grace", "ada grace"),
        ("author: Tea Team, Toast Team, and Jam Team", "tea-team toast-team jam-team"),
        ("author: Tea Team & QA", "tea-team qa"),
        ("author: Tea Team, on behalf of The Shop", "tea-team the-shop"),
        ("author: Acme Tea, Inc.", "acme-tea-inc"),
        ("authors: [Research and Development]", "research-and-development"),
    ] {
        let post = yaml(front);
        assert_eq!([vec![post.author_id], post.coauthor_ids].concat().join(" "), ids);
    }
}

#[test]
fn tags_and_categories_come_as_a_list_or_a_string() {
    assert_eq!(yaml("tags: [green tea, 'a, b']").tags, ["green tea", "a, b"]);
    assert_eq!(yaml("tags: green tea, milk,").tags, ["green tea", "milk"]);
    assert_eq!(yaml("tags: tea milk\ncategories: milk drinks").tags, ["tea", "milk", "drinks"]);
    assert_eq!(yaml("categories: [[Drinks, Tea], Food]").tags, ["Drinks", "Tea", "Food"]);
    assert_eq!(yaml("category: hot drinks\ntags:").tags, ["hot drinks"]);
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    let post = yaml(
        "title: 1.10\nslug: 007\ntags: [1.20, no, True, 0x1F]\n\
         lang: no\nweight: 2.5\nid: 1234567890123456789",
    );
    assert_eq!((&*post.title, &*post.slug), ("1.10", "007"));
    assert_eq!(post.tags, ["1.20", "no", "True", "0x1F"]);
    assert_eq!(extra(&post), json!({"lang": "no", "weight": 2.5, "id": "1234567890123456789"}));
}

#[test]
fn featured_is_a_flag_only_if_it_reads_as_one() {
    assert!(yaml("featured: true").featured);
    assert_eq!(extra(&yaml("featured: cup.jpg")), json!({"featured": "cup.jpg"}));
}

#[test]
fn a_refusal_names_its_cause_and_its_line_in_the_file() {
    for (text, cause) in [
        ("Note: hot\ndraft: true\n---\n", "no front matter"),
        ("", "no front matter"),
        ("+++\ntitle = 'Tea'\n---\n", "never ends"),
        ("---\n---\ndraft: true\n---\n", "remove the second ---"),
        ("---\ntitle:\u{a0}Tea: hot\n---\n", "no-break"),
        ("---\nJust a rule.\n---\n", "name: value"),
        ("\n---\nslug: a\ntitle: Tea: hot\n---\n", "line 4"),
        ("\n+++\nslug = 'a'\ntitle = Tea\n+++\n", "line 4"),
        ("---js\nconst draft = isLive();\n---\n", "does not run"),
        ("---js\n{draft:true}\n---\n", "space after its colon"),
        ("---\ntitle: [WIP]\n---\n", "put it in quotes"),
    ] {
        assert!(refusal(text).contains(cause), "{text:?} gave {}", refusal(text));
    }
}

#[test]
fn every_kind_of_front_matter_gives_the_same_post() {
    let post = yaml("title: Tea\ndate: 2020-03-04\ntags: [a b]");
    let json = r#""title": "Tea", "date": "2020-03-04", "tags": ["a b"]"#;
    for front in [
        format!("{{\n{json}\n}}"),
        format!("---json\n{{{json}}}\n---"),
        format!(";;;\n{json}\n;;;"),
        "-----\ntitle: Tea\ndate: 2020-03-04\ntags: [a b]\n-----".into(),
        "title: Tea\ndate: 2020-03-04\ntags: [a b]\n---".into(),
        "---js\n{ title: 'Tea', date: '2020-03-04', tags: ['a b'] }\n---".into(),
        "---js\nconst title = 'Tea';\n// Soon\nlet date = '2020-03-04'\nlet tags = [\n\t'a b',\n];\n---".into(),
    ] {
        assert_eq!(read("post.md", &format!("{front}\nBody\n")).unwrap(), post, "{front}");
    }
}

#[test]
fn local_images_are_found_in_markup_and_fields_but_not_in_code() {
    let text = "---\ncover: {image: /cover.JPG}\n---\n![](a.png) ![far](https://example.org/b.png) ![c][c]\n\n\
                [c]: c.png\n\n<img alt='' src=\"d.png\">\n\n{{< figure src=\"e.png\" >}}\n\n\
                {% asset_img f.png %} `![](g.png)`\n\n```\n<img src=\"h.png\">\n```\n";
    let found = images::local(&read("post.md", text).unwrap());
    assert_eq!(found, ["a.png", "c.png", "d.png", "e.png", "f.png", "/cover.JPG"]);
}

/// Servers hold digests that earlier versions wrote.
#[test]
fn the_digest_of_a_file_never_changes() {
    let front = "title: Tea\ndate: 2020-03-04\nauthor: Editors\ntags: [a]\nfeatured: true\ncups: 2";
    let document = parse("post.md", &format!("---\n{front}\n---\nBody\n")).unwrap();
    assert_eq!(record::digest(&document.post, document.owned), "114b14c9912f54b7bf8efa4e");
}

#[test]
fn where_front_matter_is_optional_a_mistyped_one_does_not_become_content() {
    let fields = "\ntitle: Tea\npassword: teapot\n---\nBody\n";
    for text in [
        format!("--{fields}"),
        format!("<!-- -->\n---{fields}"),
        format!("---{fields}").replace('\n', "\r"),
    ] {
        assert!(block::split(&text, Syntax::OPTIONAL).is_err(), "{text:?}");
    }
    for text in ["", "# Tea\n\nPour.\n\n---\n", "Write:\n```yaml\ntitle: Tea\n```\n"] {
        assert_eq!(block::split(text, Syntax::OPTIONAL).unwrap().1.content(text), text);
    }
}
