//! Every other RPC, on small and large inputs, with no baseline.

use std::{cell::RefCell, time::Duration};

use onceward::rpc::paging;
use onceward_api::v1::{post_filter::By, *};

use crate::{
    harness::{Api, basket, keyed, usd},
    load, report,
    stage::{PRODUCTS, Stage, post_id},
    work::{new_post, place, random_order},
};

const RUN: Duration = Duration::from_secs(1);
const MIB: usize = 1 << 20;

/// Prints the latency of a lone caller, and the rate of sixteen.
async fn time(api: &Api, name: &str, call: impl AsyncFn()) {
    let through = [api];
    let alone = load::drive(&through, 1, RUN, async |_| call().await).await;
    let together = load::drive(&through, 16, RUN, async |_| call().await).await;
    report::row(&[
        name.to_owned(),
        report::latencies(&[alone]),
        format!("{:.0}", together.per_second),
    ]);
}

pub async fn table(stage: &Stage) {
    stage.ensure_posts(stage.options.posts).await;
    stage.reset().await;
    let server = stage.deployment.serve_with(&["--sandbox-payments"]).await;
    report::header(&["Call", "One caller, p50 / p99 ms", "16 callers /s"]);
    listings(&server.api()).await;
    edits(&server.api(), stage.options.posts).await;
    shop(&server.api()).await;
}

async fn listings(api: &Api) {
    let page = |by, page_size, view: PostView| ListPostsRequest {
        filter: Some(PostFilter { by, ..Default::default() }),
        view: view.into(),
        page_size,
        ..Default::default()
    };
    let basic = |by| page(by, 20, PostView::Basic);
    let everything = serde_json::json!({"by": "Nothing", "state": "visible"});
    let last_hundred = (1_577_836_900_000_000_i64, uuid::Uuid::max());
    let deep =
        ListPostsRequest { page_token: paging::token(&everything, &last_hundred), ..basic(None) };
    for (name, request) in [
        ("ListPosts, the first page", basic(None)),
        ("ListPosts, among the oldest", deep),
        ("ListPosts, one author", basic(Some(By::AuthorId("author-7".into())))),
        ("ListPosts, a rare tag", basic(Some(By::Tag("rare".into())))),
        ("ListPosts, 1,000 with content", page(None, 1000, PostView::Full)),
    ] {
        time(api, name, async || {
            assert!(
                !api.blog().list_posts(request.clone()).await.unwrap().get_ref().posts.is_empty()
            );
        })
        .await;
    }
}

async fn edits(api: &Api, posts: u32) {
    time(api, "UpdatePost, the title", async || {
        let (id, title) = (post_id(fastrand::u32(..posts)), fastrand::u64(..).to_string());
        let post = Some(Post { id, title, ..Default::default() });
        api.blog().update_post(UpdatePostRequest { post, update_mask: None }).await.unwrap();
    })
    .await;
    time(api, "UpsertPost of 2 KiB, then DeletePost", async || {
        let upsert = UpsertPostRequest { post: Some(new_post(2048)), ..Default::default() };
        let id = api.blog().upsert_post(upsert).await.unwrap().into_inner().id;
        api.blog().delete_post(DeletePostRequest { id, ..Default::default() }).await.unwrap();
    })
    .await;
    time(api, "RecordView, any post", async || {
        let post_id = post_id(fastrand::u32(..posts));
        api.blog().record_view(RecordViewRequest { post_id }).await.unwrap();
    })
    .await;
    let large = RefCell::new(Vec::new());
    time(api, "CreatePost, 1 MiB", async || {
        let id = api.create(new_post(MIB)).await.id;
        large.borrow_mut().push(id);
    })
    .await;
    time(api, "GetPost, 1 MiB", async || {
        let by = fastrand::choice(&*large.borrow()).cloned().map(get_post_request::By::Id);
        api.blog().get_post(GetPostRequest { by, include_hidden: false }).await.unwrap();
    })
    .await;
}

async fn shop(api: &Api) {
    let sku = || format!("sku-{}", fastrand::u32(..PRODUCTS));
    let order = async || place(api, random_order(&mut fastrand::Rng::new())).await;
    time(api, "UpsertProduct, then AdjustStock", async || drop(api.stock(&sku(), 100, 1).await))
        .await;
    time(api, "GetProduct", async || _ = api.levels(&sku()).await).await;
    time(api, "ListProducts, 1,000", async || {
        let request = ListProductsRequest { page_size: 1000, ..Default::default() };
        api.shop().list_products(request).await.unwrap();
    })
    .await;
    time(api, "CreateOrder, 250 lines", async || {
        let skus: Vec<_> = std::iter::repeat_with(sku).take(250).collect();
        place(api, basket(&skus.iter().map(|sku| (&**sku, 1)).collect::<Vec<_>>())).await;
    })
    .await;
    time(api, "CreateOrder, then CancelOrder", async || {
        api.shop().cancel_order(CancelOrderRequest { order_id: order().await }).await.unwrap();
    })
    .await;
    time(api, "CreateOrder, PayOrder, FulfillOrder and RefundOrder, in the sandbox", async || {
        let order_id = order().await;
        let payment = PayOrderRequest {
            order_id: order_id.clone(),
            payment_method: "pm_card_visa".into(),
            ..Default::default()
        };
        api.shop().pay_order(payment).await.unwrap();
        api.shop()
            .fulfill_order(FulfillOrderRequest { order_id: order_id.clone(), tracking: None })
            .await
            .unwrap();
        let refund = RefundOrderRequest { order_id, amount: usd(50), ..Default::default() };
        api.shop().refund_order(refund).await.unwrap();
    })
    .await;
    let known = api.shop().create_order(keyed("known", basket(&[("sku-0", 1)]))).await.unwrap();
    time(api, "GetOrder", async || drop(api.order(&known.get_ref().id).await)).await;
    time(api, "ListOrders, 20", async || {
        drop(api.shop().list_orders(ListOrdersRequest::default()).await.unwrap())
    })
    .await;
    time(api, "GetKey", async || {
        drop(api.keys().get_key(GetKeyRequest { key: "known".into() }).await.unwrap())
    })
    .await;
}
