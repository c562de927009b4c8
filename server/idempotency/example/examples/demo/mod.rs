//! A wallet service on a throwaway database, and its users.

use std::{future::pending, sync::Arc};

use onceward_postgres::testing::TestDatabase;
use tonic::{
    Request,
    transport::{Channel, server::TcpIncoming},
};
use wallet::{Bank, api::wallet_client::WalletClient};

pub struct Demo {
    pub client: WalletClient<Channel>,
    pub bank: Arc<Bank>,
    _database: TestDatabase,
}

impl Demo {
    pub async fn start() -> Self {
        let (database, bank) = (TestDatabase::new().await, Arc::<Bank>::default());
        let pool = sqlx::PgPool::connect(database.url()).await.unwrap();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let serving =
            wallet::serve(pool, bank.clone(), incoming.with_nodelay(Some(true)), pending());
        tokio::spawn(async { serving.await.unwrap() });
        let client = WalletClient::new(Channel::from_shared(url).unwrap().connect_lazy());
        Self { client, bank, _database: database }
    }
}

pub fn request<T>(user: &str, key: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("x-user", user.parse().unwrap());
    request.metadata_mut().insert("idempotency-key", key.parse().unwrap());
    request
}
