//! One call at a time through each way in: gRPC, JSON, the Rust client and `onceward call`.

use std::{
    io::{Seek, Write},
    time::Instant,
};

use onceward::rpc::{json, methods::Method};
use onceward_api::v1::{list_orders_request::By, *};
use onceward_client::Client;
use prost::Message;
use uuid::Uuid;

use crate::{
    harness::{self, Api, Server, address, basket, eventually},
    load,
    report::{self, median},
    stage::Stage,
    work::{new_post, place},
};

const SAMPLES: usize = 9;
const MIB: usize = 1 << 20;

struct Ways<'a> {
    server: &'a Server,
    token: &'a str,
    api: Api,
    client: Client,
    http: reqwest::Client,
}

/// Prints a row. `$request` is evaluated before each call, and is not timed.
macro_rules! row {
    ($ways:expr, $name:expr, $service:ident.$method:ident, $path:literal, $request:expr) => {
        $ways
            .row(
                $name,
                $path,
                async || $request,
                async |request| drop($ways.api.$service().$method(request).await.unwrap()),
                async |request| drop($ways.client.$method(request).await.unwrap()),
            )
            .await
    };
}

pub async fn table(stage: &Stage) {
    stage.clear_posts().await;
    stage.reset().await;
    let server = &stage.deployment.serve().await;
    let (api, client, http) = (server.api(), server.client(), reqwest::Client::new());
    let ways = Ways { server, token: &stage.deployment.token, api, client, http };
    report::header(&["Median ms", "gRPC", "JSON", "Rust client", "`onceward call`"]);
    shop(&ways).await;
    blog(stage, &ways).await;
    stage.clear_posts().await;
    stage.reset().await;
}

async fn blog(stage: &Stage, ways: &Ways<'_>) {
    let api = &ways.api;
    for (size, bytes, word) in [("2 KiB", 2048, "small"), ("1 MiB", MIB, "large")] {
        let create = async || {
            let mut post = new_post(bytes - 10);
            post.content += &format!(" {word}");
            api.create(post).await.id
        };
        let id = create().await;
        for _ in 0..24 {
            create().await;
            let post = Post { id: id.clone(), title: new_post(0).slug, ..Default::default() };
            let request = UpdatePostRequest { post: Some(post), update_mask: None };
            api.blog().update_post(request).await.unwrap();
        }
        let waiting = "onceward.post_index_queue";
        eventually("all is indexed", async || stage.deployment.count(waiting).await == 0).await;

        row!(
            ways,
            &format!("SearchPosts, 20 of {size}"),
            blog.search_posts,
            "BlogService/SearchPosts",
            SearchPostsRequest { query: word.into(), ..Default::default() }
        );
        let view = PostView::Full.into();
        row!(
            ways,
            &format!("ListPostRevisions, a page of {size}"),
            blog.list_post_revisions,
            "BlogService/ListPostRevisions",
            ListPostRevisionsRequest { post_id: id.clone(), view, ..Default::default() }
        );
        row!(
            ways,
            &format!("RestorePost, {size}"),
            blog.restore_post,
            "BlogService/RestorePost",
            {
                let delete = DeletePostRequest { id: id.clone(), ..Default::default() };
                api.blog().delete_post(delete).await.unwrap();
                RestorePostRequest { id: id.clone(), ..Default::default() }
            }
        );
        row!(
            ways,
            &format!("DeletePost with `purge`, {size}"),
            blog.delete_post,
            "BlogService/DeletePost",
            DeletePostRequest { id: create().await, purge: true, ..Default::default() }
        );
    }
    row!(
        ways,
        "CountPosts",
        blog.count_posts,
        "BlogService/CountPosts",
        CountPostsRequest { by: PostGrouping::Month.into(), ..Default::default() }
    );
}

