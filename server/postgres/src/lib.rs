//! Runs a private, durable PostgreSQL from a folder, shared among processes.
//!
//! ```no_run
//! use onceward_postgres::{LocalDatabase, default_dir};
//!
//! # async fn example() -> Result<(), onceward_postgres::Error> {
//! let database = LocalDatabase::create_or_open(&default_dir()?).await?;
//! println!("psql '{}'", database.url());
//! drop(database); // Stops the server, unless another process still uses it.
//! # Ok(())
//! # }
//! ```
//!
//! [`testing`] hands out databases and whole clusters to tests, through the same launcher.

mod account;
mod binaries;
mod client_programs;
mod download;
mod error;
mod folder;
mod local;
mod lock;
mod server;
mod share;
mod socket;
pub mod testing;
mod wait;

pub use client_programs::client_programs;
pub use error::Error;
pub use folder::default_dir;
pub use local::LocalDatabase;
