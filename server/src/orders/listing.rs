//! GetOrder and ListOrders.

use onceward_api::v1::{
    ListOrdersRequest, ListOrdersResponse, Order, OrderState, list_orders_request::By,
};
use onceward_idempotency::database_error;
use onceward_support::IndexedQuery;
use prost_types::Timestamp;
use serde::Serialize;
use serde_json::json;
use tonic::Status;
use uuid::Uuid;

use super::{
    lifecycle::unknown,
    row::{self, order_columns},
};
use crate::{
    database::Reader,
    rpc::{field, paging, time},
};

pub const GET: IndexedQuery = IndexedQuery {
    name: "get an order",
    sql: concat!("SELECT ", order_columns!(), " FROM orders WHERE id = $1"),
    index: "orders_pkey",
    samples: &["SELECT id FROM orders ORDER BY id LIMIT 1"],
};

/// Up to $2 orders before the id $1 and from the id $4. It stops with the first order that passes $3
/// bytes, so that a page of huge orders is not fetched only to be cut. `$sample` is a filter's value
/// for plan checks.
macro_rules! listing {
    ($name:literal, $index:literal, $filter:literal, $sample:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                order_columns!(),
                " FROM (
                    SELECT *, sum(size) OVER (ORDER BY id DESC ROWS UNBOUNDED PRECEDING) AS through
                    FROM orders WHERE id < $1 AND id >= $4 ",
                $filter,
                " ORDER BY id DESC LIMIT $2
                ) AS page WHERE through - size <= $3"
            ),
            index: $index,
            samples: &[
                concat!(
                    "SELECT 'ffffffff-ffff-ffff-ffff-ffffffffffff', 21, 2097152, '00000000-0000-0000-0000-000000000000'",
                    $sample,
                    " FROM orders ORDER BY id DESC LIMIT 1"
                ),
                concat!(
                    "SELECT id, 21, 2097152, '00000000-0000-0000-0000-000000000000'",
                    $sample,
                    " FROM orders ORDER BY id OFFSET 200 LIMIT 1"
                ),
            ],
        }
    };
}

pub const ALL: IndexedQuery = listing!("list orders", "orders_pkey", "", "");
pub const BY_CUSTOMER: IndexedQuery = listing!(
    "list orders by customer",
    "orders_by_customer",
    "AND customer_id = $5",
    ", customer_id"
);
pub const BY_STATE: IndexedQuery =
    listing!("list orders by state", "orders_by_state", "AND state = $5", ", state");
pub const BY_EMAIL: IndexedQuery = listing!(
    "list orders by email",
    "orders_by_email",
    r#"AND email <> '' AND fold_case(email) COLLATE "C" = fold_case($5)"#,
    ", email"
);

#[derive(Serialize)]
enum Filter {
    AllOrders,
    Customer(String),
    State(i16),
    Email(String),
}

pub async fn get(reader: &Reader, id: Uuid) -> Result<Order, Status> {
    let query = sqlx::query(GET.sql).bind(id).try_map(row::order);
    reader.fetch(GET.name, query).await.map_err(database_error)?.pop().ok_or_else(unknown)
}

pub async fn list(
    reader: &Reader,
    request: ListOrdersRequest,
) -> Result<ListOrdersResponse, Status> {
    let filter = match request.by {
        None => Filter::AllOrders,
        Some(By::CustomerId(id)) => {
            field::name("customer_id", &id).map(|()| Filter::Customer(id))?
        }
        Some(By::Email(email)) => field::name("email", &email).map(|()| Filter::Email(email))?,
        Some(By::State(state)) => match field::enumeration("state", state)? {
            OrderState::Unspecified => Filter::AllOrders,
            state => Filter::State(state as i16),
        },
    };
    let bound = |name, time| time::parse(name, time).map(|_| first_id_from(time));
    let start = request.start_time.map_or(Ok(Uuid::nil()), |time| bound("start_time", time))?;
    let end = request.end_time.map_or(Ok(Uuid::max()), |time| bound("end_time", time))?;
    if end < start {
        return Err(field::invalid("end_time", "may not be before start_time"));
    }
    let size = paging::size(request.page_size)?;
    // Without a range, the token has the form that 0.1.0 gave it, so paging survives an upgrade.
    let has_range = request.start_time.or(request.end_time).is_some();
    let asked = if has_range { json!([filter, start, end]) } else { json!(filter) };
    let before = paging::position("page_token", &asked, &request.page_token)?;

    let page = |listing: IndexedQuery| {
        let query = sqlx::query(listing.sql).bind(before.unwrap_or(end));
        query.bind(size as i64 + 1).bind(paging::MAX_BYTES as i64).bind(start)
    };
    let query = match &filter {
        Filter::AllOrders => page(ALL),
        Filter::Customer(id) => page(BY_CUSTOMER).bind(id),
        Filter::State(state) => page(BY_STATE).bind(state),
        Filter::Email(email) => page(BY_EMAIL).bind(email),
    };
    let orders = reader.fetch(ALL.name, query.try_map(row::order)).await;
    let mut orders = orders.map_err(database_error)?;
    let next_page_token = paging::finish(&mut orders, size, &asked, |last| last.id.clone());
    Ok(ListOrdersResponse { orders, next_page_token })
}

/// Orders placed before `time` have a lower id than this, and the others do not. An order's time is
/// the whole millisecond with which its id begins.
pub(super) fn first_id_from(time: Timestamp) -> Uuid {
    let milliseconds =
        time.seconds * 1000 + i64::from(time.nanos.unsigned_abs().div_ceil(1_000_000));
    Uuid::from_u64_pair(milliseconds.max(0).unsigned_abs() << 16, 0)
}
