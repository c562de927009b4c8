//! A plain write: ordinary SQL, in the transaction that holds the key.

use onceward_idempotency::{Claim, database_error};
use tonic::{Request, Response, Status};

use crate::{Reply, api::TransferRequest, wallets};

pub async fn transfer(mut request: Request<TransferRequest>) -> Reply {
    let mut claim = Claim::take(&mut request)?;
    let TransferRequest { recipient, cents } = request.into_inner();
    let (sender, cents) = (claim.caller().to_owned(), wallets::amount(cents)?);
    if recipient == sender {
        return Err(Status::invalid_argument("recipient must be another user"));
    }

    let transaction = claim.transaction().await?;
    // One order of locking everywhere, so that opposite transfers cannot deadlock.
    sqlx::query("SELECT FROM wallets WHERE owner = ANY($1) ORDER BY owner FOR NO KEY UPDATE")
        .bind([&sender, &recipient])
        .execute(&mut *transaction)
        .await
        .map_err(database_error)?;
    let left = wallets::add(transaction, &sender, -cents).await?;
    wallets::add(transaction, &recipient, cents).await?;
    Ok(Response::new(left))
}
