//! Products that are off sale.

use super::*;

#[tokio::test]
async fn a_server_that_remembers_a_product_follows_its_archiving_and_its_return() {
    let (deployment, _server, api) = open().await;
    let other = deployment.serve().await;
    let order = async || place(&other.api(), basket(&[("mug", 1)])).await;
    order().await.unwrap();

    archive(&api, "mug", true).await;
    let refused = order().await;
    assert_eq!((refused.reason(), refused.fact("sku")), ("PRODUCT_ARCHIVED".into(), "mug".into()));
    assert!(!other.log().contains("upgrade"), "{}", other.log());

    archive(&api, "mug", false).await;
    order().await.unwrap();
    assert_eq!(api.levels("mug").await, (998, 2));
}

#[tokio::test]
async fn the_open_orders_of_an_archived_product_go_on() {
    let (_deployment, server, api) = open().await;
    let (kept, dropped) = (api.place(&[("mug", 1)]).await, api.place(&[("mug", 2)]).await);
    archive(&api, "mug", true).await;

    pay(&server, &kept.id).await;
    let shipment = FulfillOrderRequest { order_id: kept.id, tracking: None };
    api.shop().fulfill_order(shipment).await.unwrap();
    api.shop().cancel_order(CancelOrderRequest { order_id: dropped.id }).await.unwrap();

    assert_eq!(api.levels("mug").await, (999, 0));
}

#[tokio::test]
async fn an_archived_product_is_listed_only_on_request_even_after_a_new_price() {
    let (_deployment, _server, api) = open().await;
    api.stock("tea", 400, 1).await;
    archive(&api, "mug", true).await;
    api.stock("mug", 950, 1).await;
    let list = async |include_archived, page_token| {
        let request = ListProductsRequest { include_archived, page_token, page_size: 1 };
        api.shop().list_products(request).await.map(tonic::Response::into_inner)
    };

    let (on_sale, all) =
        (list(false, "".into()).await.unwrap(), list(true, "".into()).await.unwrap());

    assert_eq!((&*on_sale.products[0].sku, &*on_sale.next_page_token), ("tea", ""));
    assert!(all.products[0].archived);
    assert_eq!(list(false, all.next_page_token).await.field(), "page_token");
}
