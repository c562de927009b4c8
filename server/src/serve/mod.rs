//! Puts the server together, runs it, and takes it down in order.

mod admission;
mod health;
mod listener;
pub mod local;
mod pipeline;
mod routes;
mod settings;

use std::time::Duration;

use anyhow::Context;
use onceward_idempotency::support::repeat;
use sqlx::PgPool;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::settings::Settings;
use self::{admission::Admission, health::Health, listener::Listener, pipeline::Pipeline};
use crate::{
    auth::Verifier,
    blog::{self, Blog},
    database::{self, Monitor, Readers},
    orders::{self, CreateOrder, Shop},
    outbox::{Bell, Courier},
    payment_service::Payments,
    telemetry::Telemetry,
};

/// Time for the last answers to reach their sockets.
const LINGER: Duration = Duration::from_millis(500);

pub async fn run(settings: Settings, telemetry: &Telemetry) -> anyhow::Result<()> {
    // Settings are checked before anything slow or lasting is done.
    let is_local = settings.database.is_local();
    let courier = Courier::new(&settings.outbox)?;
    let standby = settings.read_database_url.as_deref().map(database::parse_url).transpose()?;
    let listener = Listener::bind(&settings.listener, is_local)?;

    let database = settings.database.create_or_open().await?;
    tracing::info!("using {database}");
    let mut connection = database.connect_migrated().await?;
    let welcome = match &database.local {
        Some(local) => {
            Some(local::Welcome::prepare(local.dir(), &mut connection, &listener).await?)
        }
        None => None,
    };
    drop(connection);

    let (tasks, draining, stop) =
        (TaskTracker::new(), CancellationToken::new(), CancellationToken::new());
    let monitor = Monitor::new(database.options.clone());
    let pool = monitor.pool(settings.pool_size);
    // Tokens and gauges have connections of their own, which a busy pool cannot keep from them.
    let control = monitor.pool(2);
    let verifier = Verifier::new(control.clone());
    let readers = Readers::new(pool.clone(), standby, settings.max_standby_lag);
    let payments = Payments::start(settings.payments, is_local, pool.clone()).await?;
    let create_order = CreateOrder { expiry: settings.order_expiry };

    let bell = courier.bell();
    let ringer = bell.clone();
    let layer = routes::idempotency(pool.clone(), create_order)
        .retention(settings.key_retention)
        .lease(settings.lease)
        .realm(payments.realm())
        .after_commit(move || ringer.ring())
        .build()
        .await?;
    courier.start(&pool, &tasks, &stop).await?;

    let health = Health::default();
    let blog = Blog::new(readers.clone(), verifier.clone(), draining.clone());
    let shop = Shop { pool: pool.clone(), create_order, payments };
    let services = routes::services(blog, shop, &layer, &health)?;
    let admission = Admission::new(settings.max_in_flight as usize);
    let pipeline = Pipeline {
        calls: telemetry.calls(),
        database: monitor.condition(),
        verifier,
        admission: admission.clone(),
        services,
    };

    health.set_serving(true).await;
    tasks.spawn(health.follow(monitor.condition(), draining.clone()));
    tasks.spawn(monitor.run(stop.clone()));
    tasks.spawn(readers.watch(stop.clone()));
    tasks.spawn(telemetry.watch_backlogs(control, stop.clone()));
    start_clockwork(&tasks, &stop, &pool, &bell);

    let asked_to_stop = stop_signal()?;
    println!("Listening on {}", listener.url());
    telemetry.serve_metrics(settings.metrics_listen).await?;
    if let Some(welcome) = &welcome {
        println!("{welcome}");
    }
    let closing = CancellationToken::new();
    let mut server = tokio::spawn(listener.serve(pipeline, closing.clone()));
    tokio::select! {
        () = asked_to_stop => tracing::info!("stopping"),
        ended = &mut server => return ended?.context("the server stopped"),
    }

    let drain = async {
        // Health goes off first, so that balancers turn away before the listener closes.
        draining.cancel();
        sleep(settings.drain_delay).await;
        closing.cancel();
        // A connection with a stalled stream never closes by itself, and its reader can resume.
        let answered = async {
            admission.until_idle().await;
            sleep(LINGER).await
        };
        tokio::select! {
            _ = server => {}
            () = answered => {}
        }
        stop.cancel();
        tasks.close();
        tokio::join!(layer.shutdown(), tasks.wait());
    };
    let asked_again = stop_signal()?;
    tokio::select! {
        () = drain => return Ok(()),
        () = sleep(settings.drain_delay + settings.shutdown_timeout) => {}
        () = asked_again => {}
    }
    tracing::warn!("stopped with work in flight; retries and recovery will finish it");
    Ok(())
}

/// Starts the work that the passing of time causes.
fn start_clockwork(tasks: &TaskTracker, stop: &CancellationToken, pool: &PgPool, bell: &Bell) {
    let (stop, pool, bell) = (stop.clone(), pool.clone(), bell.clone());
    tasks.spawn(async move {
        tokio::join!(
            repeat("order expiry", stop.clone(), || orders::expiry::pass(&pool, &bell)),
            repeat("announcing posts", stop.clone(), || blog::announce::pass(&pool, &bell)),
        );
    });
}

/// Listens from the moment of the call, not from the first poll.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
