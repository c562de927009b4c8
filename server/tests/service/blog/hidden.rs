//! Drafts and scheduled posts.

use onceward::auth::Scope;

use super::*;

#[tokio::test]
async fn a_reader_finds_no_hidden_post_by_any_route() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let editor = server.api();
    let reader = Api::new(&server.url, &deployment.add_client("reader", &[Scope::BlogRead]).await);
    let post = |slug: &str| Post {
        author_id: "ada".into(),
        tags: vec!["t".into()],
        featured: true,
        ..published(slug)
    };
    editor.create(post("open")).await;
    let mut hidden = Vec::new();
    for n in 0..2 {
        let draft = Post { published: false, publish_time: at(1), ..post(&format!("draft-{n}")) };
        hidden.push(editor.create(draft).await);
        hidden.push(
            editor.create(Post { publish_time: tomorrow(), ..post(&format!("later-{n}")) }).await,
        );
    }

    for post in hidden {
        assert_eq!(get(&reader, &post.slug, false).await.reason(), "NOT_FOUND");
        assert_eq!(get(&reader, &post.slug, true).await.reason(), "PERMISSION_DENIED");
        assert_eq!(get(&editor, &post.slug, false).await.reason(), "NOT_FOUND");
        assert_eq!(get(&editor, &post.slug, true).await.unwrap(), post);
        let view = reader.blog().record_view(RecordViewRequest { post_id: post.id }).await;
        assert_eq!(view.reason(), "NOT_FOUND");
    }

    use post_filter::By::*;
    for by in [None, Some(AuthorId("ada".into())), Some(Tag("t".into())), Some(Featured(true))] {
        let visible = filter(by.clone(), PostState::Unspecified);
        let streamed = |filter| StreamPostsRequest { filter, ..Default::default() };
        assert_eq!(list(&reader, visible.clone(), 0).await.unwrap(), ["open"]);
        assert_eq!(slugs(&stream(&reader, streamed(visible.clone())).await.unwrap()), ["open"]);

        for state in [PostState::Draft, PostState::Scheduled] {
            let filter = filter(by.clone(), state);
            let mut page =
                ListPostsRequest { filter: filter.clone(), page_size: 1, ..Default::default() };
            assert_eq!(list(&editor, filter.clone(), 1).await.unwrap().len(), 2);
            assert_eq!(list(&reader, filter.clone(), 1).await.reason(), "PERMISSION_DENIED");
            assert_eq!(stream(&reader, streamed(filter)).await.reason(), "PERMISSION_DENIED");

            page.page_token =
                editor.blog().list_posts(page.clone()).await.unwrap().into_inner().next_page_token;
            assert_eq!(reader.blog().list_posts(page.clone()).await.reason(), "PERMISSION_DENIED");
            page.filter = visible.clone();
            assert_eq!(reader.blog().list_posts(page).await.field(), "page_token");
        }
    }
}

#[tokio::test]
async fn a_token_forged_for_the_future_shows_no_scheduled_post() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.create(published("open")).await;
    api.create(Post { publish_time: tomorrow(), ..published("later") }).await;

    let filter = serde_json::json!({"by": "Nothing", "state": "visible"});
    let page_token =
        onceward::rpc::paging::token(&filter, &(200_000_000_000_000_000_i64, uuid::Uuid::max()));
    let page = api.blog().list_posts(ListPostsRequest { page_token, ..Default::default() }).await;

    assert_eq!(
        page.unwrap().get_ref().posts.iter().map(|post| &post.slug).collect::<Vec<_>>(),
        ["open"]
    );
}

#[tokio::test]
async fn a_scheduled_post_appears_on_time_even_if_no_server_ran_at_that_time() {
    let deployment = Deployment::new().await;
    let mut server = deployment.serve().await;
    let soon = SystemTime::now() + Duration::from_millis(500);
    server.api().create(Post { publish_time: Some(soon.into()), ..published("soon") }).await;

    server.kill().await;
    tokio::time::sleep(soon.duration_since(SystemTime::now()).unwrap_or_default()).await;
    server.restart().await;

    assert_eq!(list(&server.api(), None, 0).await.unwrap(), ["soon"]);
}
