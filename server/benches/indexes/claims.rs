//! The usual mistakes with indexes, each beside the right way, under the planner's defaults.

use anyhow::Context;
use onceward::{doctor::plans::explain::Mode, queries};

use crate::{
    blog::Blog,
    cost::{Cost, Table, cost},
    listings::{ALL, Listing, Page},
};

pub const COLUMNS: [&str; 2] = ["The mistake", "The right way"];

/// Any author but `prolific`, who sorts last, has about one post in ten thousand.
const RARE_AUTHOR: Listing = Listing {
    index: "posts_by_author",
    argument: ", (SELECT min(author_id) FROM onceward.posts WHERE is_published)",
    condition: "author_id = (SELECT min(author_id) FROM onceward.posts WHERE is_published)",
};

/// Needs every index.
pub async fn missing_and_misused(blog: &mut Blog, table: &mut Table<2>) -> anyhow::Result<()> {
    let none = "DROP INDEX onceward.posts_by_time, onceward.posts_by_featured,
                           onceward.posts_by_author";
    table.rows.push(("No index".into(), first_pages(blog, &ALL, none).await?));

    let in_a_year = |condition| {
        format!(
            "SELECT id, title FROM onceward.posts WHERE is_published AND {condition}
             ORDER BY published_at DESC LIMIT 21"
        )
    };
    let wrapped = in_a_year("extract(year FROM published_at) = $1");
    let bare =
        in_a_year("published_at >= make_date($1, 1, 1) AND published_at < make_date($1 + 1, 1, 1)");
    let year = "SELECT extract(year FROM now()) - 5";
    let wrapped = cost(&mut blog.connection, &wrapped, Mode::Custom, year).await?;
    let bare = cost(&mut blog.connection, &bare, Mode::Custom, year).await?;
    table.rows.push(("A function around the column".into(), [wrapped, bare]));

    let not_leading = "DROP INDEX onceward.posts_by_author;
                       CREATE INDEX ON onceward.posts (is_published, published_at, id, author_id)";
    let costs = first_pages(blog, &RARE_AUTHOR, not_leading).await?;
    table.rows.push(("The filter is not a leftmost prefix".into(), costs));
    Ok(())
}

/// A word that one title has, by a pattern and by the search index.
pub async fn leading_wildcard(blog: &mut Blog, table: &mut Table<2>) -> anyhow::Result<()> {
    blog.run(
        "INSERT INTO onceward.post_search
         SELECT id, published_at, 0, 2, is_published, false, '{}', to_tsvector('simple', title)
         FROM onceward.posts",
    )
    .await?;
    blog.run("VACUUM ANALYZE onceward.post_search").await?;
    let word = "split_part(title, ' ', 2)";
    let post = "FROM onceward.posts WHERE is_published ORDER BY id DESC LIMIT 1";

    let pattern =
        "SELECT id FROM onceward.posts WHERE is_published AND title ILIKE '%' || $1 || '%'
                   ORDER BY published_at DESC LIMIT 21";
    let sample = format!("SELECT {word} {post}");
    let pattern = cost(&mut blog.connection, pattern, Mode::Custom, &sample).await?;

    let search = queries::all().into_iter().find(|query| query.index == "post_search_by_word");
    let sql = search.context("no query names the search index")?.sql;
    let last = uuid::Uuid::max();
    let sample =
        format!("SELECT 'visible', NULL, '{last}', 21, {word}, NULL, NULL, NULL, NULL {post}");
    let search = cost(&mut blog.connection, sql, Mode::Custom, &sample).await?;
    table.rows.push(("A leading wildcard".into(), [pattern, search]));
    blog.run("TRUNCATE onceward.post_search").await?;
    Ok(())
}

pub async fn reversed(blog: &mut Blog, table: &mut Table<2>) -> anyhow::Result<()> {
    blog.index(ALL.index).await?;
    let reverse = "DROP INDEX IF EXISTS onceward.posts_by_time, onceward.posts_by_featured,
                                        onceward.posts_by_author;
                   CREATE INDEX ON onceward.posts (published_at, id, is_published)";
    let costs = first_pages(blog, &ALL, reverse).await?;
    table.rows.push((format!("Reversed columns, {}", blog.drafts), costs));
    Ok(())
}

/// The listing's cost with a `mistake` made in the schema, and its cost once that is undone.
async fn first_pages(
    blog: &mut Blog,
    listing: &Listing,
    mistake: &str,
) -> anyhow::Result<[Cost; 2]> {
    blog.run(&format!("BEGIN; {mistake}")).await?;
    let wrong = listing.cost(blog, Page::First, Mode::Custom).await?;
    blog.run("ROLLBACK").await?;
    Ok([wrong, listing.cost(blog, Page::First, Mode::Custom).await?])
}
