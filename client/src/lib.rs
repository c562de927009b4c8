//! A client for Onceward whose writes take effect once, however often they must be sent.
//!
//! ```no_run
//! use onceward_client::{Client, v1::*};
//!
//! # async fn example(token: &str) -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("http://127.0.0.1:50051", token)?;
//! let request = CreateOrderRequest {
//!     customer_id: "customer-1".into(),
//!     lines: vec![OrderLine { sku: "mug".into(), quantity: 2, ..Default::default() }],
//!     ..Default::default()
//! };
//! let order = client.create_order(request).key("checkout-17").await?;
//! println!("order {}, replayed: {}", order.id, order.replayed);
//! # Ok(())
//! # }
//! ```
//!
//! # Retries
//!
//! A write has one idempotency key for all its attempts. Every call is retried through broken
//! connections, timeouts, restarts and whatever the server asks to have sent again, until its
//! [deadline](Builder::deadline). The wait between attempts grows, has jitter, and is never shorter
//! than the server's `grpc-retry-pushback-ms`. What a retry cannot fix is returned at once: a
//! refusal, an invalid or oversized request, a bad token, a certificate that is not trusted.
//!
//! A client and its clones share a retry budget of 20 a second, and two more for each call that
//! the server has answered in that second. A call that finds the budget empty waits, and does not
//! fail. So a server that is down sees a trickle however many calls are waiting, and they all
//! follow as soon as the first get through.
//!
//! # When a write fails
//!
//! A write that ran out of time may still have happened. [`Error::outcome_unknown`] says so, and
//! then there are two safe ways on: send the same request with the same key, or settle the key.
//!
//! ```no_run
//! # use onceward_client::{Client, Error, v1::*};
//! # async fn example(client: Client, request: CreateOrderRequest) -> Result<(), Error> {
//! match client.create_order(request).key("checkout-17").await {
//!     Ok(order) => println!("placed {}", order.id),
//!     Err(error) if error.outcome_unknown() => {
//!         let key = client.settle_key("checkout-17", error.first_sent_time()).await?;
//!         match key.state() {
//!             KeyState::Void => println!("not placed, and it never will be"),
//!             KeyState::Finished => println!("it ended with {:?}", key.status),
//!             _ => println!("still running: ask again"),
//!         }
//!     }
//!     Err(error) if error.reason() == Some("OUT_OF_STOCK") => {
//!         println!("sold out: {:?}", error.metadata("sku"));
//!     }
//!     Err(error) => return Err(error),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Traces
//!
//! Each attempt carries the W3C `traceparent` and `tracestate` of the current OpenTelemetry context
//! or, if that has no span, of the current `tracing` span.

#![warn(missing_docs)]

mod builder;
mod client;
mod error;
mod loopback;
mod methods;
mod retry;
mod stream;
mod trace;
mod verdict;
mod write;

pub use builder::{BuildError, Builder};
pub use client::Client;
pub use error::Error;
pub use loopback::is_loopback;
pub use onceward_api::v1;
pub use prost_types;
pub use stream::PostStream;
pub use tonic::{Code, Status};
pub use write::{Reply, Write};
