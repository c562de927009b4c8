//! What each index adds to the cost of inserting a post.

use onceward::doctor::plans::explain::Mode;

use crate::{
    blog::{Blog, INSERT_POSTS},
    cost::{Cost, Table, cost},
};

pub const COLUMNS: [&str; 1] = ["Each post"];

const BATCH: u32 = 5000;
const INDEXES: [&str; 5] =
    ["posts_pkey", "posts_by_slug", "posts_by_time", "posts_by_featured", "posts_by_author"];

/// Needs every index, and drops them one by one.
pub async fn measure(blog: &mut Blog, table: &mut Table<1>) -> anyhow::Result<()> {
    blog.drop_index("posts_to_announce").await?;
    for index in INDEXES.iter().rev() {
        table.rows.push((format!("and `{index}`"), [one_insert(blog).await?]));
        blog.drop_index(index).await?;
    }
    table.rows.push(("The table alone".into(), [one_insert(blog).await?]));
    table.rows.reverse();
    Ok(())
}

async fn one_insert(blog: &mut Blog) -> anyhow::Result<Cost> {
    // The sample is taken again for each run, and must give new posts.
    blog.run("CREATE TEMPORARY SEQUENCE IF NOT EXISTS batches").await?;
    let posts = blog.posts;
    let sample = format!(
        "SELECT first, first + {BATCH} - 1, {posts}, 5, false, 0
         FROM (SELECT {posts} + {BATCH} * nextval('batches') AS first) AS batch"
    );
    let Cost { pages, milliseconds } =
        cost(&mut blog.connection, INSERT_POSTS, Mode::Generic, &sample).await?;
    Ok(Cost { pages: pages / f64::from(BATCH), milliseconds: milliseconds / f64::from(BATCH) })
}
