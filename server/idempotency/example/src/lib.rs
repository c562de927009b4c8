//! A wallet whose writes take effect once, through all three front ends of one engine: gRPC in
//! `grpc.rs`, HTTP in `http.rs`, and a nightly job in `interest.rs`.
//!
//! The writes are a plain one in `transfer.rs`, a grouped one in `deposit.rs` and one with a
//! checkpoint in `withdraw.rs`.

mod bank;
mod deposit;
mod grpc;
mod http;
mod interest;
mod transfer;
mod users;
mod wallets;
mod withdraw;

/// The package `wallet.v1`.
pub mod api {
    tonic::include_proto!("wallet.v1");
}

use std::{error::Error, sync::Arc};

use onceward_idempotency::{Engine, IdempotencyLayer};
use sqlx::PgPool;
use tokio::net::TcpListener;

pub use self::{bank::Bank, interest::pay_interest, users::Users};

type Failure = Box<dyn Error + Send + Sync>;

/// What the handlers of both servers use.
struct State {
    pool: PgPool,
    users: Users,
    bank: Arc<Bank>,
}

pub struct Service {
    state: Arc<State>,
    layer: IdempotencyLayer,
}

impl Service {
    pub async fn new(pool: PgPool, users: Users, bank: Arc<Bank>) -> Result<Self, Failure> {
        sqlx::query(wallets::TABLE).execute(&pool).await?;
        let state = Arc::new(State { pool, users, bank });
        Ok(Self { layer: grpc::layer(state.clone()).await?, state })
    }

    pub fn engine(&self) -> &Engine {
        self.layer.engine()
    }

    /// Serves until either server fails.
    pub async fn serve(self, grpc: TcpListener, http: TcpListener) -> Result<(), Failure> {
        let router = http::router(self.engine(), self.state.clone());
        let served = tokio::select! {
            served = grpc::serve(self.layer.clone(), self.state, grpc) => served,
            served = axum::serve(http, router) => served.map_err(Failure::from),
        };
        self.layer.shutdown().await;
        served
    }
}
