//! The table of clients, as the operator's commands change it.

use anyhow::{bail, ensure};
use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::{Scope, Token, token};

#[derive(sqlx::FromRow)]
pub struct Client {
    pub id: i64,
    pub name: String,
    pub scopes: Vec<String>,
    pub create_time: DateTime<Utc>,
    pub revoke_time: Option<DateTime<Utc>>,
    token_hash: token::Hash,
}

impl Client {
    pub fn has(&self, token: &Token) -> bool {
        self.token_hash == token.hash()
    }
}

pub async fn add(
    connection: &mut PgConnection,
    name: &str,
    scopes: &[Scope],
    token: &Token,
) -> anyhow::Result<()> {
    ensure!(
        (1..=255).contains(&name.len()) && !name.contains(char::is_control),
        "a client's name has 1 to 255 bytes and no control characters"
    );
    let added = sqlx::query(
        "INSERT INTO clients (name, scopes, token_hash) VALUES ($1, $2, $3)
         ON CONFLICT DO NOTHING",
    )
    .bind(name)
    .bind(scopes.iter().map(Scope::to_string).collect::<Vec<_>>())
    .bind(token.hash())
    .execute(connection)
    .await?;
    ensure!(
        added.rows_affected() == 1,
        "the client {name:?} exists; `onceward client rotate` gives it a new token"
    );
    Ok(())
}

/// Replaces a client's token. Its id stays, and so do its idempotency keys.
pub async fn rotate(
    connection: &mut PgConnection,
    name: &str,
    token: &Token,
) -> anyhow::Result<()> {
    let sql = "UPDATE clients SET token_hash = $2 WHERE name = $1 AND revoke_time IS NULL";
    let rotated = sqlx::query(sql).bind(name).bind(token.hash()).execute(connection).await?;
    must_exist(name, rotated.rows_affected())
}

/// Revoking a client again changes nothing.
pub async fn revoke(connection: &mut PgConnection, name: &str) -> anyhow::Result<()> {
    let sql = "UPDATE clients SET revoke_time = coalesce(revoke_time, now()) WHERE name = $1";
    must_exist(name, sqlx::query(sql).bind(name).execute(connection).await?.rows_affected())
}

/// Every client, revoked ones too, oldest first.
pub async fn list(connection: &mut PgConnection) -> sqlx::Result<Vec<Client>> {
    let sql = "SELECT id, name, scopes, create_time, revoke_time, token_hash
               FROM clients ORDER BY id";
    sqlx::query_as(sql).fetch_all(connection).await
}

fn must_exist(name: &str, rows: u64) -> anyhow::Result<()> {
    if rows == 0 {
        bail!("no active client is named {name:?}; `onceward client list` shows them");
    }
    Ok(())
}
