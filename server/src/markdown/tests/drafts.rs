use serde_json::json;

use super::{extra, parse, read, toml, yaml};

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
        "build: {render: false}",
        "_build: {list: never}",
        "hidden: true",
        "hidden: ture",
        "params: {unlisted: true}",
        "is_draft: yes",
        "publish: false",
        "archived: true",
        "visibility: paid",
        "password: teapot",
        "permalink: false",
        "eleventyExcludeFromCollections: true",
    ] {
        assert!(!yaml(front).published, "{front}");
    }
    assert!(!read("a.md", "title: Tea\ndraft: true\n---\n").unwrap().published);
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
fn fields_that_only_resemble_those_hold_nothing_back() {
    for front in [
        "hidden: false",
        "cover: {hidden: true}",
        "hide: [toc]",
        "visibility: Public",
        "password: ''",
        "build: {list: always}",
        "_draft: true",
    ] {
        assert!(yaml(front).published, "{front}");
    }
}

#[test]
fn a_secret_is_in_neither_the_post_nor_what_is_said_about_it() {
    let front =
        "password: teapot\nparams: {api_key: teapot, list: [{accessToken: teapot}], cups: 2}";
    let document = parse("a.md", &format!("---\n{front}\n---\n")).unwrap();
    assert_eq!(extra(&document.post), json!({"params": {"list": [{}], "cups": 2}}));
    assert_eq!(document.secrets, ["api_key", "accessToken", "password"]);
    assert!(!format!("{document:?}").contains("teapot"));
}
