//! The catalogue and its stock.

use prost::Message;
use prost_types::{Struct, Value};

use super::*;

#[tokio::test]
async fn an_upsert_sets_the_name_and_price_but_never_the_stock() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 5).await;

    let product = Product {
        sku: "mug".into(),
        name: "Big".into(),
        price: usd(1),
        available: 99,
        reserved: 9,
        ..Default::default()
    };
    let request = UpsertProductRequest { product: Some(product.clone()), update_mask: None };
    let stored = api.shop().upsert_product(request).await.unwrap().into_inner();

    assert_eq!(stored, Product { available: 5, reserved: 0, ..product });
}

#[tokio::test]
async fn stock_moves_once_for_a_key_and_stays_within_its_bounds() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 5).await;
    let adjust = async |key: &str, sku: &str, delta| {
        api.shop()
            .adjust_stock(keyed(
                key,
                AdjustStockRequest { sku: sku.into(), delta, expected_available: None },
            ))
            .await
    };

    for _ in 0..2 {
        assert_eq!(adjust("a", "mug", -2).await.unwrap().get_ref().available, 3);
    }
    assert_eq!(adjust("b", "mug", -4).await.fact("available"), "3");
    assert_eq!(adjust("c", "mug", i64::MIN).await.reason(), "OUT_OF_STOCK");
    assert_eq!(adjust("d", "mug", i64::MAX).await.reason(), "AMOUNT_TOO_LARGE");
    assert_eq!(adjust("e", "cup", 1).await.reason(), "NOT_FOUND");
    assert_eq!(api.levels("mug").await, (3, 0));
}

#[tokio::test]
async fn an_invalid_product_is_refused_by_field() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let mug =
        || Product { sku: "mug".into(), name: "Mug".into(), price: usd(1), ..Default::default() };
    let one = |code: &str| Some(Money { currency_code: code.into(), minor_units: 1 });

    for (field, product) in [
        ("product", None),
        ("product.sku", Some(Product { sku: " ".into(), ..mug() })),
        ("product.sku", Some(Product { sku: "x".repeat(256), ..mug() })),
        ("product.name", Some(Product { name: "a\0b".into(), ..mug() })),
        ("product.price", Some(Product { price: None, ..mug() })),
        ("product.price.minor_units", Some(Product { price: usd(-1), ..mug() })),
        ("product.price.currency_code", Some(Product { price: one("usd"), ..mug() })),
        ("product.price.currency_code", Some(Product { price: one("UDS"), ..mug() })),
    ] {
        let answer = server
            .api()
            .shop()
            .upsert_product(UpsertProductRequest { product, update_mask: None })
            .await;
        assert_eq!(answer.field(), field);
    }
}

#[tokio::test]
async fn products_are_listed_by_sku_across_pages() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    for sku in ["b", "é", "a'; --", "Z"] {
        api.stock(sku, 1, 1).await;
    }
    let page = async |page_token| {
        let request = ListProductsRequest { page_size: 2, page_token, ..Default::default() };
        let page = api.shop().list_products(request).await.unwrap().into_inner();
        (
            page.products.into_iter().map(|product| product.sku).collect::<Vec<_>>(),
            page.next_page_token,
        )
    };

    let (first, token) = page(String::new()).await;
    let (second, end) = page(token).await;

    assert_eq!([first, second].concat(), ["Z", "a'; --", "b", "é"]);
    assert_eq!(end, "");
}

