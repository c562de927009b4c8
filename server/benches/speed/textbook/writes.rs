//! CreateOrder, CreatePost and RecordView.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use onceward::rpc::time;
use onceward_api::v1::*;
use prost::Message;
use serde::Serialize;
use sqlx::{PgPool, types::Json};
use tonic::Request;
use uuid::Uuid;

use super::{once::once, sql};

#[derive(Serialize)]
struct Line<'a> {
    sku: &'a str,
    name: &'a str,
    quantity: i32,
    unit_price: i64,
}

pub async fn create_order(
    pool: &PgPool,
    request: Request<CreateOrderRequest>,
) -> anyhow::Result<Order> {
    once(pool, request, async |connection, request| {
        let CreateOrderRequest { customer_id, mut lines, .. } = request;
        let mut wanted = BTreeMap::<_, i64>::new();
        lines
            .iter()
            .for_each(|line| *wanted.entry(&line.sku).or_default() += i64::from(line.quantity));
        let (skus, quantities): (Vec<&String>, Vec<_>) = wanted.into_iter().unzip();
        let products: Vec<(String, String, String, i64)> = sqlx::query_as(sql::RESERVE)
            .bind(skus)
            .bind(quantities)
            .fetch_all(&mut *connection)
            .await?;

        let money = |minor_units| Some(Money { currency_code: products[0].2.clone(), minor_units });
        let (mut stored, mut total) = (Vec::new(), 0);
        for line in &mut lines {
            let (sku, name, _, price) =
                products.iter().find(|p| p.0 == line.sku).context("no such SKU")?;
            (line.name, line.unit_price) = (name.clone(), money(*price));
            stored.push(Line { sku, name, quantity: line.quantity, unit_price: *price });
            total += price * i64::from(line.quantity);
        }
        let (id, now) = (Uuid::now_v7(), SystemTime::now());
        let insert = sqlx::query(sql::INSERT_ORDER).bind(id).bind(&customer_id).bind(Json(stored));
        insert.bind(total).bind(&products[0].2).execute(&mut *connection).await?;

        let order = Order {
            id: id.to_string(),
            customer_id,
            lines,
            total: money(total),
            refunded: money(0),
            state: OrderState::PendingPayment.into(),
            version: 1,
            create_time: Some(now.into()),
            expire_time: Some((now + Duration::from_secs(1800)).into()),
            ..Order::default()
        };
        let event = sqlx::query(sql::INSERT_EVENT).bind(Uuid::now_v7()).bind("order.created");
        event.bind(order.encode_to_vec()).execute(connection).await?;
        Ok(order)
    })
    .await
}

pub async fn create_post(
    pool: &PgPool,
    request: Request<CreatePostRequest>,
) -> anyhow::Result<Post> {
    once(pool, request, async |connection, request| {
        let (id, mut post) = (Uuid::now_v7(), request.post.context("a post is required")?);
        let content = std::mem::take(&mut post.content);
        let now = sqlx::query_scalar(
            "INSERT INTO onceward.posts (id, slug, title, summary, content, author_id, tags,
             is_published, publish_time)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, now()) RETURNING create_time",
        )
        .bind(id)
        .bind(&post.slug)
        .bind(&post.title)
        .bind(&post.summary)
        .bind(&content)
        .bind(&post.author_id)
        .bind(&post.tags)
        .bind(post.published);
        let now = Some(time::encode(now.fetch_one(&mut *connection).await?));
        let (id, etag) = (id.to_string(), "1".to_owned());
        let post = Post { id, etag, publish_time: now, create_time: now, update_time: now, ..post };

        sqlx::query(
            "INSERT INTO onceward.outbox (id, destination, type, resource)
         VALUES ($1, 'webhook', 'post.created', $3), ($2, 'webhook', 'post.published', $3)",
        )
        .bind(Uuid::now_v7())
        .bind(Uuid::now_v7())
        .bind(post.encode_to_vec())
        .execute(&mut *connection)
        .await?;
        Ok(Post { content, ..post })
    })
    .await
}

pub async fn record_view(
    pool: &PgPool,
    request: Request<RecordViewRequest>,
) -> anyhow::Result<RecordViewResponse> {
    once(pool, request, async |connection, request| {
        let sql = "UPDATE onceward.posts SET view_count = view_count + 1
               WHERE id = $1 AND is_published AND published_at <= now() RETURNING view_count";
        let count = sqlx::query_scalar(sql).bind(request.post_id.parse::<Uuid>()?);
        let view_count = count.fetch_one(&mut *connection).await?;
        Ok(RecordViewResponse { view_count })
    })
    .await
}
