//! The writes that callers make, and their requests.

use onceward_api::v1::*;
use prost::Message;
use prost_types::FieldMask;

use crate::harness::{basket, published, usd};

/// SKUs with their quantities.
pub type Lines = Vec<(String, i32)>;

/// Begins each customer id and slug that is to be erased. Twelve digits follow it.
pub const PRIVATE: &str = "private";

#[derive(Clone, Debug)]
pub enum Write {
    CreatePost {
        slug: String,
    },
    UpsertPost {
        slug: String,
    },
    UpdatePost {
        post: String,
        etag: Option<i64>,
    },
    DeletePost {
        post: String,
        etag: i64,
    },
    RestorePost {
        post: String,
        etag: i64,
        revision: Option<i64>,
    },
    PurgePost {
        post: String,
    },
    RecordView {
        post: String,
    },
    /// No two have the same price, so an order shows which one it followed.
    UpsertProduct {
        sku: String,
        price: i64,
        archived: Option<bool>,
    },
    AdjustStock {
        sku: String,
        delta: i64,
    },
    CreateOrder {
        lines: Lines,
        adjustment: i64,
        customer: Option<String>,
    },
    UpdateOrder {
        order: String,
    },
    PayOrder {
        order: String,
        card: &'static str,
    },
    CancelOrder {
        order: String,
    },
    FulfillOrder {
        order: String,
    },
    RefundOrder {
        order: String,
        amount: i64,
        restock: Lines,
    },
    EraseCustomer {
        customer: String,
    },
}

