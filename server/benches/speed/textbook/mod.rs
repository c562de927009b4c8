//! The baseline: what a good engineer writes from the usual recipe, with tonic and sqlx.
//!
//! A write is one transaction that claims, works, records and commits. A read is one query. It has
//! Onceward's schema, session settings, allocator and compiler settings, prepared statements, and
//! a pool that does not ping before use. It has no router, scopes, limits or validation to pay for.

mod edits;
mod once;
mod reads;
pub mod sql;
mod writes;

use std::{convert::Infallible, env, process::Stdio};

use http::{Request, Response};
use sqlx::{Executor, PgPool, postgres::PgPoolOptions};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use tonic::{
    Status,
    body::Body,
    server::Grpc,
    transport::{Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;

use crate::stage::Stage;

/// The baseline in a process of its own.
pub struct Textbook {
    pub url: String,
    _process: Child,
}

impl Textbook {
    pub async fn start(stage: &Stage, pool_size: u32) -> Self {
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--textbook", &pool_size.to_string()])
            .env("DATABASE_URL", &stage.deployment.url)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await;
        Self { url: url.unwrap().unwrap(), _process: process }
    }
}

#[tokio::main]
pub async fn serve(pool_size: u32) {
    let pool = PgPoolOptions::new()
        .max_connections(pool_size)
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(onceward::database::SESSION).await.map(drop) })
        })
        .connect_lazy_with(
            onceward::database::parse_url(&env::var("DATABASE_URL").unwrap()).unwrap(),
        );
    let pool: &'static PgPool = Box::leak(Box::new(pool));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    println!("http://{}", incoming.local_addr().unwrap());
    let service =
        tower::service_fn(
            move |request| async move { Ok::<_, Infallible>(route(pool, request).await) },
        );
    Server::builder().serve_with_incoming(service, incoming).await.unwrap();
}

async fn route(pool: &'static PgPool, request: Request<Body>) -> Response<Body> {
    macro_rules! unary {
        ($handler:path) => {{
            let handler = tower::service_fn(move |request| async move {
                let response = $handler(pool, request).await;
                response
                    .map(tonic::Response::new)
                    .map_err(|error| Status::internal(error.to_string()))
            });
            Box::pin(Grpc::new(ProstCodec::default()).unary(handler, request)).await
        }};
    }
    match request.uri().path() {
        "/onceward.v1.OrderService/CreateOrder" => unary!(writes::create_order),
        "/onceward.v1.BlogService/CreatePost" => unary!(writes::create_post),
        "/onceward.v1.BlogService/RecordView" => unary!(writes::record_view),
        "/onceward.v1.BlogService/UpsertPost" => unary!(edits::upsert_post),
        "/onceward.v1.BlogService/UpdatePost" => unary!(edits::update_post),
        "/onceward.v1.BlogService/DeletePost" => unary!(edits::delete_post),
        "/onceward.v1.OrderService/UpsertProduct" => unary!(edits::upsert_product),
        "/onceward.v1.OrderService/AdjustStock" => unary!(edits::adjust_stock),
        "/onceward.v1.OrderService/CancelOrder" => unary!(edits::cancel_order),
        "/onceward.v1.OrderService/FulfillOrder" => unary!(edits::fulfill_order),
        "/onceward.v1.BlogService/GetPost" => unary!(reads::get_post),
        "/onceward.v1.BlogService/ListPosts" => unary!(reads::list_posts),
        _ => Status::unimplemented("the benchmark does not call this").into_http(),
    }
}
