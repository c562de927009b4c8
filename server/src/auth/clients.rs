//! The table of clients, as the operator's commands change it.

use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DateTime, Utc};
use sqlx::{Connection, PgConnection};

use super::{Scope, Token, token};

#[derive(sqlx::FromRow)]
pub struct Client {
    pub id: i64,
    pub name: String,
    pub scopes: Vec<String>,
    pub create_time: DateTime<Utc>,
    pub revoke_time: Option<DateTime<Utc>>,
    /// When the last of its former tokens that still work will stop.
    pub grace_end_time: Option<DateTime<Utc>>,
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
         ON CONFLICT DO NOTHING RETURNING id",
    )
    .bind(name)
    .bind(names(scopes))
    .bind(token.hash())
    .fetch_optional(connection)
    .await?;
    ensure!(
        added.is_some(),
        "the client {name:?} exists; `onceward client rotate` gives it a new token"
    );
    Ok(())
}

/// Replaces a client's token. Its id stays, and so do its idempotency keys.
///
/// With a `grace`, the old token works for that long, and earlier ones until their own grace ends.
/// Without, they all stop.
pub async fn rotate(
    connection: &mut PgConnection,
    name: &str,
    token: &Token,
    grace: Option<Duration>,
) -> anyhow::Result<()> {
    let mut transaction = connection.begin().await?;
    let sql =
        "SELECT id, token_hash FROM clients WHERE name = $1 AND revoke_time IS NULL FOR UPDATE";
    let client = sqlx::query_as(sql).bind(name).fetch_optional(&mut *transaction).await?;
    let (id, old): (i64, token::Hash) = must_exist(name, client)?;

    // They share their parameters: the client, its old and new hashes, and the grace in seconds.
    for sql in [
        "DELETE FROM former_tokens
         WHERE client_id = $1 AND (successor_hash <> $2 OR expire_time <= now() OR $4 IS NULL)",
        "UPDATE former_tokens SET successor_hash = $3 WHERE client_id = $1",
        "INSERT INTO former_tokens (client_id, token_hash, successor_hash, expire_time)
         SELECT $1, $2, $3, now() + make_interval(secs => $4) WHERE $4 IS NOT NULL",
        "UPDATE clients SET token_hash = $3 WHERE id = $1",
    ] {
        let statement = sqlx::query(sql).bind(id).bind(old).bind(token.hash());
        statement.bind(grace.map(|grace| grace.as_secs_f64())).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

pub async fn set_scopes(
    connection: &mut PgConnection,
    name: &str,
    scopes: &[Scope],
) -> anyhow::Result<()> {
    let sql = "UPDATE clients SET scopes = $2 WHERE name = $1 AND revoke_time IS NULL RETURNING id";
    let changed =
        sqlx::query(sql).bind(name).bind(names(scopes)).fetch_optional(connection).await?;
    must_exist(name, changed).map(drop)
}

/// Revoking a client again changes nothing.
pub async fn revoke(connection: &mut PgConnection, name: &str) -> anyhow::Result<()> {
    let sql = "UPDATE clients SET revoke_time = now() WHERE name = $1 AND revoke_time IS NULL";
    sqlx::query(sql).bind(name).execute(&mut *connection).await?;
    let any = sqlx::query("SELECT FROM clients WHERE name = $1 LIMIT 1").bind(name);
    must_exist(name, any.fetch_optional(connection).await?).map(drop)
}

/// Every client, revoked ones too, oldest first.
pub async fn list(connection: &mut PgConnection) -> sqlx::Result<Vec<Client>> {
    let sql = "SELECT id, name, scopes, create_time, revoke_time, token_hash, (
                   SELECT max(expire_time) FROM former_tokens
                   WHERE client_id = id AND successor_hash = clients.token_hash AND expire_time > now()
               ) AS grace_end_time
               FROM clients ORDER BY id";
    sqlx::query_as(sql).fetch_all(connection).await
}

fn names(scopes: &[Scope]) -> Vec<String> {
    scopes.iter().map(Scope::to_string).collect()
}

fn must_exist<T>(name: &str, found: Option<T>) -> anyhow::Result<T> {
    found.with_context(|| {
        format!("no active client is named {name:?}; `onceward client list` shows them")
    })
}
