use chrono::DateTime;
use onceward_api::v1::Post;
use serde_json::{Value, json};

use super::read;
use crate::markdown::value;

fn yaml(front: &str) -> Post {
    read("post.md", &format!("---\n{front}\n---\nBody\n")).unwrap()
}

fn toml(front: &str) -> Post {
    read("post.md", &format!("+++\n{front}\n+++\nBody\n")).unwrap()
}

fn refusal(text: &str) -> String {
    format!("{:#}", read("post.md", text).unwrap_err())
}

fn time(post: &Post) -> String {
    let time = post.publish_time.unwrap();
    DateTime::from_timestamp(time.seconds, time.nanos as u32).unwrap().naive_utc().to_string()
}

fn extra(post: &Post) -> Value {
    post.extra.as_ref().map(value::from_struct).into()
}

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
fn dates_are_read_in_their_usual_spellings() {
    for (written, utc) in [
        ("2024-01-31", "2024-01-31 00:00:00"),
        ("2024-1-5", "2024-01-05 00:00:00"),
        ("2024/01/31", "2024-01-31 00:00:00"),
        ("2024-01-31 09:30", "2024-01-31 09:30:00"),
        ("2024-01-31 9:30 PM", "2024-01-31 21:30:00"),
        ("2024-01-31T09:30:15", "2024-01-31 09:30:15"),
        ("2024-01-31T09:30Z", "2024-01-31 09:30:00"),
        ("2024-01-31T09:30:15.123456789Z", "2024-01-31 09:30:15.123456"),
        ("2024-01-31  09:30:15 +0800", "2024-01-31 01:30:15"),
        ("2024-01-31 09:30:15 -05:00", "2024-01-31 14:30:15"),
        ("2024-01-31 09:30:15+01", "2024-01-31 08:30:15"),
        ("2024-01-31 09:30:15 UTC", "2024-01-31 09:30:15"),
        ("2024-01-31 09:30:15 +0100 CET", "2024-01-31 08:30:15"),
        ("January 31, 2024", "2024-01-31 00:00:00"),
        ("Jan 5 2024", "2024-01-05 00:00:00"),
        ("31 Jan 2024", "2024-01-31 00:00:00"),
        ("Wed, 31 Jan 2024 09:30:15 GMT", "2024-01-31 09:30:15"),
    ] {
        assert_eq!(time(&yaml(&format!("date: {written}"))), utc, "{written}");
    }
}

#[test]
fn a_date_that_is_ambiguous_or_impossible_is_refused() {
    for written in ["01/02/2024", "01/02/24", "2024-02-30", "2024-01-31 09:30 CST", "2024", "soon"]
    {
        assert!(refusal(&format!("---\ndate: {written}\n---\n")).contains(written), "{written}");
    }
    assert!(read("2024-02-30-a.md", "---\n---\n").is_err());
}

#[test]
fn the_date_that_decides_visibility_wins() {
    let dated = |front: &str| read("2020-01-01-a.md", &format!("---\n{front}\n---\n")).unwrap();
    assert_eq!(time(&dated("date:")), "2020-01-01 00:00:00");
    assert_eq!(time(&dated("date: 2021-01-01")), "2021-01-01 00:00:00");
    assert_eq!(time(&dated("published: 2022-01-01")), "2022-01-01 00:00:00");
    let scheduled = dated("date: 2021-01-01\npublishdate: 2999-01-01");
    assert_eq!(time(&scheduled), "2999-01-01 00:00:00");
    assert_eq!(extra(&scheduled), json!({"date": "2021-01-01"}));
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
fn tags_and_categories_come_as_a_list_or_a_string() {
    assert_eq!(yaml("tags: [green tea, 'a, b']").tags, ["green tea", "a, b"]);
    assert_eq!(yaml("tags: green tea, milk,").tags, ["green tea", "milk"]);
    assert_eq!(yaml("tags: tea milk\ncategories: milk drinks").tags, ["tea", "milk", "drinks"]);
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
fn every_way_of_marking_a_draft_holds_it_back() {
    for front in [
        "draft: true",
        "Draft: 'TRUE'",
        "draft: yes",
        "draft: 1",
        "published: false",
        "published: No",
        "draft: false\npublished: false",
        "draft: true\npublished: 2020-01-01",
        "status: Private",
        "expiryDate: 2001-01-01",
        "build: {render: never}",
    ] {
        assert!(!yaml(front).published, "{front}");
    }
    assert!(!toml("[taxonomies]\ntags = []\ndraft = true").published);
    assert!(yaml("draft: no\npublished: true\nstatus: done\nexpiryDate: 2999-01-01").published);
}

#[test]
fn a_draft_flag_that_cannot_be_read_refuses_the_file() {
    for front in [
        "draft: ture",
        "draft:",
        "draft:true",
        "draft\u{a0}: true",
        "\u{200b}draft: true",
        "draft = true",
        "  draft: true",
        "published: later",
        "draft: true\ndraft: false",
        "Draft: true\ndraft: false",
    ] {
        assert!(read("a.md", &format!("---\ntitle: Tea\n{front}\n---\n")).is_err(), "{front}");
    }
}

#[test]
fn a_refusal_names_its_cause_and_its_line_in_the_file() {
    for (text, cause) in [
        ("title: Tea\ndraft: true\n---\n", "no front matter"),
        ("", "no front matter"),
        ("+++\ntitle = 'Tea'\n---\n", "never ends"),
        ("---\n---\ndraft: true\n---\n", "remove the second ---"),
        ("---\ntitle:\u{a0}Tea: hot\n---\n", "no-break"),
        ("---\nJust a rule.\n---\n", "name: value"),
        ("\n---\nslug: a\ntitle: Tea: hot\n---\n", "line 4"),
        ("\n+++\nslug = 'a'\ntitle = Tea\n+++\n", "line 4"),
        ("---\ntitle: [WIP]\n---\n", "put it in quotes"),
    ] {
        assert!(refusal(text).contains(cause), "{text:?} gave {}", refusal(text));
    }
}
