//! A grouped write: all the deposits that are waiting take one statement and one commit.

use std::collections::HashMap;

use onceward_idempotency::{BatchHandler, BatchResult};
use sqlx::PgConnection;
use tonic::Status;

use crate::{
    api::{Balance, DepositRequest},
    wallets,
};

pub struct Deposit;

impl BatchHandler for Deposit {
    type Request = DepositRequest;
    type Input = (String, i64);
    type Response = Balance;

    fn parse(&self, caller: &str, request: DepositRequest) -> Result<Self::Input, Status> {
        Ok((caller.to_owned(), wallets::amount(request.cents)?))
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        deposits: Vec<Self::Input>,
    ) -> BatchResult<Balance> {
        let (owners, amounts): (Vec<_>, Vec<_>) = deposits.iter().cloned().unzip();
        // Summed for each wallet, since a statement changes a row only once.
        let totals: Vec<(String, i64)> = sqlx::query_as(
            "INSERT INTO wallets (owner, cents)
             SELECT owner, sum(cents) FROM unnest($1, $2) AS deposit (owner, cents)
             GROUP BY owner ORDER BY owner
             ON CONFLICT (owner) DO UPDATE SET cents = wallets.cents + excluded.cents
             RETURNING owner, cents",
        )
        .bind(owners)
        .bind(amounts)
        .fetch_all(transaction)
        .await?;

        // Working back from the totals gives each deposit the balance it would have seen alone.
        let mut balances: HashMap<_, _> = totals.into_iter().collect();
        let mut results = Vec::new();
        for (owner, cents) in deposits.into_iter().rev() {
            let balance = balances.entry(owner).or_default();
            results.push(Ok(Balance { cents: *balance }));
            *balance -= cents;
        }
        results.reverse();
        Ok(results)
    }
}
