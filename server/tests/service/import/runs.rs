//! Running an import again, dry, or with some files that are wrong.

use std::fs;

use onceward_client::v1::*;

use super::Blog;
use crate::harness::{Deployment, Receiver, eventually};

#[tokio::test]
async fn a_second_run_changes_nothing_and_deletes_nothing() {
    let blog = Blog::new().await;
    blog.post("site/2020-01-02-Tea.md", "title: Tea\nauthor: The Editors\ntags: a b\nweight: 2");
    blog.post("site/undated.md", "title: Undated");
    blog.post("site/precise.md", "date: 2020-01-02T03:04:05.123456789Z");
    blog.import(&["site"], [3, 0, 0, 0]).await;
    let first = blog.posts(PostState::Visible).await;
    let tea = &first[0];
    assert_eq!((&*tea.slug, &*tea.source), ("2020-01-02-tea", "site/2020-01-02-Tea.md"));
    assert_eq!((&*tea.title, &*tea.author_id, &*tea.content), ("Tea", "the-editors", "Body\n"));
    assert_eq!(tea.publish_time.unwrap().to_string(), "2020-01-02T00:00:00Z");

    blog.import(&["site"], [0, 0, 3, 0]).await;
    fs::remove_file(blog.path("site/undated.md")).unwrap();
    blog.import(&["site"], [0, 0, 2, 0]).await;
    assert_eq!(blog.posts(PostState::Visible).await, first);
}

#[tokio::test]
async fn an_edit_and_its_reversal_both_update_the_post() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tea");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    let original = blog.get("tea").await;
    for _ in 0..2 {
        blog.post("site/tea.md", "title: Chai\ntags: [spice]\ndraft: true\nlayout: wide");
        blog.import(&["site"], [0, 1, 0, 0]).await;
        assert_eq!(blog.get("tea").await.title, "Chai");

        blog.post("site/tea.md", "title: Tea");
        blog.import(&["site"], [0, 1, 0, 0]).await;
        let Post { etag, update_time, .. } = original.clone();
        assert_eq!(Post { etag, update_time, ..blog.get("tea").await }, original);
    }
}

#[tokio::test]
async fn featured_is_left_to_the_editors_unless_the_file_says() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tea");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    blog.edit("tea", "featured", Post { featured: true, ..Post::default() }).await;

    blog.import(&["site"], [0, 0, 1, 0]).await;
    for (front, featured) in [("title: Chai", true), ("title: Chai\nfeatured: false", false)] {
        blog.post("site/tea.md", front);
        blog.import(&["site"], [0, 1, 0, 0]).await;
        assert_eq!(blog.get("tea").await.featured, featured);
    }
}

#[tokio::test]
async fn a_dry_run_foretells_the_real_one_and_writes_nothing() {
    let blog = Blog::new().await;
    blog.post("site/same.md", "title: Same");
    blog.post("site/edited.md", "title: Before");
    blog.import(&["site"], [2, 0, 0, 0]).await;
    let before = blog.posts(PostState::Visible).await;
    blog.post("site/edited.md", "title: After");
    blog.post("site/new.md", "title: New");
    blog.post("site/long.md", &format!("title: {}", "x".repeat(2000)));

    let said = blog.import(&["site", "--dry-run"], [1, 1, 1, 1]).await;
    assert!(
        said.contains("would create site/new.md") && said.contains("would update site/edited.md")
    );
    assert_eq!(blog.posts(PostState::Visible).await, before);
    blog.import(&["site"], [1, 1, 1, 1]).await;
}

#[tokio::test]
async fn each_bad_file_is_named_with_its_cause_and_the_rest_go_in() {
    let blog = Blog::new().await;
    blog.post("site/good.md", "title: Good");
    blog.write("site/fenceless.md", "title: No fence\n---\n");
    blog.write("site/latin.md", b"---\ntitle: Caf\xe9\n---\n");
    blog.write("site/huge.md", format!("---\n---\n{}", "x".repeat(5 << 20)));
    blog.write("site/nul.md", "---\n---\n\0");
    blog.post("site/deep.md", &format!("a: {}{}", "[".repeat(60), "]".repeat(60)));
    blog.post("site/unsure.md", "draft: maybe");
    blog.post("site/a/twin.md", "title: A");
    blog.post("site/b.md", "slug: twin");
    std::os::unix::fs::symlink("nowhere", blog.path("site/dangling.md")).unwrap();

    let said = blog.import(&["site"], [1, 0, 0, 9]).await;
    for (file, cause) in [
        ("fenceless.md", "no front matter"),
        ("latin.md", "UTF-8"),
        ("huge.md", "too large"),
        ("nul.md", "post.content"),
        ("deep.md", "post.extra"),
        ("unsure.md", "true or false"),
        ("a/twin.md", "site/b.md"),
        ("b.md", "site/a/twin.md"),
        ("dangling.md", "No such file"),
    ] {
        let start = format!("failed site/{file}: ");
        assert!(
            said.lines().any(|line| line.starts_with(&start) && line.contains(cause)),
            "{said}"
        );
    }
    assert_eq!(blog.slugs(PostState::Visible).await, ["good"]);
}

