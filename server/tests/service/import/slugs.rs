//! Slugs that change, and slugs that several files ask for.

use std::fs;

use onceward_client::v1::{PostState::Visible, *};

use super::Blog;
use crate::harness::published;

#[tokio::test]
async fn a_file_keeps_its_one_post_whichever_side_changes_the_slug() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tea");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    let id = blog.get("tea").await.id;

    fs::rename(blog.path("site/tea.md"), blog.path("site/cha.md")).unwrap();
    blog.import(&["site"], [0, 1, 0, 0]).await;
    blog.post("site/cha.md", "title: Tea\nslug: chai");
    blog.import(&["site"], [0, 1, 0, 0]).await;
    blog.edit("chai", "slug", Post { slug: "masala".into(), ..Post::default() }).await;
    blog.import(&["site"], [0, 0, 1, 0]).await;
    fs::rename(blog.path("site"), blog.path("renamed")).unwrap();
    blog.import(&["renamed"], [0, 1, 0, 0]).await;

    assert_eq!(blog.slugs(Visible).await, ["masala"]);
    assert_eq!(blog.get("masala").await.id, id);
}

#[tokio::test]
async fn a_new_file_may_have_a_slug_that_is_given_up_but_not_one_in_use() {
    let blog = Blog::new().await;
    blog.post("site/a.md", "slug: tea");
    blog.post("other/toast.md", "");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    blog.import(&["other"], [1, 0, 0, 0]).await;
    blog.post("site/a.md", "slug: old-tea");
    blog.post("site/b.md", "slug: tea");
    blog.import(&["site"], [1, 1, 0, 0]).await;

    blog.post("site/a.md", "slug: toast");
    let said = blog.import(&["site", "--dry-run"], [0, 0, 1, 1]).await;
    assert!(said.contains("other/toast.md"), "{said}");
}

#[tokio::test]
async fn files_of_one_name_get_their_paths_as_slugs_and_keep_them() {
    let blog = Blog::new().await;
    for path in ["de/tea.md", "en/tea.md", "en/toast/index.md"] {
        blog.post(&format!("site/content/{path}"), "");
    }
    assert!(blog.import(&["site"], [3, 0, 0, 0]).await.contains("its slug is \"de-tea\""));

    // A translation that comes later renames nothing, nor does one that goes.
    blog.post("site/content/de/toast/index.md", "");
    blog.import(&["site/content/de"], [1, 0, 1, 0]).await;
    fs::remove_file(blog.path("site/content/en/tea.md")).unwrap();
    blog.post("site/content/de/tea.md", "title: Tee");
    blog.import(&["site"], [0, 1, 2, 0]).await;
    assert_eq!(blog.slugs(Visible).await, ["de-tea", "de-toast", "en-tea", "toast"]);
}

#[tokio::test]
async fn a_sites_files_may_give_one_slug_under_any_names() {
    let blog = Blog::new().await;
    blog.write("site/_config.yml", "");
    for year in [2020, 2021] {
        blog.post(&format!("site/_posts/{year}-12-31-review.md"), "slug: review");
    }
    blog.import(&["site"], [2, 0, 0, 0]).await;
    assert_eq!(blog.slugs(Visible).await, ["2020-12-31-review", "2021-12-31-review"]);
}

#[tokio::test]
async fn a_second_post_of_one_file_is_named() {
    let blog = Blog::new().await;
    for slug in ["former", "tea"] {
        blog.server.api().create(Post { source: "site/tea.md".into(), ..published(slug) }).await;
    }
    blog.post("site/tea.md", "");
    assert!(blog.import(&["site"], [0, 1, 0, 0]).await.contains("a second post, \"former\""));
}
