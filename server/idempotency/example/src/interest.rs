//! A nightly job, which every replica may start and which may be started again after a crash.

use onceward_idempotency::{Engine, Error, engine::Reply};

/// Adds 10% to every wallet, once for each `day`. Returns how many wallets there were.
pub async fn pay_interest(engine: &Engine, day: &str) -> Result<Reply<u64>, Error> {
    let paying = engine.once("nightly", day, "pay-interest", "10%", async |claim| {
        let update = sqlx::query("UPDATE wallets SET cents = cents + cents / 10");
        Ok(update.execute(claim.transaction().await?).await?.rows_affected())
    });
    paying.await
}
