//! A database whose clock can be set apart from the server's.

use super::Deployment;

impl Deployment {
    pub async fn with_adjustable_clock() -> Self {
        let deployment = Self::new().await;
        deployment.make_clock_adjustable().await;
        deployment
    }

    /// Its functions hide PostgreSQL's, which come after the site's on the search path.
    pub async fn make_clock_adjustable(&self) {
        self.execute(
                "CREATE TABLE public.shift AS SELECT interval '0' AS amount;
                 CREATE FUNCTION onceward.now() RETURNS timestamptz STABLE
                     RETURN pg_catalog.now() + (SELECT amount FROM public.shift);
                 CREATE FUNCTION onceward.clock_timestamp() RETURNS timestamptz
                     RETURN pg_catalog.clock_timestamp() + (SELECT amount FROM public.shift);
                 CREATE FUNCTION onceward.statement_timestamp() RETURNS timestamptz STABLE
                     RETURN pg_catalog.statement_timestamp() + (SELECT amount FROM public.shift);
                 ALTER TABLE onceward.outbox
                     ALTER queue_time SET DEFAULT onceward.now(), ALTER due_time SET DEFAULT onceward.now()",
            )
            .await;
    }

    /// `amount` is an interval, from the true time.
    pub async fn shift_clock(&self, amount: &str) {
        self.execute(&format!("UPDATE public.shift SET amount = '{amount}'")).await;
    }
}
