//! Wires the features to the database, to the layer and to each other.

use onceward_idempotency::{Clock, IdempotencyLayer};
use onceward_support::{PollWindow, repeat};
use sqlx::{PgPool, postgres::PgConnectOptions};
use tokio_util::sync::CancellationToken;

use super::{
    Settings, admission::Admission, health::Health, lifecycle::Lifecycle, pipeline::Pipeline,
    routes,
};
use crate::{
    auth::Verifier,
    blog::{self, Blog},
    database::{Database, Monitor, Readers, statistics},
    orders::expiry::Expiry,
    outbox::{Dispatcher, Notifier},
    payments::Payments,
    shop::Shop,
    site::Site,
    telemetry::Telemetry,
};

/// Tokens, gauges and the standby's lag have a connection each, which requests cannot take.
const CONTROL_CONNECTIONS: u32 = 3;

/// Starts the background work, and returns what answers calls.
pub async fn start(
    settings: Settings,
    database: &Database,
    standby: Option<PgConnectOptions>,
    dispatcher: Dispatcher,
    telemetry: &Telemetry,
    Lifecycle { tasks, draining, stop, .. }: &Lifecycle,
) -> anyhow::Result<(Pipeline, IdempotencyLayer)> {
    let monitor = Monitor::new(database.options.clone(), database.site.clone());
    let (pool, control) = (monitor.pool(settings.pool_size), monitor.pool(CONTROL_CONNECTIONS));
    let readers = Readers::new(pool.clone(), standby, &database.site, settings.max_standby_lag);
    let verifier = Verifier::new(control.clone());

    let is_local = database.local.is_some();
    let (layer, create_order) =
        routes::idempotency(pool.clone(), &readers.primary, settings.order_expiry);
    let payments =
        Payments::start(settings.payments, is_local, pool.clone(), layer.clock()).await?;
    let (notifier, after_commit) = (dispatcher.notifier(), dispatcher.notifier());
    let layer = layer
        .schema(database.site.keys())
        .retention(settings.key_retention)
        .lease(settings.lease)
        .realm(payments.realm())
        .in_any_realm(&crate::erasure::ERASERS)
        .after_commit(move || after_commit.notify())
        .build()
        .await?;
    // Before any write, recovered ones too, so that none misses a destination.
    dispatcher.start(&pool, tasks, stop).await?;

    let health = Health::serving().await;
    let blog = Blog::new(layer.engine().clone(), pool.clone(), readers.primary.clone());
    let engine = layer.engine().clone();
    let stripe_events = payments.receive_events(&engine, tasks, stop);
    let shop = Shop { engine, reader: readers.primary.clone(), create_order, payments };
    let pipeline = Pipeline {
        calls: telemetry.calls(),
        database: monitor.clone(),
        blog: blog::Reads::new(readers.clone(), verifier.clone(), draining.clone()),
        verifier,
        admission: Admission::new(settings.max_in_flight as usize),
        services: routes::services(blog, shop, &layer, &health)?,
        plain: routes::plain().merge(stripe_events),
    };

    tasks.spawn(health.follow(monitor.subscribe(), draining.clone()));
    tasks.spawn(monitor.run(stop.clone()));
    tasks.spawn(readers.watch(control.clone(), stop.clone()));
    tasks.spawn(telemetry.watch_backlogs(control, database.site.keys(), stop.clone()));
    tasks.spawn(scheduled_jobs(
        pool,
        database.site.clone(),
        layer.engine().clock(),
        notifier,
        stop.clone(),
    ));
    Ok((pipeline, layer))
}

/// The periodic jobs of the blog, the shop and the database.
async fn scheduled_jobs(
    pool: PgPool,
    site: Site,
    clock: Clock,
    notifier: Notifier,
    stop: CancellationToken,
) {
    let (expiry, window) =
        (Expiry::new(pool.clone(), clock.clone(), notifier.clone()), PollWindow::default());
    let announce = || blog::announce::pass(&pool, &clock, &window, &notifier);
    let index_window = PollWindow::default();
    tokio::join!(
        repeat("order expiry", stop.clone(), || expiry.pass()),
        repeat("refreshing statistics", stop.clone(), || statistics::pass(&pool, &site)),
        repeat("announcing posts", stop.clone(), announce),
        repeat("indexing posts", stop.clone(), || blog::index(&pool, &index_window)),
        repeat("removing deleted posts", stop.clone(), || blog::expire_deleted(&pool, &clock)),
    );
}
