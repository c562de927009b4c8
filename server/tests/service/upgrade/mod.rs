//! Opens a database that release 0.1.0 wrote. README.md says what it holds.

mod blog;
mod keys;
mod migrating;
mod recording;
mod shop;

use onceward_api::v1::*;
use onceward_postgres::testing::TestDatabase;
use serde_json::Value;

use self::recording::{Call, READS, TOKEN};
use crate::harness::*;

/// A century, since the keys finished years ago.
const KEEP_KEYS: [&str; 2] = ["--key-retention", "36500d"];

struct Upgraded {
    server: Server,
    /// Calls as the client that made the recording.
    api: Api,
    deployment: Deployment,
    _database: TestDatabase,
}

impl Upgraded {
    /// Lets a server migrate the database. Without `flags` for payments or destinations, it leaves
    /// unfinished requests and waiting messages alone.
    async fn serve(flags: &[&str]) -> Self {
        let database = recording::database().await;
        let flags = [&KEEP_KEYS, flags].concat();
        let server = Server::start(&flags, &[("DATABASE_URL", database.url())], TOKEN).await;
        let deployment = Deployment::on(database.url()).await;
        Self { api: server.api(), server, deployment, _database: database }
    }
}

#[tokio::test]
async fn reads_and_their_page_tokens_give_what_they_gave() {
    let upgraded = Upgraded::serve(&[]).await;
    for read in Call::all(READS) {
        let mut response = read.decode(&read.send(&upgraded.api).await);
        let orders = response.get_mut("orders").and_then(Value::as_array_mut);
        orders.into_iter().flatten().for_each(take_new_fields);
        assert_eq!(response, read.response, "{} {}", read.method, read.request);
    }
}

/// Checks and removes the fields that 0.1.0 did not have, but that follow from what it stored.
fn take_new_fields(order: &mut Value) {
    let order = order.as_object_mut().unwrap();
    assert_eq!(order.remove("subtotal").unwrap(), order["total"]);
    for refund in order.get_mut("refunds").and_then(Value::as_array_mut).into_iter().flatten() {
        let time = refund.as_object_mut().unwrap().remove("createTime").unwrap();
        assert!(time.as_str().unwrap().starts_with("2020-06-01T09:00:0"), "{time}");
    }
}
