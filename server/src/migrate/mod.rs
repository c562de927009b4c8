//! Applies the migrations, and records each in a ledger.
//!
//! The ledger's key is a migration's content, not its number, so renumbering a file cannot make it
//! run again. A lock keeps two processes from running the same migration.

mod citus;
mod history;
mod ledger;
mod lock;
mod run;
mod status;

use anyhow::{Context, ensure};
use onceward_support::has_citus;
use sqlx::{Connection, Executor, PgConnection, postgres::PgConnectOptions};

pub use self::{
    history::{History, Label},
    status::{Entry, State},
};
use crate::site::Site;

/// Brings the default site up to date with this binary, and returns the migrations that it ran.
pub async fn apply(options: &PgConnectOptions) -> anyhow::Result<Vec<Label>> {
    let connection = PgConnection::connect_with(options).await;
    apply_on(connection.context("cannot connect to the database")?, &Site::default()).await
}

/// Like [`apply`], for any site, on a connection that it takes over.
pub async fn apply_on(connection: PgConnection, site: &Site) -> anyhow::Result<Vec<Label>> {
    let mut migrator = Migrator::new(connection, site, History::embedded()?).await?;
    let has_citus = has_citus(&mut migrator.connection).await?;
    if has_citus {
        citus::require_coordinator(&mut migrator.connection).await?;
    }
    site.keys()
        .migrate(&mut migrator.connection)
        .await
        .context("cannot migrate the idempotency keys' schema")?;
    let applied = migrator.apply().await?;
    if has_citus {
        citus::distribute(&mut migrator.connection, site).await?;
    }
    migrator.connection.close().await?;
    Ok(applied)
}

/// Whether the site that `connection` has entered lacks one of this binary's migrations.
pub async fn any_outstanding(connection: &mut PgConnection) -> anyhow::Result<bool> {
    let entries = status::compare(&History::embedded()?, ledger::read(connection).await?, false);
    Ok(entries.iter().any(|entry| matches!(entry.state, State::Pending | State::Failed { .. })))
}

/// A history of migrations, and a connection of its own to the database that should have them.
///
/// The lock belongs to that connection, so it is given up however the migrator ends.
pub struct Migrator {
    connection: PgConnection,
    site: Site,
    history: History,
}

impl Migrator {
    pub async fn new(
        mut connection: PgConnection,
        site: &Site,
        history: History,
    ) -> anyhow::Result<Self> {
        let encoding: String =
            sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut connection).await?;
        ensure!(
            encoding == "UTF8",
            "the database's encoding is {encoding}, and Onceward needs UTF8: \
             make one with `createdb --encoding UTF8 --template template0 NAME`"
        );
        // Limits that suit a request would cut a long index build short.
        connection
            .execute(
                "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0",
            )
            .await?;
        site.enter(&mut connection).await?;
        Ok(Self { connection, site: site.clone(), history })
    }

    /// Compares the history with the ledger. It writes nothing and takes no lock.
    pub async fn status(&mut self) -> anyhow::Result<Vec<Entry>> {
        let records = ledger::read(&mut self.connection).await?;
        let unfinished = records.iter().any(|record| record.applied_at.is_none());
        let migrating = unfinished && lock::is_held(&mut self.connection).await?;
        Ok(status::compare(&self.history, records, migrating))
    }

    /// The migrations that have yet to take effect, or an error if one was edited.
    pub async fn outstanding(&mut self) -> anyhow::Result<Vec<Label>> {
        status::outstanding(&self.status().await?)
    }

    /// Runs what is pending or failed, in order, and returns what it ran.
    pub async fn apply(&mut self) -> anyhow::Result<Vec<Label>> {
        let entries = self.status().await?;
        entries.iter().for_each(Entry::log_if_surprising);
        if status::outstanding(&entries)?.is_empty() {
            return Ok(Vec::new());
        }
        lock::acquire(&mut self.connection).await?;
        let applied = self.apply_locked().await;
        lock::release(&mut self.connection, applied).await
    }

    async fn apply_locked(&mut self) -> anyhow::Result<Vec<Label>> {
        ledger::create(&mut self.connection, &self.site).await?;
        // Whoever held the lock before may have done some of the work.
        let outstanding = self.outstanding().await?;
        for migration in self.history.iter().filter(|each| outstanding.contains(&each.label)) {
            run::run(&mut self.connection, &self.site, migration).await?;
        }
        Ok(outstanding)
    }

    /// Records renumbered migrations under their present labels, and the edited ones numbered in
    /// `accepted_edits` with their present content. Returns them as they were. No migration runs.
    pub async fn repair(&mut self, accepted_edits: &[i64]) -> anyhow::Result<Vec<Entry>> {
        lock::acquire(&mut self.connection).await?;
        let repaired = self.repair_locked(accepted_edits).await;
        lock::release(&mut self.connection, repaired).await
    }

    async fn repair_locked(&mut self, accepted_edits: &[i64]) -> anyhow::Result<Vec<Entry>> {
        for number in accepted_edits {
            ensure!(
                self.history.iter().any(|migration| migration.label.number == *number),
                "no migration has the number {number}: `onceward migrate status` lists them"
            );
        }
        let mut repaired = Vec::new();
        let entries = self.status().await?;
        // The entries begin with those of the history, in its order.
        for (migration, entry) in self.history.iter().zip(entries) {
            let recorded = match &entry.state {
                State::Renumbered { .. } => migration.checksum.as_slice(),
                State::Edited { recorded } if accepted_edits.contains(&entry.label.number) => {
                    recorded
                }
                _ => continue,
            };
            ledger::rekey(&mut self.connection, recorded, migration).await?;
            repaired.push(entry);
        }
        Ok(repaired)
    }
}
