//! Webhooks and emails.

mod clocks;
mod delivery;
mod email;
mod events;
mod isolation;
pub mod mail_server;

use onceward_api::v1::Post;

use crate::harness::*;

/// Sends exactly one event.
async fn write(server: &Server, slug: &str) {
    server.api().create(Post { published: false, ..published(slug) }).await;
}

/// Puts messages straight into the outbox. `due_time` is SQL.
async fn queue(deployment: &Deployment, count: u32, due_time: &str, failures: u32) {
    let sql = format!(
        "INSERT INTO onceward.outbox (id, destination, type, resource, due_time, failures)
         SELECT gen_random_uuid(), 'webhook', 'post.updated', '', {due_time}, {failures}
         FROM generate_series(1, {count})"
    );
    deployment.execute(&sql).await;
}

async fn until_count(deployment: &Deployment, rows: &str, count: i64) {
    let what = format!("there are {count} of {rows}");
    eventually(&what, async || deployment.count(rows).await == count).await;
}

async fn until_drained(deployment: &Deployment) {
    until_count(deployment, "onceward.outbox", 0).await;
}
