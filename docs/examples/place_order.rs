//! Stocks a product and orders it. Run it again, and it gets the same order.
//!
//! This is the `src/main.rs` of a crate that depends on `onceward-client` and on `tokio` with the
//! features `macros` and `rt-multi-thread`.

use std::{env, error::Error};

use onceward_client::{Client, v1::*};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = env::var("ONCEWARD_SERVER").unwrap_or("http://127.0.0.1:50051".into());
    let token = env::var("ONCEWARD_TOKEN").map_err(|_| "set ONCEWARD_TOKEN to a token")?;
    let client = Client::new(&server, &token)?;

    let product = Product {
        sku: "saucer".into(),
        name: "Saucer".into(),
        price: Some(Money { currency_code: "USD".into(), minor_units: 400 }),
        ..Default::default()
    };
    let upsert = UpsertProductRequest { product: Some(product), ..Default::default() };
    client.upsert_product(upsert).await?;
    let delivery = AdjustStockRequest { sku: "saucer".into(), delta: 10, ..Default::default() };
    client.adjust_stock(delivery).key("saucer-delivery-1").await?;

    let request = CreateOrderRequest {
        customer_id: "customer-1".into(),
        lines: vec![OrderLine { sku: "saucer".into(), quantity: 2, ..Default::default() }],
        ..Default::default()
    };
    let order = client.create_order(request).key("saucer-checkout-1").await?;
    println!("order {}, replayed: {}", order.id, order.replayed);
    Ok(())
}
