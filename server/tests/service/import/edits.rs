//! Files and posts that change between two imports.

use onceward_client::v1::*;

use super::Blog;
use crate::harness::eventually;

#[tokio::test]
async fn an_unchanged_file_leaves_an_editors_work_alone() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tae");
    blog.post("site/toast.md", "date: 2020-01-01");
    blog.import(&["site"], [2, 0, 0, 0]).await;
    blog.retitle("tea", "Tea").await;
    blog.edit("toast", "published", Post::default()).await;
    let edited = [blog.get("tea").await, blog.get("toast").await];

    // How a file is saved is no change.
    blog.write("site/tea.md", "---\r\ntitle: 'Tae'\r\n---\r\nBody\r\n");
    blog.import(&["site"], [0, 0, 2, 0]).await;
    blog.import(&["site", "--overwrite"], [0, 0, 2, 0]).await;
    assert_eq!([blog.get("tea").await, blog.get("toast").await], edited);
}

#[tokio::test]
async fn a_change_on_both_sides_is_a_conflict_until_they_agree_or_the_file_is_preferred() {
    let blog = Blog::new().await;
    let names = ["agreed", "overwritten"];
    names.iter().for_each(|name| blog.post(&format!("site/{name}.md"), "title: First"));
    blog.import(&["site"], [2, 0, 0, 0]).await;
    for name in names {
        blog.retitle(name, "Editor").await;
        blog.post(&format!("site/{name}.md"), "title: Author");
    }
    for flags in [&["site", "--dry-run"][..], &["site"]] {
        assert!(blog.import(flags, [0, 0, 0, 2]).await.contains("agreed.md: conflict"));
    }
    assert_eq!(blog.get("agreed").await.title, "Editor");

    blog.post("site/agreed.md", "title: Editor");
    blog.import(&["site", "--overwrite"], [0, 1, 1, 0]).await;
    assert_eq!(blog.get("overwritten").await.title, "Author");
    names.iter().for_each(|name| blog.post(&format!("site/{name}.md"), "title: Last"));
    blog.import(&["site"], [0, 2, 0, 0]).await;
}

#[tokio::test]
async fn an_edit_made_while_the_import_writes_is_not_lost() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: First");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    blog.post("site/tea.md", "title: Author");

    let edit = "UPDATE onceward.posts SET title = 'Editor', version = version + 1";
    let edit = blog.deployment.hold(edit).await;
    let commit = async {
        let waiting =
            "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("the import waits", async || blog.deployment.count(waiting).await > 0).await;
        edit.commit().await.unwrap();
    };
    let (said, ()) = tokio::join!(blog.import(&["site"], [0, 0, 0, 1]), commit);
    assert!(said.contains("conflict"), "{said}");
    assert_eq!(blog.get("tea").await.title, "Editor");
}

#[tokio::test]
async fn a_deleted_post_stays_deleted_until_its_file_changes_and_is_preferred() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: First");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    let delete = DeletePostRequest { id: blog.get("tea").await.id, ..Default::default() };
    blog.server.client().delete_post(delete).await.unwrap();

    for flags in [&["site"][..], &["site", "--overwrite"]] {
        assert!(blog.import(flags, [0, 0, 1, 0]).await.contains("its post was deleted"));
    }
    blog.post("site/tea.md", "title: Second");
    assert!(blog.import(&["site"], [0, 0, 0, 1]).await.contains("conflict"));
    assert!(blog.slugs(PostState::Visible).await.is_empty());

    blog.import(&["site", "--overwrite"], [1, 0, 0, 0]).await;
    blog.import(&["site"], [0, 0, 1, 0]).await;
    assert_eq!(blog.get("tea").await.title, "Second");
}

#[tokio::test]
async fn a_post_that_was_imported_with_one_author_gains_the_others() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "author: Ada and Grace");
    blog.import(&["site"], [1, 0, 0, 0]).await;
    let as_of_first_release = "UPDATE onceward.posts
        SET author_id = 'ada-and-grace', coauthor_ids = '{}', extra = NULL, version = 3";
    blog.deployment.execute(as_of_first_release).await;

    blog.import(&["site"], [0, 1, 0, 0]).await;

    let post = blog.get("tea").await;
    assert_eq!((&*post.author_id, &*post.coauthor_ids), ("ada", &["grace".to_owned()][..]));
}
