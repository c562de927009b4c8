//! ListOrders.

use onceward_api::v1::list_orders_request::By;
use prost::Message;
use prost_types::Timestamp;

use super::*;

async fn pages(api: &Api, by: Option<By>, page_size: i32) -> Vec<ListOrdersResponse> {
    pages_of(api, ListOrdersRequest { by, page_size, ..Default::default() }).await
}

async fn pages_of(api: &Api, mut request: ListOrdersRequest) -> Vec<ListOrdersResponse> {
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

    api.shop().erase_customer(EraseCustomerRequest { customer_id: "ada".into() }).await.unwrap();
    let shrunk = self::pages(&api, None, 1000).await;
    assert_eq!((shrunk.len(), ids(shrunk).len()), (1, 50));
}

#[tokio::test]
async fn orders_are_found_by_their_present_email_in_any_case() {
    let (_deployment, _server, api) = open().await;
    let mut placed = Vec::new();
    for email in ["Kim@Example.com", "", "kim@example.com", "kim@example.org", "Юля@BÜCHER.example"]
    {
        let request = CreateOrderRequest { email: email.into(), ..basket(&[("mug", 1)]) };
        placed.push(place(&api, request).await.unwrap().id);
    }
    let email = "KIM@example.com".into();
    update(&api, Order { id: placed[3].clone(), email, ..Default::default() }, &[]).await.unwrap();
    let find = async |email: &str| ids(pages(&api, Some(By::Email(email.into())), 2).await);

    assert_eq!(find("kim@EXAMPLE.com").await, [&*placed[3], &placed[2], &placed[0]]);
    assert_eq!(find("юЛЯ@bücher.example").await, [&*placed[4]]);
    assert_eq!(find("ЮЛЯ@bu\u{308}cher.example").await, [&*placed[4]]);
    assert!(find("юля@bucher.example").await.is_empty());
    assert!(find("kim@example.org").await.is_empty() && find("%").await.is_empty());
}

#[tokio::test]
async fn a_range_of_time_has_its_start_and_not_its_end_beside_any_filter() {
    let (_deployment, _server, api) = open().await;
    let request = CreateOrderRequest { email: "ada@example.com".into(), ..basket(&[("mug", 1)]) };
    let mut orders = Vec::new();
    for _ in 0..4 {
        orders.insert(0, place(&api, request.clone()).await.unwrap());
    }
    let instant = |time: Timestamp| (time.seconds, time.nanos);
    let at = |index: usize| orders[index].create_time.unwrap();
    let just_after = |time: Timestamp| Timestamp { nanos: time.nanos + 1, ..time };
    let (ancient, distant) =
        (Timestamp::date(1, 1, 1).unwrap(), Timestamp::date(9999, 1, 1).unwrap());
    let filters = [
        None,
        Some(By::CustomerId("ada".into())),
        Some(By::State(OrderState::PendingPayment.into())),
        Some(By::Email(request.email)),
    ];

    for (start, end) in
        [(at(2), at(0)), (just_after(at(2)), just_after(at(0))), (at(1), at(1)), (ancient, distant)]
    {
        let is_in = |it: &&Order| {
            (instant(start)..instant(end)).contains(&instant(it.create_time.unwrap()))
        };
        let expected = Vec::from_iter(orders.iter().filter(is_in).map(|order| &*order.id));
        for by in filters.clone() {
            let (start_time, end_time) = (Some(start), Some(end));
            let range =
                ListOrdersRequest { by, start_time, end_time, page_size: 1, ..Default::default() };
            assert_eq!(ids(pages_of(&api, range).await), expected);
        }
    }
    let page_token = pages(&api, None, 1).await.remove(0).next_page_token;
    let narrowed = ListOrdersRequest { page_token, end_time: Some(at(2)), ..Default::default() };
    assert_eq!(api.shop().list_orders(narrowed).await.field(), "page_token");
    let (start_time, end_time) = (Some(distant), Some(ancient));
    let reversed = ListOrdersRequest { start_time, end_time, ..Default::default() };
    assert_eq!(api.shop().list_orders(reversed).await.field(), "end_time");
}
