//! ListOrders.

use onceward_api::v1::{list_orders_request::By, *};
use prost::Message;

use crate::harness::*;

async fn pages(api: &Api, by: Option<By>, page_size: i32) -> Vec<ListOrdersResponse> {
    let mut request =
        ListOrdersRequest { by, page_size, page_token: String::new(), ..Default::default() };
    let mut pages = Vec::new();
    loop {
        let page = api.shop().list_orders(request.clone()).await.unwrap().into_inner();
        request.page_token = page.next_page_token.clone();
        pages.push(page);
        if request.page_token.is_empty() {
            return pages;
        }
    }
}

fn ids(pages: Vec<ListOrdersResponse>) -> Vec<String> {
    pages.into_iter().flat_map(|page| page.orders).map(|order| order.id).collect()
}

#[tokio::test]
async fn orders_are_listed_newest_first_by_customer_or_state() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 50).await;
    let mut placed = Vec::new();
    for customer in ["ada", "bob", "ada", "bob", "ada"] {
        let request = CreateOrderRequest { customer_id: customer.into(), ..basket(&[("mug", 1)]) };
        placed.insert(0, api.shop().create_order(request).await.unwrap().into_inner().id);
    }
    api.shop().cancel_order(CancelOrderRequest { order_id: placed[2].clone() }).await.unwrap();

    let (bob, cancelled) = (By::CustomerId("bob".into()), By::State(OrderState::Cancelled.into()));
    assert_eq!(ids(pages(&api, None, 2).await), placed);
    assert_eq!(ids(pages(&api, Some(bob.clone()), 1).await), [&*placed[1], &placed[3]]);
    assert_eq!(ids(pages(&api, Some(cancelled), 0).await), [&*placed[2]]);

    let page_token = pages(&api, Some(bob), 1).await.remove(0).next_page_token;
    let borrowed = api
        .shop()
        .list_orders(ListOrdersRequest { by: None, page_size: 1, page_token, ..Default::default() })
        .await;
    assert_eq!(borrowed.field(), "page_token");
}

#[tokio::test]
async fn a_page_of_large_orders_ends_early_and_loses_none() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 50).await;
    let metadata = [("note".to_owned(), "x".repeat(60_000))].into();
    let request = CreateOrderRequest { metadata, ..basket(&[("mug", 1)]) };
    for _ in 0..50 {
        api.shop().create_order(request.clone()).await.unwrap();
    }

    let pages = pages(&api, None, 1000).await;

    assert_eq!(pages.len(), 2);
    assert!(pages.iter().all(|page| page.encoded_len() <= 2 << 20));
    assert_eq!(ids(pages).len(), 50);
}