async fn shop(ways: &Ways<'_>) {
    let order = async |customer: &str, lines: usize| {
        let skus = Vec::from_iter((0..lines).map(|number| format!("sku-{number}")));
        let basket = basket(&Vec::from_iter(skus.iter().map(|sku| (&**sku, 1))));
        let (customer_id, email) = (customer.to_owned(), format!("{customer}@example.com"));
        place(&ways.api, CreateOrderRequest { customer_id, email, ..basket }).await
    };
    for orders in [1, 100] {
        let name = format!("EraseCustomer, {orders} orders");
        row!(ways, &name, shop.erase_customer, "OrderService/EraseCustomer", {
            let customer_id = Uuid::new_v4().to_string();
            futures_util::future::join_all((0..orders).map(|_| order(&customer_id, 2))).await;
            EraseCustomerRequest { customer_id }
        });
    }
    for lines in [1, 250] {
        let id = order("editor", lines).await;
        row!(
            ways,
            &format!("UpdateOrder, {lines} lines"),
            shop.update_order,
            "OrderService/UpdateOrder",
            {
                let shipping_address = address(&Uuid::new_v4().to_string());
                let order = Some(Order { id: id.clone(), shipping_address, ..Default::default() });
                UpdateOrderRequest { order, update_mask: None }
            }
        );
    }
    futures_util::future::join_all((0..1000).map(|_| order("regular", 2))).await;
    for page_size in [20, 1000] {
        let by = Some(By::Email("Regular@example.com".into()));
        row!(
            ways,
            &format!("ListOrders by email, {page_size}"),
            shop.list_orders,
            "OrderService/ListOrders",
            ListOrdersRequest { by: by.clone(), page_size, ..Default::default() }
        );
    }
}

impl Ways<'_> {
    async fn row<R: Message>(
        &self,
        name: &str,
        method: &str,
        request: impl AsyncFn() -> R,
        grpc: impl AsyncFn(R),
        client: impl AsyncFn(R),
    ) {
        let path = format!("/onceward.v1.{method}");
        let text = |request: R| {
            let mut text = Vec::new();
            json::print(&Method::at(&path).unwrap().input, &request.encode_to_vec(), &mut text)
                .unwrap();
            text
        };
        let mut times: [Vec<f64>; 4] = Default::default();
        for sample in 0..SAMPLES * times.len() {
            let (way, request) = (sample % times.len(), request().await);
            let call = async {
                match way {
                    0 => grpc(request).await,
                    1 => self.post(&path, text(request)).await,
                    2 => client(request).await,
                    _ => self.run_call(method, &text(request)).await,
                }
            };
            times[way].push(load::milliseconds(call).await);
        }
        let cells = times.map(|times| format!("{:.1}", median(times)));
        report::row(&[&[name.to_owned()], &cells[..]].concat());
    }

    async fn post(&self, path: &str, body: Vec<u8>) {
        let request = (self.http.post(format!("{}{path}", self.server.url)))
            .bearer_auth(self.token)
            .header("content-type", "application/json")
            .header("idempotency-key", Uuid::now_v7().to_string());
        let response = request.body(body).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap();
    }

    async fn run_call(&self, method: &str, request: &[u8]) {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(request).unwrap();
        input.rewind().unwrap();
        let mut command = harness::command();
        command.args(["call", method, "-", "--server", &self.server.url, "--token", self.token]);
        harness::run(command.stdin(input)).await.success();
    }
}

/// The commands that work on the database itself.
pub async fn upkeep(stage: &Stage) {
    report::header(&["Posts", "`backup`, s", "`restore`, s", "`client rotate`, s"]);
    stage.deployment.add_client("rotated", &[onceward::auth::Scope::All]).await;
    stage.clear_posts().await;
    for posts in [1000, stage.options.posts] {
        stage.ensure_posts(posts).await;
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("site.dump").display().to_string();
        let mut cells = vec![posts.to_string()];
        for command in [
            &["backup", &file][..],
            &["restore", &file, "--overwrite"],
            &["client", "rotate", "rotated", "--grace", "1h"],
        ] {
            let start = Instant::now();
            stage.deployment.run(command).await.success();
            cells.push(format!("{:.2}", start.elapsed().as_secs_f64()));
        }
        report::row(&cells);
    }
    stage.clear_posts().await;
}
