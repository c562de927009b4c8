//! Stops a request at one of its commits, from inside the database.
//!
//! Each commit of leased work writes its row in `leases`. Triggers there count those writes for a
//! key, and make the chosen one wait for a lock that the test holds.

use sqlx::PgTransaction;

use crate::harness::{Deployment, eventually};

const TRIGGERS: &str = "
    CREATE TABLE stops (id serial, key text, moment text, commits_left integer);
    CREATE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
    DECLARE
        stop stops;
    BEGIN
        UPDATE stops SET commits_left = commits_left - 1
        WHERE key = coalesce(NEW.key, OLD.key) AND moment = TG_ARGV[0] RETURNING * INTO stop;
        IF stop.commits_left = 0 THEN
            PERFORM pg_advisory_xact_lock_shared(1, stop.id);
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER stop_before
        AFTER INSERT OR DELETE OR UPDATE OF progress ON onceward_idempotency.leases
        FOR EACH ROW EXECUTE FUNCTION stop('Before');
    CREATE CONSTRAINT TRIGGER stop_during
        AFTER INSERT OR DELETE OR UPDATE OF progress ON onceward_idempotency.leases
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stop('During')";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// COMMIT has not been sent. If the server dies, the transaction rolls back.
    Before,
    /// COMMIT is running. It takes effect even if the server never hears so.
    During,
}

pub struct Commits<'a> {
    deployment: &'a Deployment,
    locks: PgTransaction<'static>,
}

impl<'a> Commits<'a> {
    pub async fn watch(deployment: &'a Deployment) -> Self {
        deployment.execute(TRIGGERS).await;
        Self { deployment, locks: deployment.hold("SELECT").await }
    }

    /// Stops the request under `key` at its `nth` commit, counted from 1.
    pub async fn stop(&mut self, key: &str, nth: i32, moment: Moment) {
        let insert = sqlx::query_scalar(
            "INSERT INTO stops (key, moment, commits_left) VALUES ($1, $2, $3) RETURNING id",
        );
        let insert = insert.bind(key).bind(format!("{moment:?}")).bind(nth);
        let id: i32 = insert.fetch_one(&self.deployment.pool).await.unwrap();
        let lock = sqlx::query("SELECT pg_advisory_xact_lock(1, $1)").bind(id);
        lock.execute(&mut *self.locks).await.unwrap();
    }

    pub async fn reached(&self, key: &str) {
        let waiting = format!(
            "pg_locks, pg_database, stops
             WHERE datname = current_database() AND database = pg_database.oid AND NOT granted
                 AND locktype = 'advisory' AND objid = stops.id AND key = '{key}'"
        );
        let what = format!("{key:?} reaches its commit");
        eventually(&what, async || self.deployment.count(&waiting).await > 0).await;
    }

    /// Lets every stopped transaction go on, and waits until they have all ended.
    pub async fn release(self) {
        self.locks.rollback().await.unwrap();
        self.deployment.execute("BEGIN; LOCK stops; COMMIT").await;
    }
}
