//! A wallet service on a throwaway database, and its users.

use std::sync::Arc;

use onceward_idempotency::Engine;
use onceward_postgres::testing::TestDatabase;
use tokio::net::TcpListener;
use tonic::{Request, transport::Channel};
use wallet::{Bank, Service, Users, api::wallet_client::WalletClient};

pub struct Demo {
    pub client: WalletClient<Channel>,
    #[allow(dead_code, reason = "only the tests connect anew")]
    pub grpc_url: String,
    pub engine: Engine,
    pub bank: Arc<Bank>,
    http_url: String,
    _database: TestDatabase,
}

impl Demo {
    pub async fn start() -> Self {
        let (database, bank) = (TestDatabase::new().await, Arc::<Bank>::default());
        let pool = sqlx::PgPool::connect(database.url()).await.unwrap();
        let users = Users(["ann", "bob"].map(|user| (token(user), user.to_owned())).into());
        let service = Service::new(pool, users, bank.clone()).await.unwrap();
        let engine = service.engine().clone();
        let ((grpc, grpc_url), (http, http_url)) = (listen().await, listen().await);
        tokio::spawn(async { service.serve(grpc, http).await.unwrap() });
        let client =
            WalletClient::new(Channel::from_shared(grpc_url.clone()).unwrap().connect_lazy());
        Self { client, grpc_url, engine, bank, http_url, _database: database }
    }

    /// Sends a payment over HTTP.
    pub async fn post(
        &self,
        path: &str,
        user: &str,
        key: &str,
        to: &str,
        cents: u32,
    ) -> reqwest::Response {
        #[allow(deprecated, reason = "ring builds in seconds, and this is plain HTTP")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let request = reqwest::Client::new().post(format!("{}{path}", self.http_url));
        let request = request.bearer_auth(token(user)).header("idempotency-key", key);
        request.json(&serde_json::json!({ "to": to, "cents": cents })).send().await.unwrap()
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub fn token(user: &str) -> String {
    format!("token-of-{user}")
}

pub fn request<T>(user: &str, key: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request
        .metadata_mut()
        .insert("authorization", format!("Bearer {}", token(user)).parse().unwrap());
    request.metadata_mut().insert("idempotency-key", key.parse().unwrap());
    request
}