#[tokio::test]
async fn an_interrupted_run_can_be_run_again() {
    let blog = Blog::new().await;
    for number in 0..100 {
        blog.post(&format!("site/{number:02}.md"), "title: One of many");
    }
    // The first run cannot get past this post.
    blog.post("first/site/50.md", "title: Old");
    blog.import(&["first/site"], [1, 0, 0, 0]).await;
    let lock = blog.deployment.hold("SELECT FROM onceward.posts FOR UPDATE").await;
    let mut first = blog.command(&["import", "site"]);
    let mut first = first.stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("some posts are in", async || blog.deployment.count("onceward.posts").await > 1)
        .await;
    first.kill().await.unwrap();
    lock.rollback().await.unwrap();

    blog.run(&["import", "site"]).await.success();
    blog.import(&["site"], [0, 0, 100, 0]).await;
    assert_eq!(blog.deployment.count("onceward.posts WHERE title = 'One of many'").await, 100);
}

#[tokio::test]
async fn the_summary_counts_what_a_dry_run_names() {
    let blog = Blog::new().await;
    blog.post("site/undated.md", "image: /cup.jpg\ntoken: teapot");
    blog.write("site/2020-01-01-tea.mdx", "---\nimage: /cup.jpg\n---\n<Pot /> ![](pot.jpg)\n");
    blog.post("site/_wip.md", "");
    blog.post("site/locked.md", "password: teapot");
    blog.post("site/other.adoc", "");
    let summary = "4 created, 0 updated, 0 unchanged, 0 failed\n\
                   2 drafts, 1 skipped, 1 undated and so dated now, 2 local images not copied\n";

    let dry = blog.run(&["import", "site", "--dry-run"]).await;
    assert_eq!(dry.stdout, format!("Dry run: {summary}"));
    for line in [
        "draft site/_wip.md: its name starts with _",
        "draft site/locked.md: `password` is set",
        "skipped site/other.adoc: ",
        "undated site/undated.md: ",
        "note site/undated.md: `token` looks like a secret",
    ] {
        assert!(dry.stderr.contains(line), "{line} is not in {}", dry.stderr);
    }
    assert_eq!(blog.run(&["import", "site"]).await.success(), summary);
    assert_eq!(blog.get("2020-01-01-tea").await.content, "<Pot /> ![](pot.jpg)\n");
    let stored = [blog.posts(PostState::Visible).await, blog.posts(PostState::Draft).await];
    assert!(!format!("{stored:?}{}", dry.stderr).contains("teapot"));
}

#[tokio::test]
async fn a_date_under_an_unusual_name_fails_until_that_is_given() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "data: 2020-03-04");
    assert!(blog.import(&["site"], [0, 0, 0, 1]).await.contains("--date-field data"));
    blog.import(&["site", "--date-field", "data"], [1, 0, 0, 0]).await;
    assert_eq!(blog.time("tea").await, "2020-03-04T00:00:00Z");
}

#[tokio::test]
async fn only_a_post_that_is_dated_now_is_announced() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server = deployment.serve_with(&receiver.flags()).await;
    let blog = Blog { deployment, server, home: tempfile::tempdir().unwrap() };
    blog.post("site/old.md", "pubDatetime: 2020-03-04T10:00:00Z");
    blog.post("site/scheduled.md", "published_at: 2999-01-01");
    blog.post("site/undated.md", "");
    blog.import(&["site"], [3, 0, 0, 0]).await;

    eventually("all is sent", async || blog.deployment.count("onceward.outbox").await == 0).await;
    let mut announced = receiver.until_accepted(4).await;
    announced.retain(|delivery| delivery.kind() == "post.published");
    let slugs: Vec<_> = announced.iter().map(|delivery| &delivery.body["data"]["slug"]).collect();
    assert_eq!(slugs, ["undated"]);
}
