//! How a handler reaches other requests that are unfinished.

use super::claim::Claim;
use crate::{error::Error, store::leases::Checkpoint};

impl<E: From<Error>> Claim<E> {
    /// Has recovery resume, without delay, each unfinished request whose last checkpoint contains
    /// `text`, such as the id of a payment whose provider has sent an event. One that is running
    /// is resumed again if it does not finish. This takes effect when the transaction commits.
    ///
    /// Call it before locking rows that those requests lock, since they lock their lease first. It
    /// reads every unfinished request of this [realm](super::Builder::realm).
    pub async fn wake(&mut self, text: &str) -> Result<(), E> {
        let core = self.core();
        Ok(core.leases.wake(self.transaction().await?, text).await.map_err(Error::from)?)
    }

    /// The unfinished requests for `operation` whose request or last checkpoint contains `text`.
    /// Decode them to tell which you mean. Like [`wake`](Self::wake), it reads all of the realm's.
    pub async fn find_unfinished(
        &mut self,
        operation: &str,
        text: &str,
    ) -> Result<Vec<Checkpoint>, E> {
        let core = self.core();
        let found = core.leases.search(self.transaction().await?, operation, text).await;
        Ok(found.map_err(Error::from)?)
    }
}
