//! SearchPosts.

use onceward::auth::Scope;
use proptest::{collection::vec, sample::select};

use super::*;

fn asking(query: &str) -> SearchPostsRequest {
    SearchPostsRequest { query: query.into(), ..Default::default() }
}

/// The results of every page.
async fn results(api: &Api, mut request: SearchPostsRequest) -> Result<Vec<SearchResult>, Status> {
    let mut results = Vec::new();
    loop {
        let page = api.blog().search_posts(request.clone()).await?.into_inner();
        results.extend(page.results);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(results);
        }
    }
}

/// Their slugs, best first.
async fn found(api: &Api, request: SearchPostsRequest) -> String {
    let results = results(api, request).await.unwrap();
    Vec::from_iter(results.into_iter().map(|result| result.post.unwrap().slug)).join(" ")
}

fn saying(slug: &str, content: &str) -> Post {
    Post { title: "Untitled".into(), content: content.into(), ..published(slug) }
}

async fn blog_of(posts: impl IntoIterator<Item = Post>) -> (Deployment, Server) {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    for post in posts {
        server.api().create(post).await;
    }
    until_indexed(&deployment).await;
    (deployment, server)
}

#[tokio::test]
async fn a_query_is_read_as_people_type_it() {
    let (_deployment, server) = blog_of([
        saying("borrow", "The **borrow** checker is strict in Zürich."),
        saying("apart", "A checker may borrow a pen, in C."),
        saying("cpp", "Calling C++ from Rust 1.75, [a guide](https://example.com/address)."),
        saying("ja", "今日は東京でRustを学びました。"),
        saying("zh", "我们在北京学习编程，东方很美。"),
    ])
    .await;
    let api = server.api();
    for (query, expected) in [
        ("borrowing", "apart borrow"),
        ("ZURICH", "borrow"),
        ("borrow checker", "borrow apart"),
        ("what is the borrow checker?", "borrow apart"),
        ("\"borrow checker\"", "borrow"),
        ("“checker borrow”", ""),
        ("\"borrow checker", "borrow apart"),
        ("borrow -pens", "borrow"),
        ("checker -\"borrow checker\"", "apart"),
        ("checker --strict", "borrow"),
        ("c++", "cpp"),
        ("c", "apart"),
        ("rust 1.75", "cpp"),
        ("75.1", ""),
        ("address", ""),
        ("the", "borrow"),
        ("東京", "ja"),
        ("京", "zh ja"),
        ("学习编程", "zh"),
        ("京東", ""),
        ("rust -東京", "cpp"),
        ("\"untitled the\"", ""),
        ("-borrow", ""),
        ("' & ! :* \\ % _", ""),
    ] {
        assert_eq!(found(&api, asking(query)).await, expected, "{query}");
    }
    let pieces =
        select(strings(&["\"", "'", "-", " ", "\\", "(", "<->", ":A", "c++", "é", "京", "%"]));
    for pieces in cases(vec(pieces, 1..12), 60) {
        results(&api, asking(&format!("{}a", pieces.concat()))).await.unwrap();
    }
    results(&api, asking(&"a.".repeat(512))).await.unwrap();
    for query in [" ", "a\0", &"a".repeat(1025)] {
        assert_eq!(results(&api, asking(query)).await.field(), "query");
    }
}

#[tokio::test]
async fn a_title_comes_first_and_a_snippet_shows_the_match_as_plain_text() {
    let filler = "Nothing here. ".repeat(40);
    let content = format!("Tea. {filler}Drink *green* [teas](/teas) & <b>rest</b>. {filler}");
    let (_deployment, server) = blog_of([
        Post { title: "Tea that is green".into(), ..saying("title", "It begins so.") },
        Post { title: "Tea that is green, and more".into(), ..saying("longer", "") },
        Post { tags: strings(&["green tea"]), ..saying("tag", "") },
        Post { summary: "On green tea".into(), ..saying("summary", "Other words") },
        saying("often", &"green tea ".repeat(50)),
        saying("once", &content),
    ])
    .await;
    let (api, request) = (server.api(), SearchPostsRequest { page_size: 2, ..asking("green tea") });
    assert_eq!(found(&api, request.clone()).await, "title longer tag summary often once");

    let results = results(&api, request.clone()).await.unwrap();
    assert!(results.iter().all(|result| result.post.as_ref().unwrap().content.is_empty()));
    assert_eq!([&results[0].snippet, &results[3].snippet], ["It begins so.", "On green tea"]);
    let snippet = &results[5].snippet;
    assert!(snippet.contains("here. Drink green teas & rest") && snippet.len() < 250, "{snippet}");
    assert!(snippet.starts_with('…') && snippet.ends_with('…'), "{snippet}");

    let page_token = api.blog().search_posts(request).await.unwrap().into_inner().next_page_token;
    let other = SearchPostsRequest { page_token, ..asking("tea") };
    assert_eq!(api.blog().search_posts(other).await.field(), "page_token");
}

