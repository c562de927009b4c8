//! OrderService, apart from payments.

mod archiving;
mod checkout;
mod editing;
mod erasure;
mod life;
mod listing;
mod placing;
mod products;
mod upgrade;

use onceward_api::v1::*;
use tonic::Status;

use crate::harness::*;

/// A server that takes payments and sells mugs at 9 dollars. Nothing delivers its events.
async fn open() -> (Deployment, Server, Api) {
    let deployment = Deployment::new().await;
    let destinations = "('webhook', 'infinity'), ('email', 'infinity')";
    deployment.execute(&format!("INSERT INTO onceward.destinations VALUES {destinations}")).await;
    let server = deployment.serve_with(&["--sandbox-payments", "--lease", "3s"]).await;
    let api = server.api();
    api.stock("mug", 900, 1000).await;
    (deployment, server, api)
}

async fn place(api: &Api, request: CreateOrderRequest) -> Result<Order, Status> {
    Ok(api.shop().create_order(request).await?.into_inner())
}

async fn update(api: &Api, order: Order, paths: &[&str]) -> Result<Order, Status> {
    let request = UpdateOrderRequest { order: Some(order), update_mask: mask(paths) };
    Ok(api.shop().update_order(request).await?.into_inner())
}

async fn upsert(api: &Api, product: Product, paths: &[&str]) -> Result<Product, Status> {
    let request = UpsertProductRequest { product: Some(product), update_mask: mask(paths) };
    Ok(api.shop().upsert_product(request).await?.into_inner())
}

async fn archive(api: &Api, sku: &str, archived: bool) {
    let product = Product { sku: sku.into(), archived, ..Default::default() };
    upsert(api, product, &["archived"]).await.unwrap();
}

async fn pay(server: &Server, order_id: &str) -> Order {
    let (order_id, payment_method) = (order_id.into(), "pm_card_visa".into());
    let request = PayOrderRequest { order_id, payment_method, ..Default::default() };
    server.client().pay_order(request).await.unwrap().message
}

async fn refund(server: &Server, order_id: &str, cents: i64) -> Order {
    let (order_id, amount) = (order_id.into(), usd(cents));
    let request = RefundOrderRequest { order_id, amount, ..Default::default() };
    server.client().refund_order(request).await.unwrap().message
}
