//! A leased write: no rollback can call back a payout, so the debit commits first.

use onceward_idempotency::Claim;
use tonic::{Request, Response, Status};

use crate::{
    Reply,
    api::{Balance, WithdrawRequest},
    bank::{Bank, Payout},
    wallets,
};

pub async fn withdraw(bank: &Bank, mut request: Request<WithdrawRequest>) -> Reply {
    let mut claim = Claim::take(&mut request)?;
    let WithdrawRequest { bank_account, cents } = request.into_inner();
    let (owner, cents) = (claim.caller().to_owned(), wallets::amount(cents)?);

    let left: Balance = match claim.progress()? {
        // An earlier attempt took the money, and may or may not have reached the bank.
        Some(left) => left,
        None => {
            let left = wallets::add(claim.transaction().await?, &owner, -cents).await?;
            claim.checkpoint(&left).await?;
            left
        }
    };

    match bank.pay(&claim.derive_key("payout")?, &bank_account, cents).await {
        Payout::Made => Ok(Response::new(left)),
        // After a checkpoint a refusal undoes nothing, and this last write commits with it.
        Payout::Declined => {
            wallets::add(claim.transaction().await?, &owner, cents).await?;
            Err(Status::failed_precondition("the bank declined the payout"))
        }
        // Not finished: a retry or the recovery worker asks again, under the same derived key.
        Payout::Unknown => Err(Status::unavailable("the bank did not answer; retry")),
    }
}
