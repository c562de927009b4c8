//! Runs the payment RPCs, and receives events, with the provider that is configured.

use axum::Router;
use onceward_api::v1::{CancelOrderRequest, Order, PayOrderRequest, RefundOrderRequest};
use onceward_idempotency::{Claim, Clock, Engine};
use onceward_support::repeat;
use sqlx::PgPool;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Request, Response, Status};

use super::{
    cancel,
    events::EventReceiver,
    pay, refund, sandbox,
    settings::{Provider, Settings},
    stripe::Stripe,
};
use crate::rpc::errors::PAYMENTS_NOT_CONFIGURED;

pub struct Payments {
    provider: Option<Provider>,
    clock: Clock,
}

impl Payments {
    /// `local` says whether `pool` leads to the local database.
    pub async fn start(
        settings: Settings,
        local: bool,
        pool: PgPool,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        Ok(Self { provider: settings.start(local, pool).await?, clock })
    }

    /// Names the provider, so that only a replica set up for it resumes its payments.
    pub fn realm(&self) -> String {
        self.provider.as_ref().map_or("", |provider| provider.realm).to_owned()
    }

    /// Has the sandbox send its events, if it is the provider. Returns the route for events from
    /// outside, or none if there is no secret for them.
    pub fn receive_events(
        &self,
        engine: &Engine,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) -> Router {
        let Some(Provider { stripe, webhook_secret, sandbox, .. }) = &self.provider else {
            return Router::new();
        };
        let receiver = |secret| EventReceiver::new(stripe.clone(), secret, engine.clone());
        if let Some(sandbox) = sandbox {
            let (pool, secret, stop) = (sandbox.pool.clone(), sandbox.secret.clone(), stop.clone());
            let receiver = receiver(secret.clone());
            tasks.spawn(async move {
                let receiver = &receiver;
                let send = |signature: String, body: String| async move {
                    receiver.receive(&signature, body.as_bytes()).await.is_ok()
                };
                let pass = || sandbox::send_events(&pool, &secret, send);
                repeat("sending the sandbox's events", stop, pass).await;
            });
        }
        webhook_secret.clone().map(|secret| receiver(secret).into_router()).unwrap_or_default()
    }

    pub async fn pay(
        &self,
        mut request: Request<PayOrderRequest>,
    ) -> Result<Response<Order>, Status> {
        let claim = Claim::take(&mut request)?;
        pay::run(self.stripe()?, &self.clock, claim, request.get_ref()).await.map(Response::new)
    }

    pub async fn refund(
        &self,
        mut request: Request<RefundOrderRequest>,
    ) -> Result<Response<Order>, Status> {
        let claim = Claim::take(&mut request)?;
        refund::run(self.stripe()?, &self.clock, claim, request.get_ref()).await.map(Response::new)
    }

    /// Needs no provider for an order that is not being paid.
    pub async fn cancel(
        &self,
        mut request: Request<CancelOrderRequest>,
    ) -> Result<Response<Order>, Status> {
        let claim = Claim::take(&mut request)?;
        cancel::run(self.stripe().ok(), claim, request.get_ref()).await.map(Response::new)
    }

    fn stripe(&self) -> Result<&Stripe, Status> {
        let advice = "this server has no payment provider; start it with --stripe-key, or with \
                      --sandbox-payments to try payments out";
        let stripe = self.provider.as_ref().map(|provider| &*provider.stripe);
        stripe.ok_or_else(|| PAYMENTS_NOT_CONFIGURED.because(advice).into())
    }
}
