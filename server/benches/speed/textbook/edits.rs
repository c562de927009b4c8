//! The writes that change one thing, each in as few statements as its work allows.

use anyhow::Context;
use onceward::{blog::row, post_columns};
use onceward_api::v1::*;
use prost::Message;
use sqlx::{PgConnection, PgPool, Row, postgres::PgRow};
use tonic::Request;
use uuid::Uuid;

use super::{once::once, sql};

async fn queue<M: Message>(
    connection: &mut PgConnection,
    event: &str,
    resource: M,
) -> anyhow::Result<M> {
    let insert = sqlx::query(sql::INSERT_EVENT).bind(Uuid::now_v7()).bind(event);
    insert.bind(resource.encode_to_vec()).execute(connection).await?;
    Ok(resource)
}

pub async fn upsert_post(
    pool: &PgPool,
    request: Request<UpsertPostRequest>,
) -> anyhow::Result<Post> {
    const SQL: &str = concat!(
        "INSERT INTO onceward.posts AS old (id, slug, title, content, is_published, publish_time)
         VALUES ($1, $2, $3, $4, true, now()) ON CONFLICT (slug)
         DO UPDATE SET title = $3, content = $4, version = old.version + 1, update_time = now()
         RETURNING ",
        post_columns!("content")
    );
    once(pool, request, async |connection, request| {
        let post = request.post.context("a post is required")?;
        let upsert = sqlx::query(SQL).bind(Uuid::now_v7()).bind(post.slug).bind(post.title);
        let post = row::post(&upsert.bind(post.content).fetch_one(&mut *connection).await?)?;
        queue(connection, "post.updated", post).await
    })
    .await
}

pub async fn update_post(
    pool: &PgPool,
    request: Request<UpdatePostRequest>,
) -> anyhow::Result<Post> {
    const SQL: &str = concat!(
        "UPDATE onceward.posts SET title = $2, version = version + 1, update_time = now()
         WHERE id = $1 RETURNING ",
        post_columns!("content")
    );
    once(pool, request, async |connection, request| {
        let post = request.post.context("a post is required")?;
        let update = sqlx::query(SQL).bind(post.id.parse::<Uuid>()?).bind(post.title);
        let post = row::post(&update.fetch_one(&mut *connection).await?)?;
        queue(connection, "post.updated", post).await
    })
    .await
}

pub async fn delete_post(pool: &PgPool, request: Request<DeletePostRequest>) -> anyhow::Result<()> {
    const SQL: &str =
        concat!("DELETE FROM onceward.posts WHERE id = $1 RETURNING ", post_columns!("''"));
    once(pool, request, async |connection, request| {
        let deleted =
            sqlx::query(SQL).bind(request.id.parse::<Uuid>()?).fetch_one(&mut *connection).await?;
        queue(connection, "post.deleted", row::post(&deleted)?).await.map(drop)
    })
    .await
}

fn product(row: PgRow) -> Product {
    let price = Some(Money { currency_code: row.get("currency"), minor_units: row.get("price") });
    let (available, reserved) = (row.get("available"), row.get("reserved"));
    Product {
        sku: row.get("sku"),
        name: row.get("name"),
        price,
        available,
        reserved,
        ..Product::default()
    }
}

pub async fn upsert_product(
    pool: &PgPool,
    request: Request<UpsertProductRequest>,
) -> anyhow::Result<Product> {
    const SQL: &str =
        "INSERT INTO onceward.products (sku, name, currency, price) VALUES ($1, $2, $3, $4)
        ON CONFLICT (sku) DO UPDATE SET name = $2, currency = $3, price = $4 RETURNING *";
    once(pool, request, async |connection, request| {
        let Product { sku, name, price, .. } = request.product.context("a product is required")?;
        let Money { currency_code, minor_units } = price.context("a price is required")?;
        let upsert = sqlx::query(SQL).bind(sku).bind(name).bind(currency_code).bind(minor_units);
        Ok(product(upsert.fetch_one(connection).await?))
    })
    .await
}

pub async fn adjust_stock(
    pool: &PgPool,
    request: Request<AdjustStockRequest>,
) -> anyhow::Result<Product> {
    const SQL: &str =
        "UPDATE onceward.products SET available = available + $2 WHERE sku = $1 RETURNING *";
    once(pool, request, async |connection, request| {
        Ok(product(
            sqlx::query(SQL).bind(request.sku).bind(request.delta).fetch_one(connection).await?,
        ))
    })
    .await
}

pub async fn cancel_order(
    pool: &PgPool,
    request: Request<CancelOrderRequest>,
) -> anyhow::Result<Order> {
    let states = (OrderState::PendingPayment, OrderState::Cancelled);
    once(pool, request, async |connection, request| {
        end_order(connection, request.order_id, states).await
    })
    .await
}

pub async fn fulfill_order(
    pool: &PgPool,
    request: Request<FulfillOrderRequest>,
) -> anyhow::Result<Order> {
    let states = (OrderState::Paid, OrderState::Fulfilled);
    once(pool, request, async |connection, request| {
        end_order(connection, request.order_id, states).await
    })
    .await
}

/// For an order of one line.
async fn end_order(
    connection: &mut PgConnection,
    id: String,
    (from, to): (OrderState, OrderState),
) -> anyhow::Result<Order> {
    let update = sqlx::query_as(
        "UPDATE onceward.orders SET state = $3, version = version + 1 WHERE id = $1 AND state = $2
         RETURNING customer_id, version, lines->0->>'sku', (lines->0->'quantity')::integer",
    );
    let update = update.bind(id.parse::<Uuid>()?).bind(from as i16).bind(to as i16);
    let (customer_id, version, sku, quantity): (_, _, String, i32) =
        update.fetch_one(&mut *connection).await?;
    let sql = "UPDATE onceward.products SET reserved = reserved - $2, available = available + $3 WHERE sku = $1";
    let returned = if to == OrderState::Cancelled { quantity } else { 0 };
    sqlx::query(sql).bind(&sku).bind(quantity).bind(returned).execute(&mut *connection).await?;
    let lines = vec![OrderLine { sku, quantity, ..Default::default() }];
    let order = Order { id, customer_id, version, lines, state: to.into(), ..Order::default() };
    queue(connection, "order.ended", order).await
}
