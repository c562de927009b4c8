//! Hands PayOrder and RefundOrder their claim and their provider.

use onceward_api::v1::{Order, PayOrderRequest, RefundOrderRequest};
use onceward_idempotency::{Claim, Clock};
use sqlx::PgPool;
use tonic::{Request, Response, Status};

use super::{
    pay, refund,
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

    fn stripe(&self) -> Result<&Stripe, Status> {
        let advice = "this server has no payment provider; start it with --stripe-key, or with \
                      --sandbox-payments to try payments out";
        let stripe = self.provider.as_ref().map(|provider| &provider.stripe);
        stripe.ok_or_else(|| PAYMENTS_NOT_CONFIGURED.because(advice).into())
    }
}
