//! CreateOrder, for one request or a group of them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use onceward_api::v1::{CreateOrderRequest, Money, Order, OrderState};
use onceward_idempotency::{BatchHandler, BatchResult, Clock, Prepared, PreparedHandler, Writes};
use onceward_support::trace;
use prost::Message;
use sqlx::PgConnection;
use tonic::Status;
use uuid::Uuid;

use super::{fields, product_cache::ProductCache, row, stock::Stock, totals};
use crate::{
    database::{Reader, column},
    outbox::{Events, OrderEvent},
    rpc::{
        errors::{PRODUCT_ARCHIVED, TOTAL_CHANGED},
        field, money,
        time::{self, Time},
    },
};

const INSERT: &str = "
    INSERT INTO orders (id, customer_id, email, metadata, lines, currency, total, create_time,
        expire_time, size, adjustments, shipping_address)
    SELECT unnest(id), unnest(customer_id), unnest(email), unnest(metadata), unnest(lines),
        unnest(currency), unnest(total), unnest(create_time), unnest(expire_time), unnest(size),
        unnest(adjustments), unnest(shipping_address)
    FROM input";

#[derive(Clone)]
pub struct CreateOrder {
    /// How long an order may stay unpaid.
    expiry: Duration,
    clock: Clock,
    products: Arc<ProductCache>,
}

/// A request that has passed every check that needs no database.
pub struct NewOrder {
    request: CreateOrderRequest,
    traceparent: Option<String>,
}

impl BatchHandler for CreateOrder {
    type Request = CreateOrderRequest;
    type Input = NewOrder;
    type Response = Order;

    fn parse(&self, _: &str, mut request: CreateOrderRequest) -> Result<NewOrder, Status> {
        field::name("customer_id", &request.customer_id)?;
        fields::lines(&request.lines)?;
        fields::adjustments(&request.adjustments)?;
        fields::address("shipping_address", &mut request.shipping_address)?;
        fields::metadata("metadata", &request.metadata)?;
        fields::email("email", &request.email)?;
        if let Some(total) = &request.expected_total {
            field::money("expected_total", total)?;
        }
        Ok(NewOrder { request, traceparent: trace::current() })
    }

    fn rows(&self, new: &NewOrder) -> Vec<String> {
        new.request.lines.iter().map(|line| line.sku.clone()).collect()
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        orders: Vec<NewOrder>,
    ) -> BatchResult<Order> {
        let orders = Vec::from_iter(&orders);
        let mut stock = Stock::lock(transaction, &skus(&orders)).await?;
        let (results, writes) = self.place_all(&orders, &mut stock);
        self.products.remember(stock.current());
        writes.run(transaction, "place orders").await.map(|()| results)
    }
}

impl PreparedHandler for CreateOrder {
    async fn prepare(&self, orders: &[&NewOrder]) -> sqlx::Result<Prepared<Order>> {
        let mut stock = self.products.get(skus(orders)).await?;
        let (results, writes) = self.place_all(orders, &mut stock);
        Ok(Prepared { responses: results.into_iter().map(Result::ok).collect(), writes })
    }
}

impl CreateOrder {
    pub fn new(expiry: Duration, clock: Clock, reader: Reader) -> Self {
        Self { expiry, clock, products: Arc::new(ProductCache::new(reader)) }
    }

    fn place_all(
        &self,
        orders: &[&NewOrder],
        stock: &mut Stock,
    ) -> (Vec<Result<Order, Status>>, Writes) {
        let (now, mut events) = (time::from_system(self.clock.now()), Events::default());
        let results = Vec::from_iter(orders.iter().map(|NewOrder { request, traceparent }| {
            let order = self.place(request.clone(), stock, now)?;
            events.order(OrderEvent::Created, &order, traceparent.clone());
            Ok(order)
        }));

        let mut writes = Writes::default();
        insert(&mut writes, results.iter().flatten().collect());
        events.save(&mut writes);
        stock.save(&mut writes);
        (results, writes)
    }

    /// Prices an order and reserves its stock, or refuses it and leaves the stock alone.
    fn place(
        &self,
        request: CreateOrderRequest,
        stock: &mut Stock,
        now: Time,
    ) -> Result<Order, Status> {
        let CreateOrderRequest {
            customer_id,
            mut lines,
            email,
            metadata,
            expected_total,
            adjustments,
            shipping_address,
        } = request;
        // Two lines may name one product, and must fit its stock together.
        let mut wanted = BTreeMap::<_, u64>::new();
        for line in &mut lines {
            let product = stock.product(&line.sku)?;
            if product.archived {
                let message = format!("{:?} is archived, and cannot be ordered", line.sku);
                return Err(PRODUCT_ARCHIVED.because(message).with("sku", &line.sku).into());
            }
            line.name.clone_from(&product.name);
            line.unit_price.clone_from(&product.price);
            *wanted.entry(&*product.sku).or_default() += u64::from(line.quantity.unsigned_abs());
        }
        let subtotal = totals::subtotal(&lines)?;
        let total = totals::total(&subtotal, &adjustments)?;
        if expected_total.is_some_and(|expected| expected != total) {
            let problem = TOTAL_CHANGED.because("the order's total is not the expected one");
            let problem = problem.with("total", total.minor_units);
            return Err(problem.with("currency_code", total.currency_code).into());
        }
        wanted.into_iter().try_for_each(|(sku, quantity)| stock.check(sku, quantity))?;
        for line in &lines {
            stock.add(&line.sku, -i64::from(line.quantity), line.quantity.into());
        }

        let id = time::new_id(now);
        let now = time::of_id(id);
        Ok(Order {
            id: id.to_string(),
            customer_id,
            email,
            metadata,
            shipping_address,
            lines,
            subtotal: Some(subtotal),
            adjustments,
            refunded: Some(Money { minor_units: 0, ..total.clone() }),
            total: Some(total),
            state: OrderState::PendingPayment.into(),
            version: 1,
            create_time: Some(time::encode(now)),
            expire_time: Some(time::encode(now + self.expiry)),
            ..Order::default()
        })
    }
}

fn skus<'a>(orders: &[&'a NewOrder]) -> Vec<&'a str> {
    orders.iter().flat_map(|new| &new.request.lines).map(|line| &*line.sku).collect()
}

fn insert(writes: &mut Writes, orders: Vec<&Order>) {
    if orders.is_empty() {
        return;
    }
    writes
        .add(INSERT)
        .bind("id", column(&orders, |order| order.id.parse::<Uuid>().ok()))
        .bind("customer_id", column(&orders, |order| &order.customer_id))
        .bind("email", column(&orders, |order| &order.email))
        .bind("metadata", column(&orders, |order| row::metadata(order)))
        .bind("lines", column(&orders, |order| row::lines(order)))
        .bind("currency", column(&orders, |order| money::currency(&order.total)))
        .bind("total", column(&orders, |order| money::minor_units(&order.total)))
        .bind("create_time", column(&orders, |order| row::time(order.create_time)))
        .bind("expire_time", column(&orders, |order| row::time(order.expire_time)))
        .bind("size", column(&orders, |order| order.encoded_len() as i32))
        .bind("adjustments", column(&orders, |order| row::adjustments(order)))
        .bind("shipping_address", column(&orders, |order| row::encoded(&order.shipping_address)));
}
