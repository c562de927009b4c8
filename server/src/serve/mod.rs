//! `onceward serve`: checks its settings, puts the server together and runs it.

mod admission;
mod anonymous;
mod answers;
mod assembly;
mod coalescing;
mod connections;
mod deadline;
mod health;
mod lifecycle;
mod listener;
pub mod local;
mod pipeline;
mod protocol;
mod request_size;
mod routes;
mod settings;
mod traffic;
mod transport;
mod unread;
mod welcome;

pub use self::settings::Settings;
use self::{
    lifecycle::{Lifecycle, Signals},
    listener::Listener,
    welcome::Welcome,
};
use crate::{database, outbox::Dispatcher, telemetry::Telemetry};

pub async fn run(settings: Settings, telemetry: &Telemetry) -> anyhow::Result<()> {
    // Settings are checked and ports taken before anything slow or lasting is done.
    let dispatcher = Dispatcher::new(&settings.outbox)?;
    let standby = settings.read_database_url.as_deref().map(database::parse_url).transpose()?;
    let is_local = settings.database.is_local();
    let listener = Listener::bind(settings.listener.clone(), is_local, settings.max_in_flight)?;
    let metrics = telemetry.serve_metrics().await?;

    let database = settings.database.create_or_open().await?;
    tracing::info!("using {database}");
    let welcome =
        Welcome::prepare(&database, database.connect_migrated().await?, &listener).await?;

    let lifecycle = Lifecycle::new(settings.drain_delay, settings.shutdown_timeout);
    let (pipeline, layer) =
        assembly::start(settings, &database, standby, dispatcher, telemetry, &lifecycle).await?;

    // Whoever reads the first line may send a signal at once.
    let signals = Signals::listen()?;
    println!("Listening on {}", listener.url());
    if let Some(url) = metrics {
        println!("Metrics on {url}");
    }
    if let Some(welcome) = &welcome {
        println!("{welcome}");
    }
    lifecycle.run(listener, pipeline, layer, signals).await
}
