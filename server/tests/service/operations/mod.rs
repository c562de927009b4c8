//! The server in production: telemetry, TLS, overload, restarts and failures of the database.

pub mod certificate;
mod collector;
mod connections;
mod database;
mod lifecycle;
mod logs;
mod memory;
mod metrics;
mod overload;
mod payments;
mod pooler;
pub mod scrape;
mod standby;
mod tls;
mod traces;
pub mod upload;

use onceward_api::v1::{PostView, StreamPostsRequest, StreamPostsResponse};
use tonic::{Status, Streaming};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{Api, Deployment, Server, eventually};

async fn until_health(server: &Server, wanted: ServingStatus) {
    let mut health = HealthClient::new(server.api().channel);
    eventually(&format!("health is {wanted:?}"), async || {
        health.check(HealthCheckRequest::default()).await.unwrap().get_ref().status() == wanted
    })
    .await;
}

/// A stream with more to send than flow control lets through, so that it runs until it is read.
pub struct LongStream(Streaming<StreamPostsResponse>);

impl LongStream {
    const POSTS: usize = 24;

    pub async fn insert_posts(deployment: &Deployment) {
        let posts = "INSERT INTO onceward.posts (id, slug, title, content, is_published, publish_time)
                     SELECT gen_random_uuid(), 'long-' || n, 'Long', repeat('x', 1000000), true, now()
                     FROM generate_series(1, 24) AS n";
        deployment.execute(posts).await;
    }

    pub async fn open(deployment: &Deployment, api: &Api) -> Self {
        Self::insert_posts(deployment).await;
        let request = StreamPostsRequest { view: PostView::Full.into(), ..Default::default() };
        Self(api.blog().stream_posts(request).await.unwrap().into_inner())
    }

    /// Reads on to its end.
    async fn count(mut self) -> usize {
        let mut posts = 0;
        while let Some(batch) = self.0.message().await.unwrap() {
            posts += batch.posts.len();
        }
        posts
    }

    /// Reads on to the error in its trailers.
    pub async fn failure(mut self) -> Status {
        loop {
            match self.0.message().await {
                Ok(batch) => drop(batch.expect("the stream must not reach its end")),
                Err(status) => return status,
            }
        }
    }
}
