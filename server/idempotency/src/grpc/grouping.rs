//! Gives a batch handler the form that the engine's groups take.

use prost::Message;
use sqlx::PgConnection;

use super::{
    batch::{BatchHandler, BatchResponse, Prepared, PreparedHandler},
    outcome::record_response,
};
use crate::{
    engine::{
        Ending, Write,
        group::GroupHandler,
        prepared::{Plan, Prepare},
    },
    store::keys::Outcome,
};

pub(super) struct Grouped<H>(pub H);

impl<H: BatchHandler> GroupHandler for Grouped<H> {
    type Input = H::Input;

    fn parse(&self, write: &Write) -> Option<(H::Input, Vec<String>)> {
        let request = H::Request::decode(write.request.clone()).ok()?;
        let input = self.0.parse(&write.key.caller, request).ok()?;
        let rows = self.0.rows(&input);
        Some((input, rows))
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        inputs: Vec<H::Input>,
    ) -> sqlx::Result<Vec<Ending>> {
        let results = self.0.run(transaction, inputs).await?;
        Ok(results.into_iter().map(|result| Ok(outcome(result?))).collect())
    }
}

impl<H: PreparedHandler<Input: Sync>> Prepare for Grouped<H> {
    async fn prepare(&self, inputs: &[&H::Input]) -> sqlx::Result<Plan> {
        let Prepared { responses, writes } = self.0.prepare(inputs).await?;
        Ok((responses.into_iter().map(|response| response.map(outcome)).collect(), writes))
    }
}

fn outcome(response: impl BatchResponse) -> Outcome {
    record_response(response.into_response())
}
