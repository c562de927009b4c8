//! The Rust client, against real servers and networks that fail.

mod outcomes;
mod retries;
mod scripted;
mod streams;
mod tls;

use onceward_client::{Builder, Client};

use crate::harness::{Deployment, PATIENCE, Proxy, Server};

/// Keeps an order of mugs waiting for as long as it is held.
const LOCK_MUGS: &str = "SELECT FROM onceward.products WHERE sku = 'mug' FOR UPDATE";

/// A server with 1,000 mugs in stock, and a proxy in front of it.
struct Shop {
    deployment: Deployment,
    server: Server,
    proxy: Proxy,
}

impl Shop {
    async fn open() -> Self {
        let deployment = Deployment::new().await;
        let server = deployment.serve().await;
        server.api().stock("mug", 900, 1000).await;
        let proxy = Proxy::to(server.address).await;
        Self { deployment, server, proxy }
    }

    /// A client that goes through the proxy.
    fn builder(&self) -> Builder {
        Client::builder(self.proxy.url()).token(&self.deployment.token).deadline(PATIENCE)
    }

    fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    async fn orders(&self) -> i64 {
        self.deployment.count("onceward.orders").await
    }
}
