//! ListPosts and its tokens.

use std::{cmp::Reverse, collections::HashSet};

use futures_util::future::join_all;
use post_filter::By::{AuthorId, Featured, Tag};
use proptest::{collection::vec, prelude::*, sample::select};
use prost::Message;

use super::*;

#[tokio::test]
async fn any_filter_at_any_page_size_gives_what_sorting_every_post_gives() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let future = tomorrow().unwrap().seconds;
    // Few distinct times, so that ties straddle the pages.
    let time = select(vec![-5, 100, 200, future, future + 1]);
    let shape = (prop::bool::weighted(0.7), any::<bool>(), "[ab]", vec("[xyz]", 0..3), time);
    let create = |(n, (is_published, featured, author_id, tags, time))| {
        let post = Post {
            featured,
            author_id,
            tags,
            publish_time: at(time),
            ..published(&format!("p{n}"))
        };
        api.create(Post { published: is_published, ..post })
    };
    let shapes = cases(vec(shape, 80), 1).remove(0);
    let mut posts = join_all(shapes.into_iter().enumerate().map(create)).await;
    posts.sort_by_key(|post| {
        let time = if post.published { post.publish_time } else { post.create_time }.unwrap();
        Reverse((time.seconds, time.nanos, post.id.clone()))
    });

    let by = prop_oneof![
        Just(None),
        "[abc]".prop_map(|id| Some(AuthorId(id))),
        "[w-z]".prop_map(|tag| Some(Tag(tag))),
        any::<bool>().prop_map(|featured| Some(Featured(featured))),
    ];
    let state = select(&[PostState::Visible, PostState::Scheduled, PostState::Draft]);
    for (by, state, page_size) in cases((by, state, 1..9), 60) {
        let matches = |post: &&Post| {
            let actual = match (post.published, post.publish_time.unwrap().seconds >= future) {
                (false, _) => PostState::Draft,
                (true, true) => PostState::Scheduled,
                (true, false) => PostState::Visible,
            };
            actual == state
                && match &by {
                    None => true,
                    Some(AuthorId(id)) => post.author_id == *id,
                    Some(Tag(tag)) => post.tags.contains(tag),
                    Some(Featured(featured)) => post.featured == *featured,
                }
        };
        let expected: Vec<_> = posts.iter().filter(matches).map(|post| post.slug.clone()).collect();
        let listed = list(&api, filter(by.clone(), state), page_size).await.unwrap();
        assert_eq!(listed, expected, "{by:?}, {state:?}, pages of {page_size}");
    }
}

#[tokio::test]
async fn paging_neither_skips_nor_repeats_while_posts_come_and_go() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    insert_tied(&deployment, 100, 1).await;
    let tied_time = get(&api, "tied-1", false).await.unwrap().publish_time;

    let mut request = ListPostsRequest { page_size: 7, ..Default::default() };
    let mut seen = Vec::new();
    loop {
        let page = api.blog().list_posts(request.clone()).await.unwrap().into_inner();
        // The very post that the token points at goes, and others arrive before and beside it.
        let last =
            DeletePostRequest { id: page.posts.last().unwrap().id.clone(), ..Default::default() };
        api.blog().delete_post(last).await.unwrap();
        api.create(published(&format!("new-{}", seen.len()))).await;
        api.create(Post { publish_time: tied_time, ..published(&format!("old-{}", seen.len())) })
            .await;
        seen.extend(page.posts.into_iter().map(|post| post.slug));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }

    assert_eq!(seen.iter().collect::<HashSet<_>>().len(), seen.len());
    assert_eq!(seen.iter().filter(|slug| slug.starts_with("tied-")).count(), 100);
}

#[tokio::test]
async fn a_page_has_twenty_posts_by_default_a_thousand_at_most_and_no_content_unasked() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    insert_tied(&deployment, 1001, 3).await;
    let page = async |page_size, view: PostView| {
        let request = ListPostsRequest { page_size, view: view.into(), ..Default::default() };
        server.api().blog().list_posts(request).await.map(|page| page.into_inner().posts)
    };

    let basic = page(0, PostView::Unspecified).await.unwrap();
    assert_eq!((basic.len(), &*basic[0].content), (20, ""));
    let full = page(i32::MAX, PostView::Full).await.unwrap();
    assert_eq!((full.len(), &*full[0].content), (1000, "xxx"));
    assert_eq!(page(-1, PostView::Basic).await.field(), "page_size");
}

#[tokio::test]
async fn a_page_of_long_posts_ends_early_and_loses_none() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    insert_tied(&deployment, 7, 600_000).await;

    let mut request = ListPostsRequest { view: PostView::Full.into(), ..Default::default() };
    let mut sizes = Vec::new();
    while sizes.is_empty() || !request.page_token.is_empty() {
        let page = server.api().blog().list_posts(request.clone()).await.unwrap().into_inner();
        assert!(page.encoded_len() <= 2 << 20);
        sizes.push(page.posts.len());
        request.page_token = page.next_page_token;
    }

    assert_eq!(sizes, [3, 3, 1]);
}

#[tokio::test]
async fn a_bad_token_or_filter_is_refused_by_field() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    insert_tied(&deployment, 2, 1).await;
    let first = ListPostsRequest { page_size: 1, ..Default::default() };
    let token = api.blog().list_posts(first.clone()).await.unwrap().into_inner().next_page_token;

    let splice =
        (0..token.len(), 1..4_usize, "\\PC{0,3}|[A-Za-z0-9_-]").prop_map(|(at, cut, new)| {
            format!("{}{new}{}", &token[..at], &token[token.len().min(at + cut)..])
        });
    for page_token in cases(prop_oneof![splice, ".{1,80}"], 200).into_iter().filter(|t| *t != token)
    {
        let answer = api.blog().list_posts(ListPostsRequest { page_token, ..first.clone() }).await;
        assert_eq!(answer.field(), "page_token");
    }

    let featured = filter(Some(Featured(false)), PostState::Visible);
    let elsewhere = ListPostsRequest { filter: featured, page_token: token, ..first };
    assert_eq!(api.blog().list_posts(elsewhere).await.field(), "page_token");
    for (field, by) in
        [("filter.tag", Tag("\0".into())), ("filter.author_id", AuthorId("\0".into()))]
    {
        assert_eq!(list(&api, filter(Some(by), PostState::Visible), 0).await.field(), field);
    }
    assert_eq!(
        list(&api, Some(PostFilter { state: 9, ..Default::default() }), 0).await.field(),
        "filter.state"
    );
}