#[tokio::test]
async fn filters_apply_and_a_post_that_has_been_hidden_is_gone_at_once() {
    let odd = r"it's\ & café";
    let (deployment, server) = blog_of([
        Post { coauthor_ids: strings(&[odd]), publish_time: at(1), ..saying("joint", "tea") },
        Post { tags: strings(&[odd]), publish_time: at(2), ..saying("tagged", "tea") },
        Post { featured: true, publish_time: at(3), ..saying("featured", "tea") },
        Post { published: false, ..saying("draft", "tea") },
        Post { publish_time: tomorrow(), ..saying("later", "tea") },
    ])
    .await;
    let editor = server.api();
    let reader = Api::new(&server.url, &deployment.add_client("reader", &[Scope::BlogRead]).await);
    let within = |filter| SearchPostsRequest { filter, page_size: 1, ..asking("tea") };
    let by = |by| filter(Some(by), PostState::Visible);
    use post_filter::By::*;
    for (filter, expected) in [
        (None, "featured tagged joint"),
        (by(AuthorId(odd.into())), "joint"),
        (by(Tag(odd.replace('é', "e\u{301}"))), "tagged"),
        (by(Featured(true)), "featured"),
        (by(Featured(false)), "tagged joint"),
        (Some(PostFilter { start_time: at(2), end_time: at(3), ..Default::default() }), "tagged"),
    ] {
        assert_eq!(found(&reader, within(filter)).await, expected);
    }
    for (state, expected) in [(PostState::Draft, "draft"), (PostState::Scheduled, "later")] {
        assert_eq!(found(&editor, within(filter(None, state))).await, expected);
        assert_eq!(
            results(&reader, within(filter(None, state))).await.reason(),
            "PERMISSION_DENIED"
        );
    }
    let deleted = within(filter(None, PostState::Deleted));
    assert_eq!(results(&editor, deleted).await.field(), "filter.state");

    let pause = pause_indexing(&deployment).await;
    let post = async |slug| get(&editor, slug, true).await.unwrap();
    remove(&editor, &post("featured").await).await;
    replace(&editor, Post { published: false, ..post("tagged").await }).await;
    let first = reader.blog().search_posts(within(None)).await.unwrap().into_inner();
    assert_eq!(first.results[0].post.as_ref().unwrap().slug, "joint");

    replace(&editor, Post { content: "coffee".into(), ..post("joint").await }).await;
    drop(pause);
    until_indexed(&deployment).await;
    assert_eq!(found(&reader, asking("tea")).await, "");
    assert_eq!(found(&reader, asking("coffee")).await, "joint");
}

#[tokio::test]
async fn the_longest_posts_are_found_by_their_last_words() {
    let filled = |start: String, end: &str| {
        format!("{} {end}", &start[..start.floor_char_boundary((1 << 20) - end.len() - 1)])
    };
    let distinct = (0..160_000).map(|n| format!("{n:06} ")).collect();
    let (_deployment, server) = blog_of([
        saying("distinct", &filled(distinct, "the omega 東京")),
        saying("many", &format!("{} the last omega", "the ".repeat(17_000))),
        saying("frequent", &format!("{} the end", "the ".repeat(300))),
        saying("one-word", &filled("x".repeat(1 << 20), "finis")),
    ])
    .await;
    let api = server.api();
    for (query, expected) in [
        ("000001 東京 omega", "distinct"),
        ("\"the omega\"", "distinct"),
        ("omega -東京", "many"),
        ("\"last omega\"", "many"),
        ("\"omega last\"", ""),
        ("\"the end\"", "frequent"),
        ("finis", "one-word"),
        ("absent", ""),
    ] {
        assert_eq!(found(&api, asking(query)).await, expected, "{query}");
    }
}

#[tokio::test]
async fn of_very_many_matches_the_newest_are_returned_wherever_they_lie() {
    let deployment = Deployment::new().await;
    let sql = "INSERT INTO onceward.posts (id, slug, title, content, is_published, publish_time)
        SELECT gen_random_uuid(), n, 'All', CASE WHEN n > 250 THEN 'old' ELSE '' END
            || CASE WHEN n <= 30 OR n > 2290 THEN ' ends' ELSE '' END, true, to_timestamp(-n)
        FROM generate_series(1, 2300) AS n";
    deployment.execute(sql).await;
    let server = deployment.serve().await;
    until_indexed(&deployment).await;

    for (query, ranges) in [
        ("all", vec![(1, 2000)]),
        ("old", vec![(251, 2250)]),
        ("ends", vec![(1, 30), (2291, 2300)]),
    ] {
        let expected = Vec::from_iter(
            ranges.into_iter().flat_map(|(first, last)| first..=last).map(|n| n.to_string()),
        );
        let request = SearchPostsRequest { page_size: 100, ..asking(query) };
        assert_eq!(found(&server.api(), request).await, expected.join(" "), "{query}");
    }
}
