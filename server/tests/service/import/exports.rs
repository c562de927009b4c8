//! Exporting, and importing what was exported.

use std::{fs, os::unix::fs::symlink};

use onceward_client::v1::*;
use prost_types::{Struct, Timestamp};

use super::{Blog, replace_in};
use crate::harness::published;

/// Every post, without what each server decides for itself.
async fn portable(blog: &Blog) -> Vec<Post> {
    let mut posts = Vec::new();
    for state in [PostState::Visible, PostState::Scheduled, PostState::Draft] {
        posts.extend(blog.posts(state).await.into_iter().map(|post| Post {
            id: String::new(),
            etag: String::new(),
            create_time: None,
            update_time: None,
            ..post
        }));
    }
    posts
}

#[tokio::test]
async fn importing_an_export_gives_the_same_posts() {
    let (old, new) = (Blog::new().await, Blog::new().await);
    old.post("site/2020-01-01-tea.md", "authors: [Editors, Sales]\ncategories: a b\nlayout: post");
    old.import(&["site"], [1, 0, 0, 0]).await;
    let clashing = [("draft".into(), true.into()), ("title".into(), "Another".into())];
    let future = Timestamp { seconds: 40_000_000_000, nanos: 1000 };
    for post in [
        Post { published: false, ..published("2020-01-01-undated-draft") },
        Post { publish_time: Some(future), featured: true, ..published("scheduled") },
        Post { extra: Some(Struct { fields: clashing.into() }), ..published("clashing") },
        Post { title: " 1.10\n---\n".into(), content: "---\r\na\n".into(), ..published("odd") },
        Post { author_id: "7".into(), tags: vec!["a, b".into(); 2], ..published("tagged") },
    ] {
        old.server.api().create(post).await;
    }

    assert_eq!(old.run(&["export", "out"]).await.success(), "6 exported, 0 failed\n");
    old.import(&["out"], [0, 0, 6, 0]).await;
    new.import(&[old.path("out").to_str().unwrap()], [6, 0, 0, 0]).await;
    assert_eq!(portable(&new).await, portable(&old).await);
}

#[tokio::test]
async fn an_edited_export_updates_its_own_posts_but_not_another_servers() {
    let (ours, theirs) = (Blog::new().await, Blog::new().await);
    ours.server.api().create(published("hello")).await;
    theirs.server.api().create(published("hello")).await;
    ours.run(&["export", "out"]).await.success();
    replace_in(&ours.path("out/hello.md"), "All about", "More about");

    ours.import(&["out"], [0, 1, 0, 0]).await;
    assert_eq!(ours.get("hello").await.content, "More about hello.");
    theirs.import(&[ours.path("out").to_str().unwrap()], [0, 0, 0, 1]).await;
}

#[tokio::test]
async fn no_slug_steers_a_file_out_of_the_folder_or_onto_another() {
    let blog = Blog::new().await;
    let (absolute, long) = (blog.path("absolute").display().to_string(), "é".repeat(127));
    let slugs =
        ["../up", &absolute, "..", ".hidden", "a/b", "a-b", "A-b", "index", "_index", &long];
    for slug in slugs {
        blog.server.api().create(published(slug)).await;
    }
    blog.run(&["export", "out"]).await.success();

    assert_eq!(fs::read_dir(&blog.home).unwrap().count(), 1);
    assert_eq!(fs::read_dir(blog.path("out")).unwrap().count(), slugs.len());
    blog.import(&["out"], [0, 0, slugs.len(), 0]).await;
}

#[tokio::test]
async fn a_file_that_differs_is_replaced_only_on_request_and_a_link_is_not_followed() {
    let blog = Blog::new().await;
    for slug in ["same", "edited", "link"] {
        blog.server.api().create(published(slug)).await;
    }
    blog.run(&["export", "out"]).await.success();
    blog.write("out/edited.md", "My notes");
    blog.write("outside", "Precious");
    fs::remove_file(blog.path("out/link.md")).unwrap();
    symlink(blog.path("outside"), blog.path("out/link.md")).unwrap();

    let refused = blog.run(&["export", "out"]).await;
    assert_eq!(refused.stdout, "1 exported, 2 failed\n");
    assert!(refused.failure().contains("failed out/edited.md: a different file"));
    assert_eq!(fs::read_to_string(blog.path("out/edited.md")).unwrap(), "My notes");

    blog.run(&["export", "out", "--overwrite"]).await.success();
    blog.import(&["out"], [0, 0, 3, 0]).await;
    assert_eq!(fs::read_to_string(blog.path("outside")).unwrap(), "Precious");
}

#[tokio::test]
async fn an_export_undoes_no_later_edit_and_its_own_edits_are_not_undone() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tea");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    blog.run(&["export", "out"]).await.success();
    for (from, to) in [("Body", "One"), ("One", "Body"), ("Body", "Two")] {
        replace_in(&blog.path("out/tea.md"), from, to);
        blog.import(&["out"], [0, 1, 0, 0]).await;
    }
    blog.import(&["site"], [0, 0, 1, 0]).await;
    assert_eq!(blog.get("tea").await.content, "Two\n");

    blog.retitle("tea", "Corrected").await;
    assert!(blog.import(&["out"], [0, 0, 1, 0]).await.contains("--overwrite restores it"));
    replace_in(&blog.path("out/tea.md"), "Two", "Three");
    blog.import(&["out"], [0, 0, 0, 1]).await;
    assert_eq!(blog.get("tea").await.title, "Corrected");
    blog.import(&["out", "--overwrite"], [0, 1, 0, 0]).await;
}

#[tokio::test]
async fn an_export_within_a_site_is_not_read_by_that_sites_rules() {
    let blog = Blog::new().await;
    blog.server.api().create(published("tea")).await;
    blog.write("site/eleventy.config.js", "");
    blog.write("site/.gitignore", "backup");
    blog.run(&["export", "site/backup"]).await.success();
    blog.import(&["site/backup"], [0, 0, 1, 0]).await;
}
