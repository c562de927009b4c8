//! Which files of a folder are posts.

use onceward_client::v1::PostState::{Draft, Scheduled, Visible};

use super::Blog;

#[tokio::test]
async fn a_jekyll_site_gives_its_posts_and_drafts_and_nothing_else() {
    let blog = Blog::new().await;
    blog.write("site/_config.yml", "title: Site");
    for post in ["_posts/2020-01-01-news.md", "_posts/2021-01-01-news.markdown", "_drafts/idea.md"]
    {
        blog.post(&format!("site/{post}"), "draft: false");
    }
    blog.post("site/trips/_posts/2999-01-01-mars.md", "");
    for other in ["about.md", "vendor/theme/_posts/2016-01-01-demo.md", "_posts/old.html"] {
        blog.post(&format!("site/{other}"), "");
    }
    blog.post("site/_posts/.swap.md", "");

    let said = blog.import(&["site"], [4, 0, 0, 0]).await;
    assert_eq!(blog.slugs(Visible).await, ["2020-01-01-news", "2021-01-01-news"]);
    assert_eq!(blog.slugs(Scheduled).await, ["2999-01-01-mars"]);
    assert_eq!(blog.slugs(Draft).await, ["idea"]);
    for skipped in ["about.md", "vendor", "_posts/old.html"] {
        assert!(said.contains(&format!("skipped site/{skipped}: ")), "{said}");
    }
    blog.import(&["site/_drafts"], [0, 0, 1, 0]).await;
}

#[tokio::test]
async fn a_page_bundle_is_one_post_named_after_its_folder() {
    let blog = Blog::new().await;
    blog.write("site/content/_index.md", "");
    blog.write("site/content/README.md", "How to write a post.");
    blog.write("site/content/tea/index.md", "+++\ntitle = 'Tea'\n+++\n");
    blog.write("site/content/tea/cup.jpg", [0xff]);
    blog.post("site/content/tea/parts/aside.md", "title: Aside");
    blog.post("site/content/toast.md", "");
    blog.import(&["site"], [2, 0, 0, 0]).await;
    assert_eq!(blog.slugs(Visible).await, ["tea", "toast"]);
}

#[tokio::test]
async fn a_draft_section_holds_back_everything_below_it() {
    let blog = Blog::new().await;
    blog.write("site/content/zola/_index.md", "+++\ndraft = true\n+++\n");
    blog.post("site/content/zola/deep/a.md", "");
    blog.post("site/content/hugo/_index.md", "cascade:\n  - draft: true");
    blog.post("site/content/hugo/b.md", "");
    blog.post("site/content/broken/_index.md", "draft: [");
    blog.post("site/content/broken/c.md", "");
    blog.post("site/content/open/d.md", "");

    blog.import(&["site/content/zola/deep"], [1, 0, 0, 0]).await;
    let said = blog.import(&["site"], [2, 0, 1, 2]).await;
    assert!(
        said.contains("c.md: it may be a draft: first correct content/broken/_index.md"),
        "{said}"
    );
    assert_eq!(blog.slugs(Draft).await, ["a", "b"]);
    assert_eq!(blog.slugs(Visible).await, ["d"]);
}

#[tokio::test]
async fn the_wrong_folder_is_an_error() {
    let blog = Blog::new().await;
    blog.write("photos/cup.jpg", [0xff]);
    for (dir, cause) in [
        ("photos", "no Markdown posts"),
        ("missing", "cannot read missing"),
        ("photos/cup.jpg", "not a folder"),
    ] {
        assert!(blog.run(&["import", dir]).await.failure().contains(cause), "{dir}");
    }
}

#[tokio::test]
async fn a_site_below_the_imported_folder_keeps_its_rules_and_its_name() {
    let blog = Blog::new().await;
    blog.write("repository/web/hugo.toml", "");
    blog.post("repository/web/archetypes/default.md", "date: 2020-01-01");
    blog.post("repository/web/content/tea.md", "date: 2020-01-01");
    blog.import(&["repository"], [1, 0, 0, 0]).await;
    blog.import(&["repository/web/content"], [0, 0, 1, 0]).await;
}

#[tokio::test]
async fn a_folder_outside_a_sites_posts_is_imported_only_by_name() {
    let blog = Blog::new().await;
    blog.write("site/_config.yml", "");
    blog.post("site/_posts/2020-01-01-tea.md", "");
    blog.post("site/_notes/toast.md", "date: 2020-01-01");
    blog.post("site/_notes/about.md", "");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    blog.import(&["site/_notes"], [2, 0, 0, 0]).await;
    assert_eq!(blog.slugs(Visible).await, ["2020-01-01-tea", "toast"]);
}

#[tokio::test]
async fn a_configuration_that_cannot_be_read_stops_the_import() {
    let blog = Blog::new().await;
    blog.post("site/_posts/2020-01-01-tea.md", "");
    for (config, cause) in [("defaults: [", "_config.yml"), ("timezone: Nowhere", "Nowhere")] {
        blog.write("site/_config.yml", config);
        assert!(blog.run(&["import", "site"]).await.failure().contains(cause), "{config}");
    }
}
