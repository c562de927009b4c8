//! Which file may change which post.

use std::fs;

use onceward_client::v1::Post;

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

#[tokio::test]
async fn sites_are_not_named_after_the_folders_that_they_all_have() {
    let blog = Blog::new().await;
    for (index, folder) in
        ["src/content/blog", "source/_posts", "src/pages/blog", "src"].iter().enumerate()
    {
        let [magazine, shop] = ["magazine", "shop"].map(|site| format!("{index}/{site}/{folder}"));
        blog.post(&format!("{magazine}/welcome-{index}.md"), &format!("title: Magazine {index}"));
        blog.post(&format!("{shop}/welcome-{index}.md"), "title: Shop");
        blog.import(&[&magazine], [1, 0, 0, 0]).await;
        let said = blog.import(&[&shop], [0, 0, 0, 1]).await;
        assert!(said.contains(&format!("a post from magazine/{folder}/")), "{said}");
    }
}

#[tokio::test]
async fn sites_of_one_name_are_told_apart_by_their_addresses() {
    let blog = Blog::new().await;
    for site in ["magazine", "shop"] {
        blog.write(
            &format!("{site}/blog/hugo.toml"),
            format!("baseURL = 'https://{site}.example'"),
        );
        blog.post(&format!("{site}/blog/content/welcome.md"), &format!("title: {site}"));
    }
    blog.import(&["magazine/blog"], [1, 0, 0, 0]).await;
    assert!(blog.import(&["shop/blog"], [0, 0, 0, 1]).await.contains("another address"));

    blog.write("magazine/blog/hugo.toml", "baseURL = 'https://moved.example'");
    blog.import(&["magazine/blog"], [0, 0, 1, 0]).await;
    blog.post("magazine/blog/content/welcome.md", "title: Moved");
    blog.import(&["magazine/blog"], [0, 1, 0, 0]).await;
}

#[tokio::test]
async fn posts_without_a_record_stay_their_sites() {
    let blog = Blog::new().await;
    for name in ["same", "welcome", "edited", "corrected"] {
        // As version 0.1.0 imported `magazine/src/content/blog`.
        let source = format!("src/content/blog/{name}.md");
        let (slug, title, content) = (name.into(), name.into(), "Body\n".into());
        let post = Post { slug, title, content, source, published: true, ..Post::default() };
        blog.server.api().create(post).await;
        blog.post(&format!("magazine/src/content/blog/{name}.md"), &format!("title: {name}"));
    }
    blog.post("shop/src/content/blog/welcome.md", "title: Shop");
    blog.import(&["shop/src/content/blog"], [0, 0, 0, 1]).await;

    blog.write("magazine/src/content/blog/edited.md", "---\ntitle: edited\n---\nMore\n");
    blog.retitle("corrected", "By an editor").await;
    let said = blog.import(&["magazine/src/content/blog"], [0, 3, 0, 1]).await;
    assert!(said.contains("corrected.md: conflict"), "{said}");
    assert_eq!(blog.get("edited").await.content, "More\n");
    assert_eq!(blog.get("same").await.source, "magazine/src/content/blog/same.md");

    blog.retitle("same", "By an editor").await;
    blog.import(&["magazine/src/content/blog"], [0, 0, 3, 1]).await;
}

#[tokio::test]
async fn a_published_post_whose_file_is_no_post_is_named() {
    let blog = Blog::new().await;
    let source = "site/archetypes/default.md".into();
    blog.server.api().create(Post { source, ..published("default") }).await;
    blog.write("site/hugo.toml", "");
    blog.post("site/archetypes/default.md", "");
    blog.post("site/content/tea.md", "");
    assert!(blog.import(&["site"], [1, 0, 0, 0]).await.contains("post \"default\" is published"));
}
