//! Runs the tests in a database of the developer's, such as a Citus cluster's coordinator.

use onceward::site::Site;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

/// A new site in the database at `TEST_DATABASE_URL`. Dropping it removes the site.
pub struct OutsideSite {
    pub url: String,
    pub site: Site,
}

impl OutsideSite {
    pub fn from_env() -> Option<Self> {
        let url = std::env::var("TEST_DATABASE_URL").ok()?;
        Some(Self { url, site: format!("test{:016x}", fastrand::u64(..)).parse().unwrap() })
    }
}

impl Drop for OutsideSite {
    fn drop(&mut self) {
        // A transaction that the test has left open cannot end meanwhile, so then the site stays.
        let sql = "SET lock_timeout = '1s';
                   DROP SCHEMA onceward, onceward_idempotency, onceward_sandbox CASCADE";
        let (url, sql) = (self.url.clone(), self.site.qualify(sql));
        let remove = async move {
            let mut connection = PgConnection::connect(&url).await?;
            for statement in sql.split(';') {
                connection.execute(AssertSqlSafe(statement)).await?;
            }
            sqlx::Result::<()>::Ok(())
        };
        std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(remove)).join().ok();
    }
}
