//! The scopes, and which include which.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scope {
    /// Read visible posts and record views
    #[value(name = "blog.read")]
    BlogRead,
    /// Read hidden posts and revisions; includes blog.read
    #[value(name = "blog.preview")]
    BlogPreview,
    /// Write posts; includes blog.preview
    #[value(name = "blog.write")]
    BlogWrite,
    /// Read products
    #[value(name = "products.read")]
    ProductsRead,
    /// Read orders; includes products.read
    #[value(name = "orders.read")]
    OrdersRead,
    /// Place, pay and cancel orders; includes orders.read
    #[value(name = "orders.write")]
    OrdersWrite,
    /// Set products and stock, fulfil and refund; includes orders.write
    #[value(name = "orders.manage")]
    OrdersManage,
    /// Every scope
    All,
}

impl Scope {
    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }

    pub fn includes(self, other: Self) -> bool {
        self == other
            || match self {
                Self::All => true,
                Self::BlogWrite => Self::BlogPreview.includes(other),
                Self::BlogPreview => Self::BlogRead.includes(other),
                Self::OrdersManage => Self::OrdersWrite.includes(other),
                Self::OrdersWrite => Self::OrdersRead.includes(other),
                Self::OrdersRead => Self::ProductsRead.includes(other),
                Self::BlogRead | Self::ProductsRead => false,
            }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
