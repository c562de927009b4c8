//! Listings by time, in both orders, from a post on, and by co-author.

use onceward::auth::Scope;
use proptest::{option, prelude::any, sample::subsequence};

use super::*;

#[tokio::test]
async fn any_filter_range_order_and_start_give_what_a_sorted_list_does() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let names = || subsequence(strings(&["ada", "bob", "cy"]), 0..3);
    let mut posts = Vec::new();
    let fields = cases((0..6_i64, names(), names(), any::<bool>()), 30);
    for (number, (seconds, author, others, featured)) in fields.into_iter().enumerate() {
        let post = Post {
            author_id: author.first().cloned().unwrap_or_default(),
            coauthor_ids: others,
            tags: author,
            featured,
            publish_time: at(seconds),
            ..published(&number.to_string())
        };
        // The entries of co-authors must follow an edit.
        let first = Post { coauthor_ids: strings(&["ada"]), ..published(&post.slug) };
        posts.push(replace(&api, Post { id: api.create(first).await.id, ..post }).await);
    }
    let seconds = |post: &Post| post.publish_time.unwrap().seconds;
    posts.sort_by_key(|post| (seconds(post), post.id.clone()));

    let time = |range| option::of::<std::ops::Range<i64>>(range);
    let requests =
        (0..4_usize, time(0..4), time(3..7), any::<bool>(), option::of(0..30_usize), 1..9);
    for (by, start, end, is_oldest_first, after, page_size) in cases(requests, 80) {
        use post_filter::By::*;
        let ada = "ada".to_owned();
        let has_filter = |post: &Post| match by {
            0 => true,
            1 => post.author_id == ada || post.coauthor_ids.contains(&ada),
            2 => post.tags.contains(&ada),
            _ => post.featured,
        };
        let after_post_id = after.map(|index| posts[index].id.clone()).unwrap_or_default();
        let mut expected = Vec::from_iter(&posts);
        if !is_oldest_first {
            expected.reverse();
        }
        let skipped = expected.iter().position(|post| post.id == after_post_id);
        expected.drain(..skipped.map_or(0, |index| index + 1));
        let range = start.unwrap_or(0)..end.unwrap_or(9);
        expected.retain(|post| has_filter(post) && range.contains(&seconds(post)));

        let filters = [None, Some(AuthorId(ada.clone())), Some(Tag(ada)), Some(Featured(true))];
        let (start_time, end_time) = (start.and_then(at), end.and_then(at));
        let filter = Some(PostFilter { by: filters[by].clone(), state: 0, start_time, end_time });
        let order = if is_oldest_first { PostOrder::Oldest } else { PostOrder::Newest }.into();
        let request =
            ListPostsRequest { filter, order, after_post_id, page_size, ..Default::default() };
        let expected = Vec::from_iter(expected.iter().map(|post| &*post.slug));
        assert_eq!(pages(&api, request.clone()).await.unwrap(), expected, "{request:?}");
        if after.is_none() {
            let request =
                StreamPostsRequest { filter: request.filter, order, ..Default::default() };
            assert_eq!(slugs(&stream(&api, request).await.unwrap()), expected);
        }
    }
}

#[tokio::test]
async fn neither_a_range_nor_a_start_shows_a_hidden_post() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let editor = server.api();
    let reader = Api::new(&server.url, &deployment.add_client("reader", &[Scope::BlogRead]).await);
    editor.create(published("open")).await;
    let later = editor.create(Post { publish_time: tomorrow(), ..published("later") }).await;
    let deleted = editor.create(published("deleted")).await;
    remove(&editor, &deleted).await;

    for order in [PostOrder::Oldest, PostOrder::Newest].map(i32::from) {
        let within = |state: PostState| {
            let (start_time, end_time) = (at(0), at(1 << 35));
            let filter = Some(PostFilter { by: None, state: state.into(), start_time, end_time });
            ListPostsRequest { filter, order, ..Default::default() }
        };
        assert_eq!(pages(&reader, within(PostState::Visible)).await.unwrap(), ["open"]);
        assert_eq!(pages(&editor, within(PostState::Scheduled)).await.unwrap(), ["later"]);
        assert_eq!(pages(&editor, within(PostState::Deleted)).await.unwrap(), ["deleted"]);
        assert_eq!(pages(&reader, within(PostState::Deleted)).await.fact("scope"), "blog.preview");
    }
    for after_post_id in [later.id, deleted.id] {
        let request = ListPostsRequest { after_post_id, ..Default::default() };
        assert_eq!(pages(&reader, request.clone()).await.reason(), "NOT_FOUND");
        assert_eq!(pages(&editor, request).await.unwrap(), ["open"]);
    }
}

#[tokio::test]
async fn a_backward_range_a_token_of_the_other_order_and_bad_coauthors_are_refused() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    insert_tied(&deployment, 2, 0).await;

    let backward = PostFilter { start_time: at(2), end_time: at(1), ..Default::default() };
    assert_eq!(list(&api, Some(backward), 0).await.field(), "filter.end_time");
    let first = ListPostsRequest { page_size: 1, ..Default::default() };
    let page_token = api.blog().list_posts(first).await.unwrap().into_inner().next_page_token;
    let order = PostOrder::Oldest.into();
    let reversed = ListPostsRequest { page_token, order, ..Default::default() };
    assert_eq!(pages(&api, reversed).await.field(), "page_token");
    for (coauthor_ids, field) in
        [(strings(&["a"; 51]), "post.coauthor_ids"), (strings(&["a", " "]), "post.coauthor_ids[1]")]
    {
        let post = Some(Post { coauthor_ids, ..published("joint") });
        assert_eq!(api.blog().create_post(CreatePostRequest { post }).await.field(), field);
    }
}
