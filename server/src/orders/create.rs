//! CreateOrder, for one request or a group of them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use onceward_api::v1::{CreateOrderRequest, Money, Order, OrderLine, OrderState};
use onceward_idempotency::{BatchHandler, BatchResult, Clock, Prepared, PreparedHandler, Writes};
use onceward_support::trace;
use prost::Message;
use sqlx::{PgConnection, types::Json};
use tonic::Status;
use uuid::Uuid;

use super::{product_cache::ProductCache, row, stock::Stock};
use crate::{
    database::{Reader, column},
    outbox::{Events, OrderEvent},
    rpc::{
        errors::{AMOUNT_TOO_LARGE, MIXED_CURRENCIES, TOTAL_CHANGED},
        field::{self, KIB},
        time::{self, Time},
    },
};

const MAX_LINES: usize = 250;
const MAX_METADATA_BYTES: usize = 64 * KIB;

const INSERT: &str = "
    INSERT INTO orders
        (id, customer_id, email, metadata, lines, currency, total, create_time, expire_time, size)
    SELECT unnest(id), unnest(customer_id), unnest(email), unnest(metadata), unnest(lines),
        unnest(currency), unnest(total), unnest(create_time), unnest(expire_time), unnest(size)
    FROM input";

#[derive(Clone)]
pub struct CreateOrder {
    /// How long an order may stay unpaid.
    expiry: Duration,
    clock: Clock,
    products: Arc<ProductCache>,
}

/// A request that has passed every check that needs no database.
pub struct Basket {
    request: CreateOrderRequest,
    traceparent: Option<String>,
}

impl BatchHandler for CreateOrder {
    type Request = CreateOrderRequest;
    type Input = Basket;
    type Response = Order;

    fn parse(&self, _: &str, request: CreateOrderRequest) -> Result<Basket, Status> {
        field::name("customer_id", &request.customer_id)?;
        check_lines(&request.lines)?;
        check_metadata(&request.metadata)?;
        field::text("email", &request.email, field::NAME_BYTES)?;
        if !request.email.is_empty() && request.email.parse::<lettre::Address>().is_err() {
            return Err(field::invalid("email", "must be one address, such as ada@example.com"));
        }
        if let Some(total) = &request.expected_total {
            field::money("expected_total", total)?;
        }
        Ok(Basket { request, traceparent: trace::current() })
    }

    fn rows(&self, basket: &Basket) -> Vec<String> {
        basket.request.lines.iter().map(|line| line.sku.clone()).collect()
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        baskets: Vec<Basket>,
    ) -> BatchResult<Order> {
        let baskets = Vec::from_iter(&baskets);
        let mut stock = Stock::lock(transaction, &skus(&baskets)).await?;
        let (results, writes) = self.place_all(&baskets, &mut stock);
        self.products.remember(stock.current());
        writes.run(transaction, "place orders").await.map(|()| results)
    }
}

impl PreparedHandler for CreateOrder {
    async fn prepare(&self, baskets: &[&Basket]) -> sqlx::Result<Prepared<Order>> {
        let mut stock = self.products.get(skus(baskets)).await?;
        let (results, writes) = self.place_all(baskets, &mut stock);
        Ok(Prepared { responses: results.into_iter().map(Result::ok).collect(), writes })
    }
}

impl CreateOrder {
    pub fn new(expiry: Duration, clock: Clock, reader: Reader) -> Self {
        Self { expiry, clock, products: Arc::new(ProductCache::new(reader)) }
    }

    fn place_all(
        &self,
        baskets: &[&Basket],
        stock: &mut Stock,
    ) -> (Vec<Result<Order, Status>>, Writes) {
        let (now, mut events) = (time::from_system(self.clock.now()), Events::default());
        let results = Vec::from_iter(baskets.iter().map(|Basket { request, traceparent }| {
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
        let CreateOrderRequest { customer_id, mut lines, email, metadata, expected_total } =
            request;
        // Two lines may name one product, and must fit its stock together.
        let mut wanted = BTreeMap::<_, u64>::new();
        for line in &mut lines {
            let product = stock.product(&line.sku)?;
            line.name.clone_from(&product.name);
            line.unit_price.clone_from(&product.price);
            *wanted.entry(&*product.sku).or_default() += u64::from(line.quantity.unsigned_abs());
        }
        let total = total(&lines)?;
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
            lines,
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

fn skus<'a>(baskets: &[&'a Basket]) -> Vec<&'a str> {
    baskets.iter().flat_map(|basket| &basket.request.lines).map(|line| &*line.sku).collect()
}

fn total(lines: &[OrderLine]) -> Result<Money, Status> {
    let currency = row::currency(&lines[0].unit_price);
    let mut sum: i64 = 0;
    for line in lines {
        let other = row::currency(&line.unit_price);
        if other != currency {
            let message = format!("an order has one currency, but this has {currency} and {other}");
            return Err(MIXED_CURRENCIES.because(message).with("sku", &line.sku).into());
        }
        let amount = row::minor_units(&line.unit_price).checked_mul(line.quantity.into());
        sum = (amount.and_then(|amount| sum.checked_add(amount)))
            .ok_or_else(|| AMOUNT_TOO_LARGE.because("the total would not fit in 64 bits"))?;
    }
    Ok(Money { currency_code: currency.to_owned(), minor_units: sum })
}

fn check_lines(lines: &[OrderLine]) -> Result<(), Status> {
    if !(1..=MAX_LINES).contains(&lines.len()) {
        let fault = format!("must have 1 to {MAX_LINES} items, but has {}", lines.len());
        return Err(field::invalid("lines", fault));
    }
    lines.iter().enumerate().try_for_each(|(index, line)| {
        field::name(format_args!("lines[{index}].sku"), &line.sku)?;
        if line.quantity < 1 {
            return Err(field::invalid(format!("lines[{index}].quantity"), "must be at least 1"));
        }
        Ok(())
    })
}

fn check_metadata(metadata: &BTreeMap<String, String>) -> Result<(), Status> {
    let texts = || metadata.iter().flat_map(|(name, value)| [name, value]);
    field::size("metadata", texts().map(String::len).sum(), MAX_METADATA_BYTES)?;
    texts().try_for_each(|text| field::text("metadata", text, MAX_METADATA_BYTES))
}

fn insert(writes: &mut Writes, orders: Vec<&Order>) {
    if orders.is_empty() {
        return;
    }
    let time = |time: Option<_>| -> Option<Time> { time.and_then(time::decode) };
    writes
        .add(INSERT)
        .bind("id", column(&orders, |order| order.id.parse::<Uuid>().ok()))
        .bind("customer_id", column(&orders, |order| &order.customer_id))
        .bind("email", column(&orders, |order| &order.email))
        .bind(
            "metadata",
            column(&orders, |o| (!o.metadata.is_empty()).then_some(Json(&o.metadata))),
        )
        .bind("lines", column(&orders, |order| row::lines(order)))
        .bind("currency", column(&orders, |order| row::currency(&order.total)))
        .bind("total", column(&orders, |order| row::minor_units(&order.total)))
        .bind("create_time", column(&orders, |order| time(order.create_time)))
        .bind("expire_time", column(&orders, |order| time(order.expire_time)))
        .bind("size", column(&orders, |order| order.encoded_len() as i32));
}
