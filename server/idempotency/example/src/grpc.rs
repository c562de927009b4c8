//! The wallet over gRPC.

use std::sync::Arc;

use onceward_idempotency::{BatchHandler, IdempotencyLayer, SetupError, engine::Claim};
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    Failure, State,
    api::{wallet_server::WalletServer, *},
    deposit::Deposit,
    transfer::transfer,
    wallets,
    withdraw::withdraw,
};

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("wallet");

/// The layer gets the caller's name only by checking their token, so no write can skip that check.
pub async fn layer(state: Arc<State>) -> Result<IdempotencyLayer, SetupError> {
    let pool = state.pool.clone();
    IdempotencyLayer::builder(pool, DESCRIPTORS, move |head| {
        Ok(state.users.authenticate(&head.headers)?)
    })
    .group("/wallet.v1.Wallet/Deposit", Deposit)
    .build()
    .await
}

pub async fn serve(
    layer: IdempotencyLayer,
    state: Arc<State>,
    listener: TcpListener,
) -> Result<(), Failure> {
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = Server::builder().layer(layer).add_service(WalletServer::from_arc(state));
    Ok(server.serve_with_incoming(incoming).await?)
}

type Reply = Result<Response<Balance>, Status>;

#[tonic::async_trait]
impl wallet_server::Wallet for State {
    async fn deposit(&self, request: Request<DepositRequest>) -> Reply {
        Deposit.run_alone(request).await
    }

    async fn transfer(&self, mut request: Request<TransferRequest>) -> Reply {
        let mut claim = Claim::take(&mut request)?;
        let TransferRequest { recipient, cents } = request.into_inner();
        Ok(Response::new(transfer(&mut claim, &recipient, cents).await?))
    }

    async fn withdraw(&self, mut request: Request<WithdrawRequest>) -> Reply {
        let mut claim = Claim::take(&mut request)?;
        let WithdrawRequest { bank_account, cents } = request.into_inner();
        Ok(Response::new(withdraw(&mut claim, &self.bank, &bank_account, cents).await?))
    }

    async fn get_balance(&self, request: Request<GetBalanceRequest>) -> Reply {
        let owner = self.users.authenticate(request.metadata().as_ref())?;
        Ok(Response::new(wallets::balance(&self.pool, &owner).await?))
    }
}
