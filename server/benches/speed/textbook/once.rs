//! One transaction for each write: claim, work, record, commit.

use anyhow::{Context, ensure};
use prost::{Message, Name};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};
use tonic::Request;

use super::sql;

/// Does the work, or gives the response that is recorded under the request's key.
pub async fn once<Q: Name, A: Message + Default>(
    pool: &PgPool,
    request: Request<Q>,
    work: impl AsyncFnOnce(&mut PgConnection, Q) -> anyhow::Result<A>,
) -> anyhow::Result<A> {
    let (metadata, _, request) = request.into_parts();
    let key = metadata.get("idempotency-key").context("a key is required")?.to_str()?;
    let fingerprint: [u8; 32] = Sha256::digest(request.encode_to_vec()).into();
    let mut transaction = pool.begin().await?;
    let claim = sqlx::query(sql::CLAIM).bind(key).bind(Q::NAME).bind(fingerprint);
    if claim.execute(&mut *transaction).await?.rows_affected() == 0 {
        let (stored, body): ([u8; 32], Vec<u8>) =
            sqlx::query_as(sql::FIND).bind(key).fetch_one(&mut *transaction).await?;
        ensure!(stored == fingerprint, "the key was used for another request");
        return Ok(A::decode(&*body)?);
    }
    let response = work(&mut transaction, request).await?;
    let record = sqlx::query(sql::RECORD).bind(key).bind(response.encode_to_vec());
    record.execute(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(response)
}
