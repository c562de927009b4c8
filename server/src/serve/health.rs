//! gRPC health: serving while the database takes writes and the server is not stopping.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use crate::{database::Condition, rpc::descriptors::DESCRIPTORS};

pub struct Health(HealthReporter);

impl Health {
    pub async fn serving() -> Self {
        let health = Self(HealthReporter::new());
        health.set_serving(true).await;
        health
    }

    pub fn service(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.0.clone()))
    }

    async fn set_serving(&self, serving: bool) {
        let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        // The empty name stands for the whole server.
        self.0.set_service_status("", status).await;
        for service in DESCRIPTORS.services() {
            self.0.set_service_status(service.full_name(), status).await;
        }
    }

    pub async fn follow(
        self,
        mut database: watch::Receiver<Condition>,
        draining: CancellationToken,
    ) {
        while let Some(Ok(())) = draining.run_until_cancelled(database.changed()).await {
            let is_writable = *database.borrow_and_update() == Condition::Writable;
            self.set_serving(is_writable).await;
        }
        self.set_serving(false).await;
    }
}
