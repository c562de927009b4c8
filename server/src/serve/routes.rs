//! The gRPC services with the idempotency layer around them, and the plain HTTP routes.

use std::time::Duration;

use onceward_api::{
    FILE_DESCRIPTOR_SET,
    v1::{
        blog_service_server::BlogServiceServer, key_service_server,
        key_service_server::KeyServiceServer, order_service_server::OrderServiceServer,
    },
};
use onceward_idempotency::{Builder, Idempotency, IdempotencyLayer};
use sqlx::PgPool;
use tonic::service::Routes;
use tower::Layer;

use super::{health::Health, protocol::not_found};
use crate::{
    auth::Caller,
    blog::{Blog, CreatePost, RecordView, UpsertPost},
    database::Reader,
    keys::Keys,
    orders::CreateOrder,
    shop::Shop,
};

/// For health and reflection, which need no token.
const MAX_OPEN_REQUEST_BYTES: usize = 4 << 10;

/// Short, so that a row that stays locked holds up only the writes that need it.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// The layer with its grouped methods. `CreateOrder` is returned too, so that an order placed
/// outside a group uses the same product cache.
pub fn idempotency(
    pool: PgPool,
    reader: &Reader,
    order_expiry: Duration,
) -> (Builder, CreateOrder) {
    let owner = |request: &http::request::Parts| Ok(Caller::of(&request.extensions)?.key_owner());
    let builder = IdempotencyLayer::builder(pool, FILE_DESCRIPTOR_SET, owner);
    let (clock, reader) = (builder.clock(), reader.clone());
    let create_order = CreateOrder::new(order_expiry, clock.clone(), reader.clone());
    let builder = builder
        .exempt(key_service_server::SERVICE_NAME)
        .lock_timeout(LOCK_TIMEOUT)
        .group("/onceward.v1.BlogService/RecordView", RecordView)
        .group_prepared("/onceward.v1.BlogService/CreatePost", CreatePost(clock.clone()))
        .group_prepared("/onceward.v1.BlogService/UpsertPost", UpsertPost { clock, reader })
        .group_prepared("/onceward.v1.OrderService/CreateOrder", create_order.clone());
    (builder, create_order)
}

pub fn services(
    blog: Blog,
    shop: Shop,
    layer: &IdempotencyLayer,
    health: &Health,
) -> anyhow::Result<Idempotency> {
    // With google.rpc described too, grpcurl can show the details of an error.
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(BlogServiceServer::new(blog))
        .add_service(OrderServiceServer::new(shop))
        .add_service(KeyServiceServer::new(Keys(layer.clone())))
        .add_service(health.service().max_decoding_message_size(MAX_OPEN_REQUEST_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_OPEN_REQUEST_BYTES))
        .add_service(
            reflection().build_v1alpha()?.max_decoding_message_size(MAX_OPEN_REQUEST_BYTES),
        );
    Ok(layer.layer(routes.prepare()))
}

/// The plain HTTP routes. They are reached without a token, so each checks its own callers.
pub fn plain() -> axum::Router {
    axum::Router::new().fallback(async || not_found())
}