impl Write {
    /// For the report.
    pub fn name(&self) -> &'static str {
        match self {
            Self::PurgePost { .. } => "DeletePost with purge",
            Self::CreateOrder { adjustment, .. } if *adjustment != 0 => {
                "CreateOrder with adjustment"
            }
            Self::RefundOrder { restock, .. } if !restock.is_empty() => "RefundOrder with restock",
            _ => self.method().split_once('/').unwrap().1,
        }
    }

    pub fn method(&self) -> &'static str {
        match self {
            Self::CreatePost { .. } => "BlogService/CreatePost",
            Self::UpsertPost { .. } => "BlogService/UpsertPost",
            Self::UpdatePost { .. } => "BlogService/UpdatePost",
            Self::DeletePost { .. } | Self::PurgePost { .. } => "BlogService/DeletePost",
            Self::RestorePost { .. } => "BlogService/RestorePost",
            Self::RecordView { .. } => "BlogService/RecordView",
            Self::UpsertProduct { .. } => "OrderService/UpsertProduct",
            Self::AdjustStock { .. } => "OrderService/AdjustStock",
            Self::CreateOrder { .. } => "OrderService/CreateOrder",
            Self::UpdateOrder { .. } => "OrderService/UpdateOrder",
            Self::PayOrder { .. } => "OrderService/PayOrder",
            Self::CancelOrder { .. } => "OrderService/CancelOrder",
            Self::FulfillOrder { .. } => "OrderService/FulfillOrder",
            Self::RefundOrder { .. } => "OrderService/RefundOrder",
            Self::EraseCustomer { .. } => "OrderService/EraseCustomer",
        }
    }

    /// Whether 0.1.0 has the method, and every field that the request sets.
    pub fn is_in_0_1_0(&self) -> bool {
        match self {
            Self::UpsertProduct { archived, .. } => archived.is_none(),
            Self::CreateOrder { adjustment, .. } => *adjustment == 0,
            Self::RefundOrder { restock, .. } => restock.is_empty(),
            Self::RestorePost { .. }
            | Self::PurgePost { .. }
            | Self::UpdateOrder { .. }
            | Self::EraseCustomer { .. } => false,
            _ => true,
        }
    }

    /// The id of the post or the order that it changes.
    pub fn target(&self) -> Option<&String> {
        match self {
            Self::UpdatePost { post, .. }
            | Self::DeletePost { post, .. }
            | Self::RestorePost { post, .. }
            | Self::PurgePost { post }
            | Self::RecordView { post } => Some(post),
            Self::UpdateOrder { order }
            | Self::PayOrder { order, .. }
            | Self::CancelOrder { order }
            | Self::FulfillOrder { order }
            | Self::RefundOrder { order, .. } => Some(order),
            _ => None,
        }
    }

    /// The encoded request. `mark` goes into what it writes, which ties a row to its operation.
    pub fn request(&self, mark: String) -> Vec<u8> {
        let text = |etag: Option<i64>| etag.map(|etag| etag.to_string()).unwrap_or_default();
        match self.clone() {
            Self::CreatePost { slug } => {
                let post = Some(Post { title: mark, ..published(&slug) });
                CreatePostRequest { post }.encode_to_vec()
            }
            Self::UpsertPost { slug } => {
                let post = Some(Post { title: mark, ..published(&slug) });
                UpsertPostRequest { post, ..Default::default() }.encode_to_vec()
            }
            Self::UpdatePost { post: id, etag } => {
                let post = Some(Post { id, title: mark, etag: text(etag), ..Default::default() });
                UpdatePostRequest { post, update_mask: None }.encode_to_vec()
            }
            Self::DeletePost { post: id, etag } => {
                DeletePostRequest { id, etag: etag.to_string(), purge: false }.encode_to_vec()
            }
            Self::RestorePost { post: id, etag, revision } => {
                let (etag, revision_etag) = (etag.to_string(), text(revision));
                RestorePostRequest { id, etag, revision_etag }.encode_to_vec()
            }
            Self::PurgePost { post: id } => {
                DeletePostRequest { id, purge: true, ..Default::default() }.encode_to_vec()
            }
            Self::RecordView { post: post_id } => RecordViewRequest { post_id }.encode_to_vec(),
            Self::UpsertProduct { sku, price, archived } => {
                let product = Some(Product {
                    name: sku.clone(),
                    sku,
                    price: usd(price),
                    archived: archived.unwrap_or_default(),
                    ..Default::default()
                });
                let update_mask = archived.map(|_| FieldMask { paths: vec!["*".into()] });
                UpsertProductRequest { product, update_mask }.encode_to_vec()
            }
            Self::AdjustStock { sku, delta } => {
                AdjustStockRequest { sku, delta, expected_available: None }.encode_to_vec()
            }
            Self::CreateOrder { lines, adjustment, customer } => {
                order(&lines, adjustment, customer, mark).encode_to_vec()
            }
            Self::UpdateOrder { order: id } => {
                let metadata = [("note".to_owned(), mark)].into();
                let order = Some(Order { id, metadata, ..Default::default() });
                UpdateOrderRequest { order, update_mask: None }.encode_to_vec()
            }
            Self::PayOrder { order: order_id, card } => {
                let payment_method = card.into();
                PayOrderRequest { order_id, payment_method, ..Default::default() }.encode_to_vec()
            }
            Self::CancelOrder { order: order_id } => {
                CancelOrderRequest { order_id }.encode_to_vec()
            }
            Self::FulfillOrder { order: order_id } => {
                FulfillOrderRequest { order_id, tracking: None }.encode_to_vec()
            }
            Self::RefundOrder { order: order_id, amount, restock } => RefundOrderRequest {
                order_id,
                amount: usd(amount),
                restock: restock
                    .into_iter()
                    .map(|(sku, quantity)| RestockItem { sku, quantity })
                    .collect(),
                ..Default::default()
            }
            .encode_to_vec(),
            Self::EraseCustomer { customer: customer_id } => {
                EraseCustomerRequest { customer_id }.encode_to_vec()
            }
        }
    }
}

fn order(lines: &Lines, amount: i64, customer: Option<String>, mark: String) -> CreateOrderRequest {
    let kind = if amount < 0 { AdjustmentKind::Discount } else { AdjustmentKind::Shipping };
    let adjustment = Adjustment { kind: kind.into(), amount: usd(amount), ..Default::default() };
    CreateOrderRequest {
        email: customer.as_ref().map(|name| format!("{name}@example.com")).unwrap_or_default(),
        customer_id: customer.unwrap_or(mark),
        adjustments: Vec::from_iter((amount != 0).then_some(adjustment)),
        ..basket(&Vec::from_iter(lines.iter().map(|(sku, quantity)| (&**sku, *quantity))))
    }
}
