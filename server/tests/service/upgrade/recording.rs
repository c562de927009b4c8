//! Loads what 0.1.0 wrote.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use onceward::rpc::methods::Method;
use onceward_postgres::testing::TestDatabase;
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};

use crate::harness::{Api, Raw};

/// Of the client `storefront`, which owns every key.
pub const TOKEN: &str = "onceward_3c5dfa2218f3316f0ab5efc1754a1ab5f0f370f657e36d08e1f750c18b857cbe";

pub const WRITES: &str = include_str!("recorded/writes.jsonl");
pub const UNFINISHED: &str = include_str!("recorded/unfinished.jsonl");
pub const READS: &str = include_str!("recorded/reads.jsonl");
pub const WEBHOOKS: &str = include_str!("recorded/webhooks.jsonl");

const DATABASE: [&str; 9] = [
    "CREATE SCHEMA onceward;
     CREATE TABLE onceward.migrations (
         checksum bytea PRIMARY KEY, number bigint NOT NULL, name text NOT NULL,
         applied_at timestamptz, error text
     )",
    include_str!("../../../idempotency/migrations/0001_keys.sql"),
    include_str!("../../../../migrations/0001_clients.sql"),
    include_str!("../../../../migrations/0002_blog.sql"),
    include_str!("../../../../migrations/0003_shop.sql"),
    include_str!("../../../../migrations/0004_payments.sql"),
    include_str!("../../../../migrations/0005_outbox.sql"),
    // The rows include those that a migration inserts, and those that a trigger would.
    "TRUNCATE onceward_idempotency.expiry; SET session_replication_role = replica",
    include_str!("recorded/rows.sql"),
];

/// The database as 0.1.0 left it.
pub async fn database() -> TestDatabase {
    let database = TestDatabase::new().await;
    load(database.url()).await;
    database
}

pub async fn load(url: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    for sql in DATABASE {
        connection.execute(sql).await.unwrap();
    }
}

#[derive(Deserialize)]
pub struct Call {
    pub key: Option<String>,
    pub method: String,
    pub request: Value,
    #[serde(default)]
    pub response: Value,
    #[serde(default)]
    pub refusal: Value,
}

impl Call {
    pub fn all(file: &str) -> Vec<Self> {
        file.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn with_key(key: &str) -> Self {
        let mut calls = [WRITES, UNFINISHED].into_iter().flat_map(Self::all);
        calls.find(|call| call.key.as_deref() == Some(key)).unwrap()
    }

    pub async fn send(&self, api: &Api) -> Raw {
        let request =
            DynamicMessage::deserialize(self.descriptor().input(), &self.request).unwrap();
        let headers = Vec::from_iter(self.key.as_deref().map(|key| ("idempotency-key", key)));
        api.raw(&self.method, &headers, &request.encode_to_vec()).await
    }

    /// A response to this call, as JSON.
    pub fn decode(&self, answer: &Raw) -> Value {
        let status = answer.status();
        assert_eq!(status.code(), tonic::Code::Ok, "{} {}: {status}", self.method, self.request);
        json!(DynamicMessage::decode(self.descriptor().output(), message(answer)).unwrap())
    }

    fn descriptor(&self) -> &MethodDescriptor {
        &Method::at(&format!("/onceward.v1.{}", self.method)).unwrap().descriptor
    }
}

/// An answer as a write's `response` and `refusal` are recorded.
pub fn as_recorded(answer: &Raw) -> (Value, Value) {
    let status = answer.status();
    if status.code() == tonic::Code::Ok {
        return (json!(BASE64.encode(message(answer))), Value::Null);
    }
    let (code, details) = (status.code() as i32, BASE64.encode(status.details()));
    (Value::Null, json!({ "code": code, "message": status.message(), "details": details }))
}

/// What follows a frame's flag and length.
fn message(answer: &Raw) -> &[u8] {
    &answer.body[5..]
}
