//! A write with a checkpoint: no rollback can call back a payout, so the debit commits first.

use onceward_idempotency::{Code, Error, engine::Claim};

use crate::{
    api::Balance,
    bank::{Bank, Payout},
    wallets,
};

pub async fn withdraw(
    claim: &mut Claim,
    bank: &Bank,
    account: &str,
    cents: u32,
) -> Result<Balance, Error> {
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

    match bank.pay(&claim.derive_key("payout")?, account, cents).await {
        Payout::Made => Ok(left),
        // After a checkpoint a refusal undoes nothing, and this last write commits with it.
        Payout::Declined => {
            wallets::add(claim.transaction().await?, &owner, cents).await?;
            Err(Error::new(Code::FailedPrecondition, "the bank declined the payout"))
        }
        // Not finished: a retry or the recovery worker asks again, under the same derived key.
        Payout::Unknown => Err(Error::new(Code::Unavailable, "the bank did not answer; retry")),
    }
}
