//! A wallet whose writes take effect once: a plain one in `transfer.rs`, a grouped one in
//! `deposit.rs` and a leased one in `withdraw.rs`.

mod bank;
mod deposit;
mod transfer;
mod wallets;
mod withdraw;

/// The package `wallet.v1`.
pub mod api {
    tonic::include_proto!("wallet.v1");
}

use std::{error::Error, sync::Arc};

use api::{wallet_server::WalletServer, *};
pub use bank::Bank;
use deposit::Deposit;
use onceward_idempotency::{BatchHandler, IdempotencyLayer};
use sqlx::PgPool;
use tonic::{
    Request, Response, Status,
    codegen::http::HeaderMap,
    transport::{Server, server::TcpIncoming},
};

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("wallet");

/// Serves wallets until `stop`.
pub async fn serve(
    pool: PgPool,
    bank: Arc<Bank>,
    incoming: TcpIncoming,
    stop: impl Future<Output = ()>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    sqlx::query(wallets::TABLE).execute(&pool).await?;

    let layer = IdempotencyLayer::builder(pool.clone(), DESCRIPTORS, |head| user(&head.headers))
        .group("/wallet.v1.Wallet/Deposit", Deposit)
        .build()
        .await?;
    Server::builder()
        .layer(layer.clone())
        .add_service(WalletServer::new(Wallet { pool, bank }))
        .serve_with_incoming_shutdown(incoming, stop)
        .await?;
    layer.shutdown().await;
    Ok(())
}

/// This service stands behind a gateway that signs users in and names them in a header.
fn user(headers: &HeaderMap) -> Result<String, Status> {
    let name = headers.get("x-user").and_then(|name| name.to_str().ok());
    name.map(str::to_owned).ok_or_else(|| Status::unauthenticated("x-user is missing"))
}

type Reply = Result<Response<Balance>, Status>;

struct Wallet {
    pool: PgPool,
    bank: Arc<Bank>,
}

#[tonic::async_trait]
impl wallet_server::Wallet for Wallet {
    async fn deposit(&self, request: Request<DepositRequest>) -> Reply {
        Deposit.run_alone(request).await
    }

    async fn transfer(&self, request: Request<TransferRequest>) -> Reply {
        transfer::transfer(request).await
    }

    async fn withdraw(&self, request: Request<WithdrawRequest>) -> Reply {
        withdraw::withdraw(&self.bank, request).await
    }

    async fn get_balance(&self, request: Request<GetBalanceRequest>) -> Reply {
        let owner = user(request.metadata().as_ref())?;
        wallets::balance(&self.pool, &owner).await.map(Response::new)
    }
}