#[tokio::test]
async fn a_stored_product_in_an_unknown_currency_can_still_be_edited_sold_and_refunded() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--sandbox-payments"]).await;
    let client = server.client();
    server.api().stock("mug", 900, 5).await;
    deployment.execute("UPDATE onceward.products SET currency = 'HRK'").await;
    let money = |code: &str, minor_units| Some(Money { currency_code: code.into(), minor_units });
    let reprice = async |price| {
        let product =
            Product { sku: "mug".into(), name: "Mug".into(), price, ..Default::default() };
        server
            .api()
            .shop()
            .upsert_product(UpsertProductRequest { product: Some(product), update_mask: None })
            .await
    };

    assert_eq!(reprice(money("UDS", 700)).await.field(), "product.price.currency_code");
    reprice(money("HRK", 700)).await.unwrap();
    let request = CreateOrderRequest { expected_total: money("HRK", 700), ..basket(&[("mug", 1)]) };
    let order_id = client.create_order(request).await.unwrap().message.id;
    let payment_method = "pm_card_visa".into();
    client
        .pay_order(PayOrderRequest {
            order_id: order_id.clone(),
            payment_method,
            ..Default::default()
        })
        .await
        .unwrap();
    let refund = RefundOrderRequest { order_id, amount: money("HRK", 1), ..Default::default() };
    assert_eq!(client.refund_order(refund).await.unwrap().message.refunded, money("HRK", 1));
    reprice(money("EUR", 93)).await.unwrap();
}

#[tokio::test]
async fn an_upsert_writes_what_its_mask_names_or_else_keeps_the_fields_that_are_not_set() {
    let (_deployment, _server, api) = open().await;
    let bare = |sku: &str| Product { sku: sku.into(), ..Default::default() };
    let extra = Some(Struct { fields: [("colour".into(), "red".into())].into() });
    let described =
        Product { description: "Holds tea".into(), extra, price: usd(1), ..bare("mug") };

    let stored = upsert(&api, described.clone(), &["description", "extra", "available"]).await;
    let expected =
        Product { name: "The mug".into(), price: usd(900), available: 1000, ..described };
    assert_eq!(stored.unwrap(), expected);
    assert_eq!(api.stock("mug", 900, 0).await, expected);
    let cleared = upsert(&api, bare("mug"), &["extra"]).await.unwrap();
    assert_eq!(cleared, Product { extra: None, ..expected.clone() });

    assert_eq!(upsert(&api, bare("cup"), &["archived"]).await.reason(), "NOT_FOUND");
    let cup = Product { sku: "cup".into(), available: 0, ..expected };
    assert_eq!(upsert(&api, cup.clone(), &["price"]).await.unwrap(), cup);

    let extra = Some(Struct { fields: [("kindless".into(), Value::default())].into() });
    for (field, product, path) in [
        ("update_mask", bare("mug"), "colour"),
        ("product.name", bare("mug"), "name"),
        ("product.price", bare("mug"), "price"),
        ("product.extra", Product { extra, ..bare("mug") }, "extra"),
        (
            "product.description",
            Product { description: "x".repeat(65_537), ..bare("mug") },
            "description",
        ),
    ] {
        assert_eq!(upsert(&api, product, &[path]).await.field(), field);
    }
}

#[tokio::test]
async fn a_stock_take_is_refused_if_the_stock_has_moved_since_it_was_read() {
    let (_deployment, _server, api) = open().await;
    let count = async |expected, delta| {
        let (sku, expected_available) = ("mug".into(), Some(expected));
        api.shop().adjust_stock(AdjustStockRequest { sku, delta, expected_available }).await
    };
    api.place(&[("mug", 1)]).await;

    for stale in [count(1000, -1000).await, count(0, 5).await] {
        assert_eq!(
            (stale.reason(), stale.fact("available")),
            ("STOCK_CHANGED".into(), "999".into())
        );
    }
    assert_eq!(count(999, -999).await.unwrap().get_ref().available, 0);
    assert_eq!(count(0, 5).await.unwrap().get_ref().available, 5);
}

#[tokio::test]
async fn a_page_of_large_products_ends_early_and_loses_none() {
    let (deployment, _server, api) = open().await;
    deployment
        .execute(
            "INSERT INTO onceward.products (sku, name, currency, price, description)
             SELECT n, 'Large', 'USD', 1, repeat('x', 60000) FROM generate_series(1, 50) AS n",
        )
        .await;
    let page = async |page_token| {
        let request = ListProductsRequest { page_size: 1000, page_token, ..Default::default() };
        api.shop().list_products(request).await.unwrap().into_inner()
    };

    let first = page(String::new()).await;
    let second = page(first.next_page_token.clone()).await;

    assert!(first.encoded_len() <= 2 << 20);
    assert_eq!((first.products.len() + second.products.len(), &*second.next_page_token), (51, ""));
}
