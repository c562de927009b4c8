//! PayOrder and RefundOrder.
//!
//! Handover: lib.rs declares this file as `crate::payment_service` for now. Do not declare it in
//! payments/mod.rs, and reach your modules as `crate::payments::...`. Keep these signatures.

use onceward_api::v1::{Order, PayOrderRequest, RefundOrderRequest};
use sqlx::PgPool;
use tonic::{Request, Response, Status};

use crate::rpc::errors::PAYMENTS_NOT_CONFIGURED;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Payments")]
pub struct Settings {}

pub struct Payments;

impl Payments {
    pub async fn start(_: Settings, _local: bool, _: PgPool) -> anyhow::Result<Self> {
        Ok(Self)
    }

    /// Names the provider, so that only a replica set up for it resumes its payments.
    pub fn realm(&self) -> String {
        String::new()
    }

    pub async fn pay(&self, _: Request<PayOrderRequest>) -> Result<Response<Order>, Status> {
        Err(PAYMENTS_NOT_CONFIGURED.because("no payment provider is set").into())
    }

    pub async fn refund(&self, _: Request<RefundOrderRequest>) -> Result<Response<Order>, Status> {
        Err(PAYMENTS_NOT_CONFIGURED.because("no payment provider is set").into())
    }
}
