//! Requests that many tests need.

use onceward_api::v1::*;
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use prost_types::FieldMask;

use super::Api;

pub fn mask(paths: &[&str]) -> Option<FieldMask> {
    Some(FieldMask { paths: paths.iter().map(|&path| path.into()).collect() })
}

pub fn usd(minor_units: i64) -> Option<Money> {
    Some(Money { currency_code: "USD".into(), minor_units })
}

/// An order of customer `ada` for these SKUs and quantities.
pub fn basket(lines: &[(&str, i32)]) -> CreateOrderRequest {
    let line = |&(sku, quantity): &(&str, i32)| OrderLine {
        sku: sku.into(),
        quantity,
        ..Default::default()
    };
    CreateOrderRequest {
        customer_id: "ada".into(),
        lines: lines.iter().map(line).collect(),
        ..Default::default()
    }
}

pub fn adjustment(kind: AdjustmentKind, label: &str, cents: i64) -> Adjustment {
    Adjustment { kind: kind.into(), label: label.into(), amount: usd(cents) }
}

pub fn address(street: &str) -> Option<Address> {
    let (locality, country_code) = ("Leeds".into(), "GB".into());
    Some(Address { lines: vec![street.into()], locality, country_code, ..Default::default() })
}

pub fn tracking(number: &str) -> Option<Tracking> {
    let url = format!("https://example.com/{number}");
    Some(Tracking { carrier: "DHL".into(), number: number.into(), url })
}

/// A post that is visible at once.
pub fn published(slug: &str) -> Post {
    let (title, content) = (format!("About {slug}"), format!("All about {slug}."));
    Post { slug: slug.into(), title, content, published: true, ..Default::default() }
}

impl Api {
    /// Makes a product priced in US cents, and adds to its stock.
    pub async fn stock(&self, sku: &str, price: i64, quantity: i64) -> Product {
        let product = Product {
            sku: sku.into(),
            name: format!("The {sku}"),
            price: usd(price),
            ..Default::default()
        };
        self.shop()
            .upsert_product(UpsertProductRequest { product: Some(product), update_mask: None })
            .await
            .unwrap();
        let request =
            AdjustStockRequest { sku: sku.into(), delta: quantity, expected_available: None };
        self.shop().adjust_stock(request).await.unwrap().into_inner()
    }

    /// What is available of a product, and what is reserved.
    pub async fn levels(&self, sku: &str) -> (i64, i64) {
        let product = self.shop().get_product(GetProductRequest { sku: sku.into() }).await.unwrap();
        (product.get_ref().available, product.get_ref().reserved)
    }

    pub async fn place(&self, lines: &[(&str, i32)]) -> Order {
        self.shop().create_order(basket(lines)).await.unwrap().into_inner()
    }

    pub async fn order(&self, id: &str) -> Order {
        self.shop().get_order(GetOrderRequest { id: id.into() }).await.unwrap().into_inner()
    }

    pub async fn create(&self, post: Post) -> Post {
        self.blog().create_post(CreatePostRequest { post: Some(post) }).await.unwrap().into_inner()
    }
}

/// Seeded values for a property that needs a database. `PROPTEST_CASES` asks for more than `count`.
pub fn cases<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let count = std::env::var("PROPTEST_CASES").map_or(count, |asked| asked.parse().unwrap());
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}
