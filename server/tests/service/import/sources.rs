//! Which file may change which post.

use std::fs;

use super::Blog;
use crate::harness::published;

#[tokio::test]
async fn a_post_from_elsewhere_is_replaced_only_on_request() {
    let blog = Blog::new().await;
    blog.server.api().create(published("made-by-api")).await;
    blog.post("garden/_posts/hello.md", "title: Garden");
    blog.import(&["garden/_posts"], [1, 0, 0, 0]).await;

    blog.post("kitchen/_posts/hello.md", "title: Kitchen");
    blog.post("kitchen/_posts/made-by-api.md", "title: Kitchen");
    let said = blog.import(&["kitchen/_posts"], [0, 0, 0, 2]).await;
    assert!(said.contains("garden/_posts/hello.md") && said.contains("--overwrite"), "{said}");
    assert_eq!(blog.get("hello").await.title, "Garden");

    blog.import(&["kitchen/_posts", "--overwrite"], [0, 2, 0, 0]).await;
    assert_eq!(blog.get("hello").await.title, "Kitchen");
    blog.import(&["garden/_posts"], [0, 0, 0, 1]).await;
}

#[tokio::test]
async fn a_site_keeps_its_posts_when_it_is_moved_or_renamed() {
    let blog = Blog::new().await;
    blog.post("garden/posts/hello.md", "title: One");
    blog.import(&["garden/posts"], [1, 0, 0, 0]).await;

    blog.post("clone/garden/posts/hello.md", "title: Two");
    blog.import(&["clone/garden"], [0, 1, 0, 0]).await;

    fs::rename(blog.path("clone/garden"), blog.path("yard")).unwrap();
    blog.import(&["yard", "--source", "garden"], [0, 0, 1, 0]).await;
    blog.import(&["yard"], [0, 1, 0, 0]).await;
    blog.post("yard/posts/hello.md", "title: Three");
    blog.import(&["yard"], [0, 1, 0, 0]).await;
    assert_eq!(blog.get("hello").await.source, "yard/posts/hello.md");
}

#[tokio::test]
async fn a_file_takes_over_a_post_of_its_site_only_once_the_old_file_is_gone() {
    let blog = Blog::new().await;
    blog.post("site/_drafts/idea.md", "title: Idea");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    let draft = blog.get("idea").await;

    blog.post("site/_posts/2020-01-01-idea.md", "title: Done\nslug: idea");
    blog.import(&["site/_posts"], [0, 0, 0, 1]).await;
    fs::remove_file(blog.path("site/_drafts/idea.md")).unwrap();
    blog.import(&["site/_posts"], [0, 1, 0, 0]).await;
    let post = blog.get("idea").await;
    assert_eq!((post.id, post.published), (draft.id, true));
}
