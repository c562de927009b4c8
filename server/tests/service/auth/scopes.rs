//! What each scope allows.

use onceward::{
    auth::Scope::{self, *},
    rpc::descriptors::DESCRIPTORS,
};
use onceward_api::v1::*;
use tonic::Code;

use crate::harness::*;

const EVERY_SCOPE: &[Scope] =
    &[BlogRead, BlogPreview, BlogWrite, ProductsRead, OrdersRead, OrdersWrite, OrdersManage, All];

/// Each method, after the scopes that may call it.
const ALLOWED: [(&[Scope], &str, &[&str]); 8] = [
    (
        &[BlogWrite, All],
        "BlogService",
        &["CreatePost", "UpsertPost", "UpdatePost", "DeletePost", "RestorePost"],
    ),
    (&[BlogPreview, BlogWrite, All], "BlogService", &["ListPostRevisions"]),
    (
        &[BlogRead, BlogPreview, BlogWrite, All],
        "BlogService",
        &["RecordView", "GetPost", "ListPosts", "StreamPosts", "SearchPosts", "CountPosts"],
    ),
    (
        &[OrdersManage, All],
        "OrderService",
        &[
            "UpsertProduct",
            "AdjustStock",
            "FulfillOrder",
            "RefundOrder",
            "UpdateOrder",
            "EraseCustomer",
        ],
    ),
    (
        &[OrdersWrite, OrdersManage, All],
        "OrderService",
        &["CreateOrder", "PayOrder", "CancelOrder"],
    ),
    (&[OrdersRead, OrdersWrite, OrdersManage, All], "OrderService", &["GetOrder", "ListOrders"]),
    (
        &[ProductsRead, OrdersRead, OrdersWrite, OrdersManage, All],
        "OrderService",
        &["GetProduct", "ListProducts"],
    ),
    (EVERY_SCOPE, "KeyService", &["GetKey", "SettleKey"]),
];

fn methods() -> impl Iterator<Item = (String, &'static [Scope])> {
    ALLOWED.into_iter().flat_map(|(scopes, service, methods)| {
        methods.iter().map(move |method| (format!("{service}/{method}"), scopes))
    })
}

#[tokio::test]
async fn every_method_needs_a_token_and_admits_exactly_its_scopes() {
    let declared: usize = DESCRIPTORS.services().map(|service| service.methods().len()).sum();
    assert_eq!(methods().count(), declared, "a method is missing from the table");
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;

    for &scope in EVERY_SCOPE {
        let api = Api::new(&server.url, &deployment.add_client(&scope.to_string(), &[scope]).await);
        for (method, allowed) in methods() {
            let code = api.raw(&method, &[], &[]).await.status().code();
            assert_ne!(code, Code::Unauthenticated);
            assert_eq!(
                code != Code::PermissionDenied,
                allowed.contains(&scope),
                "{scope} {method}"
            );
        }
    }
    let nobody = Api::new(&server.url, "");
    for (method, _) in methods() {
        assert_eq!(nobody.raw(&method, &[], &[]).await.status().code(), Code::Unauthenticated);
    }
}

#[tokio::test]
async fn a_client_that_has_lost_a_scope_gets_neither_a_replay_nor_the_recorded_answer() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let request = CreatePostRequest { post: Some(published("hello")) };
    let create = async || api.blog().create_post(keyed("once", request.clone())).await;
    create().await.unwrap();

    // A scope that this release does not know grants nothing.
    deployment.execute("UPDATE onceward.clients SET scopes = '{blog.read, blog.admin}'").await;
    eventually("the replay is refused", async || create().await.is_err()).await;
    assert_eq!(create().await.fact("scope"), "blog.write");
    let recorded = api.keys().get_key(GetKeyRequest { key: "once".into() }).await;
    assert_eq!(recorded.reason(), "PERMISSION_DENIED");
}
