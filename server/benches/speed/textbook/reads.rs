//! One query for each read.

use anyhow::{Context, bail};
use onceward::{blog::row, post_columns};
use onceward_api::v1::{get_post_request::By, *};
use sqlx::PgPool;
use tonic::Request;
use uuid::Uuid;

pub async fn get_post(pool: &PgPool, request: Request<GetPostRequest>) -> anyhow::Result<Post> {
    let Some(By::Id(id)) = &request.get_ref().by else { bail!("an id is required") };
    let sql = concat!(
        "SELECT ",
        post_columns!("content"),
        " FROM onceward.posts WHERE id = $1 AND is_published AND published_at <= now()"
    );
    let query = sqlx::query(sql).bind(id.parse::<Uuid>()?).try_map(|found| row::post(&found));
    query.fetch_optional(pool).await?.context("there is no such post")
}

pub async fn list_posts(
    pool: &PgPool,
    request: Request<ListPostsRequest>,
) -> anyhow::Result<ListPostsResponse> {
    let sql = concat!(
        "SELECT ",
        post_columns!("''"),
        " FROM onceward.posts WHERE is_published AND published_at <= now()
          ORDER BY published_at DESC, id DESC LIMIT $1"
    );
    let query = sqlx::query(sql).bind(i64::from(request.get_ref().page_size));
    let posts = query.try_map(|found| row::post(&found)).fetch_all(pool).await?;
    let cursor = |post: &Post| format!("{}/{}", post.publish_time.unwrap_or_default(), post.id);
    Ok(ListPostsResponse { next_page_token: posts.last().map(cursor).unwrap_or_default(), posts })
}
