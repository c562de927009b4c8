//! UpdateOrder and FulfillOrder.

use onceward_api::v1::{FulfillOrderRequest, Order, OrderState, UpdateOrderRequest};
use onceward_idempotency::Clock;
use sqlx::PgConnection;
use tonic::Status;

use super::{fields, lifecycle::LockedOrder};
use crate::{
    outbox::OrderEvent,
    rpc::{
        errors::{CUSTOMER_ERASED, VERSION_MISMATCH},
        field, mask, time,
    },
};

const WRITABLE: [&str; 4] = ["email", "shipping_address", "metadata", "tracking"];

pub async fn update(
    connection: &mut PgConnection,
    request: UpdateOrderRequest,
) -> Result<Order, Status> {
    let mut new = field::required("order", request.order)?;
    let id = field::id("order.id", &new.id)?;
    let mask = mask::parse(request.update_mask, &WRITABLE, &["id", "version"])?;
    fields::email("order.email", &new.email)?;
    fields::address("order.shipping_address", &mut new.shipping_address)?;
    fields::metadata("order.metadata", &new.metadata)?;
    fields::tracking("order.tracking", &mut new.tracking)?;

    let mut order = LockedOrder::lock(connection, id).await?;
    if new.version != 0 && new.version != order.version {
        let message = format!("the order is at version {}, not {}", order.version, new.version);
        return Err(VERSION_MISMATCH.because(message).with("version", order.version).into());
    }
    let (old, mask) = (order.clone(), mask.as_deref());
    if mask::selects(mask, "email", &new.email) {
        order.email = new.email;
    }
    if mask::selects(mask, "shipping_address", &new.shipping_address) {
        order.shipping_address = new.shipping_address;
    }
    if mask::selects(mask, "metadata", &new.metadata) {
        order.metadata = new.metadata;
    }
    // With no customer id, no later erasure could find what this added.
    if order.customer_id.is_empty() && *order != old {
        let message = "the order's customer has been erased, so only its tracking can change";
        return Err(CUSTOMER_ERASED.because(message).into());
    }
    if mask::selects(mask, "tracking", &new.tracking) {
        order.tracking = new.tracking;
    }
    if *order == old {
        return Ok(old);
    }
    order.save(connection, Some(OrderEvent::Updated)).await
}

pub async fn fulfill(
    connection: &mut PgConnection,
    clock: &Clock,
    FulfillOrderRequest { order_id, mut tracking }: FulfillOrderRequest,
) -> Result<Order, Status> {
    let id = field::id("order_id", &order_id)?;
    fields::tracking("tracking", &mut tracking)?;

    let mut order = LockedOrder::lock(connection, id).await?;
    order.require(&[OrderState::Paid], "fulfilled")?;
    order.set_state(OrderState::Fulfilled);
    order.fulfill_time = Some(time::now(clock));
    order.tracking = tracking.or(order.tracking.take());
    order.save(connection, Some(OrderEvent::Fulfilled)).await
}
