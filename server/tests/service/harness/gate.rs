//! Stops writes at a chosen row, for as long as a test likes.

use sqlx::PgTransaction;

use super::Deployment;

impl Deployment {
    /// Makes writes wait at a trigger `event`, such as `AFTER INSERT ON orders`, until the returned
    /// transaction ends. Unlike a wait for a locked row, this one has no timeout.
    pub async fn hold_writes(&self, event: &str) -> PgTransaction<'static> {
        self.execute(&format!(
            "DO $do$ BEGIN
                 SET LOCAL citus.enable_unsafe_triggers = on;
                 CREATE FUNCTION onceward.wait() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
                 AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(hashtext('onceward')); RETURN NEW; END $$;
                 CREATE TRIGGER wait {event} FOR EACH ROW EXECUTE FUNCTION onceward.wait();
             END $do$"
        ))
        .await;
        // Under Citus, naming a table takes the lock to the worker that runs the trigger.
        self.hold("SELECT pg_advisory_xact_lock(hashtext('onceward')) FROM clients").await
    }
}
