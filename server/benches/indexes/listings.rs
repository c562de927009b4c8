//! The service's listings, run as the server runs them.

use anyhow::Context;
use onceward::{database::SESSION, doctor::plans::explain::Mode, queries};

use crate::{
    blog::Blog,
    cost::{Cost, Table, cost, thousands},
};

pub const COLUMNS: [&str; 4] = ["All", "Featured", "By author", "By tag"];

/// One of the listings, for one value of its filter.
pub struct Listing {
    pub index: &'static str,
    /// The filter's argument, after a comma.
    pub argument: &'static str,
    /// Selects the same posts as the filter.
    pub condition: &'static str,
}

pub const ALL: Listing = Listing { index: "posts_by_time", argument: "", condition: "true" };

const LISTINGS: [Listing; 4] = [
    ALL,
    Listing { index: "posts_by_featured", argument: ", true", condition: "is_featured" },
    Listing {
        index: "posts_by_author",
        argument: ", 'prolific'",
        condition: "author_id = 'prolific'",
    },
    Listing { index: "posts_by_tag", argument: ", 'popular'", condition: "'popular' = ANY (tags)" },
];

#[derive(Clone, Copy)]
pub enum Page {
    First,
    Last,
}

impl Listing {
    /// A page of 20 visible posts without their content. The server asks for one more.
    pub async fn cost(&self, blog: &mut Blog, page: Page, mode: Mode) -> anyhow::Result<Cost> {
        let Self { index, argument, condition } = self;
        let query = queries::all().into_iter().find(|query| query.index == *index);
        let sql = query.with_context(|| format!("no query names {index}"))?.sql;
        let rest = format!("21, false, 2097152, NULL{argument}");
        let sample = match page {
            Page::First => format!("SELECT 'visible', NULL, '{}', {rest}", uuid::Uuid::max()),
            Page::Last => format!(
                "SELECT 'visible', published_at, id, {rest} FROM onceward.posts
                 WHERE is_published AND {condition} ORDER BY published_at, id OFFSET 20 LIMIT 1"
            ),
        };
        cost(&mut blog.connection, sql, mode, &sample).await
    }
}

pub async fn measure(blog: &mut Blog, table: &mut Table<4>) -> anyhow::Result<()> {
    blog.index_all().await?;
    blog.run(SESSION).await?;
    for (page, name) in [(Page::First, "first"), (Page::Last, "last")] {
        let mut costs = Vec::new();
        for listing in &LISTINGS {
            costs.push(listing.cost(blog, page, Mode::Generic).await?);
        }
        let label = format!("{} posts, {}, {name} page", thousands(blog.posts), blog.drafts);
        table.rows.push((label, std::array::from_fn(|column| costs[column])));
    }
    Ok(blog.run("RESET ALL; SET search_path = onceward").await?)
}
