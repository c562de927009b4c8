//! What every service's handlers are made of: errors, field checks, pages and shared reads.

pub mod currency;
pub mod descriptors;
pub mod errors;
pub mod extra;
pub mod field;
pub mod json;
pub mod mask;
pub mod methods;
pub mod money;
pub mod paging;
pub mod scope;
pub mod sharing;
pub mod time;
pub mod wire;
