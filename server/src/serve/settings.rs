//! The flags of `onceward serve`.

use std::{net::SocketAddr, time::Duration};

use clap::value_parser;

use super::listener;
use crate::{database::DatabaseArgs, flags::duration, outbox, payments, telemetry::LogFormat};

#[derive(clap::Args)]
#[group(skip)]
pub struct Settings {
    /// How long an idempotency key is kept after it finishes
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = duration)]
    pub key_retention: Duration,

    /// How long a silent server keeps a payment before another takes it over
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub lease: Duration,

    /// How long an order may stay unpaid
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    pub order_expiry: Duration,

    /// How many calls may be in flight. One client gets half of what the others leave
    #[arg(long, value_name = "N", default_value_t = 2048, value_parser = value_parser!(u32).range(8..))]
    pub max_in_flight: u32,

    /// How long to keep serving after health turns off at SIGTERM
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    pub drain_delay: Duration,

    /// How long to wait for work in flight after that
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = duration)]
    pub shutdown_timeout: Duration,

    /// Serve Prometheus metrics at /metrics on this address
    #[arg(long, value_name = "ADDRESS", value_parser = listener::address)]
    pub metrics_listen: Option<SocketAddr>,

    /// How logs are written to standard error. RUST_LOG chooses which
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub listener: listener::Settings,

    #[command(flatten)]
    pub database: DatabaseArgs,

    /// How many connections requests share
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u32).range(1..))]
    pub pool_size: u32,

    /// A streaming standby for public listings and streams, which may then be slightly stale
    #[arg(long, value_name = "URL")]
    pub read_database_url: Option<String>,

    /// How far behind the standby may be before the primary is used instead
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub max_standby_lag: Duration,

    #[command(flatten)]
    pub payments: payments::Settings,

    #[command(flatten)]
    pub outbox: outbox::Settings,
}
