//! A plain write: ordinary SQL, in the transaction that holds the key.

use onceward_idempotency::{Code, Error, engine::Claim};

use crate::{api::Balance, wallets};

pub async fn transfer(claim: &mut Claim, recipient: &str, cents: u32) -> Result<Balance, Error> {
    let (sender, cents) = (claim.caller().to_owned(), wallets::amount(cents)?);
    if recipient == sender {
        return Err(Error::new(Code::InvalidArgument, "the recipient must be another user"));
    }

    let transaction = claim.transaction().await?;
    // One order of locking everywhere, so that opposite transfers cannot deadlock.
    sqlx::query("SELECT FROM wallets WHERE owner = ANY($1) ORDER BY owner FOR NO KEY UPDATE")
        .bind([&sender, recipient])
        .execute(&mut *transaction)
        .await?;
    let left = wallets::add(transaction, &sender, -cents).await?;
    wallets::add(transaction, recipient, cents).await?;
    Ok(left)
}
