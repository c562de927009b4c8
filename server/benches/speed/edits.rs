//! The writes that change one thing that exists, each with one caller, against its textbook form.

use std::cell::Cell;

use clap::ValueEnum;
use onceward_api::v1::*;

use crate::{
    harness::{Api, published, usd},
    load,
    report::{self, rates, ratio, spread},
    stage::{Stage, post_id},
    textbook::Textbook,
};

/// More rows than one caller can edit in a run, with the database far away.
const ROWS: u32 = 5000;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Edit {
    RecordView,
    UpsertPost,
    UpdatePost,
    DeletePost,
    UpsertProduct,
    AdjustStock,
    CancelOrder,
    FulfillOrder,
}

pub async fn table(stage: &Stage) {
    let (onceward, textbook) = (stage.deployment.serve().await, Textbook::start(stage, 2).await);
    report::header(&[stage.name(), "Onceward /s", "Textbook /s", "Ratio"]);
    for &edit in Edit::value_variants() {
        let mut runs = [Vec::new(), Vec::new()];
        prepare(stage, edit).await;
        let next = Cell::new(0);
        for round in 0..stage.options.rounds {
            for side in [round % 2, 1 - round % 2] {
                let apis = load::connections(
                    [&onceward.url, &textbook.url][side],
                    &stage.deployment.token,
                    1,
                );
                let call = async |api: &Api| send(api, edit, next.replace(next.get() + 1)).await;
                runs[side].push(load::drive(&apis, 1, stage.options.run / 4, call).await);
            }
        }
        let [ours, theirs] = runs.map(|runs| rates(&runs));
        report::row(&[format!("{edit:?}"), spread(&ours), spread(&theirs), ratio(&ours, &theirs)]);
    }
}

/// Makes posts and orders, which share their numbered ids.
async fn prepare(stage: &Stage, edit: Edit) {
    stage.clear_posts().await;
    stage.ensure_posts(ROWS).await;
    stage.reset().await;
    let state = if matches!(edit, Edit::FulfillOrder) {
        OrderState::Paid
    } else {
        OrderState::PendingPayment
    };
    let orders = format!(
        r#"INSERT INTO onceward.orders (id, create_time, expire_time, total, state, customer_id, currency, lines)
           SELECT id, now(), now() + '1 day', 101, {}, 'ada', 'USD',
               '[{{"sku": "sku-1", "name": "Product number 1", "quantity": 1, "unit_price": 101}}]'
           FROM onceward.posts;
           UPDATE onceward.products SET reserved = {ROWS} WHERE sku = 'sku-1'"#,
        state as i32
    );
    stage.deployment.execute(&orders).await;
}

async fn send(api: &Api, edit: Edit, number: u32) {
    let (id, title, sku) = (post_id(number), format!("Title {number}"), "sku-1".to_owned());
    let (mut blog, mut shop) = (api.blog(), api.shop());
    let sent = match edit {
        Edit::RecordView => blog.record_view(RecordViewRequest { post_id: id }).await.map(drop),
        Edit::UpsertPost => {
            let post = Some(published(&format!("post-{number}")));
            blog.upsert_post(UpsertPostRequest { post, ..Default::default() }).await.map(drop)
        }
        Edit::UpdatePost => {
            let post = Some(Post { id, title, ..Default::default() });
            blog.update_post(UpdatePostRequest { post, update_mask: None }).await.map(drop)
        }
        Edit::DeletePost => {
            blog.delete_post(DeletePostRequest { id, ..Default::default() }).await.map(drop)
        }
        Edit::UpsertProduct => {
            let product = Some(Product { sku, name: title, price: usd(5), ..Default::default() });
            shop.upsert_product(UpsertProductRequest { product, update_mask: None }).await.map(drop)
        }
        Edit::AdjustStock => shop
            .adjust_stock(AdjustStockRequest { sku, delta: 1, expected_available: None })
            .await
            .map(drop),
        Edit::CancelOrder => shop.cancel_order(CancelOrderRequest { order_id: id }).await.map(drop),
        Edit::FulfillOrder => {
            shop.fulfill_order(FulfillOrderRequest { order_id: id, tracking: None }).await.map(drop)
        }
    };
    sent.unwrap();
}
