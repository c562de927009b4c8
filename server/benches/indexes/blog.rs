//! The service's tables of posts, filled in bulk, with their indexes built on demand.

use std::{collections::BTreeMap, fmt};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::cost::thousands;

pub const INSERT_POSTS: &str = include_str!("posts.sql");

/// The percentage of posts that are drafts, and where in time they lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drafts {
    Anywhere(i32),
    Newest(i32),
}

impl fmt::Display for Drafts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anywhere(percent) => write!(f, "{percent}% drafts"),
            Self::Newest(percent) => write!(f, "the newest {percent}% drafts"),
        }
    }
}

pub struct Blog {
    pub connection: PgConnection,
    pub posts: u32,
    pub drafts: Drafts,
    /// How the migrations made each index.
    definitions: BTreeMap<String, String>,
}

impl Blog {
    pub async fn create(url: &str) -> anyhow::Result<Self> {
        onceward::migrate::apply(&url.parse()?).await?;
        let mut connection = PgConnection::connect(url).await?;
        let indexes: Vec<(String, String, String)> = sqlx::query_as(
            "SELECT tablename::text, indexname::text, indexdef FROM pg_indexes
             WHERE schemaname = 'onceward' AND tablename IN ('posts', 'post_tags')",
        )
        .fetch_all(&mut connection)
        .await?;
        let mut blog = Self {
            connection,
            posts: 0,
            drafts: Drafts::Anywhere(0),
            definitions: BTreeMap::new(),
        };
        for (table, name, definition) in indexes {
            blog.run(&format!("ALTER TABLE onceward.{table} DROP CONSTRAINT IF EXISTS {name}"))
                .await?;
            blog.definitions.insert(name, definition.replacen("INDEX", "INDEX IF NOT EXISTS", 1));
        }
        blog.run("SET search_path = onceward; ALTER TABLE onceward.posts DISABLE TRIGGER USER")
            .await?;
        Ok(blog)
    }

    pub async fn run(&mut self, sql: &str) -> sqlx::Result<()> {
        self.connection.execute(AssertSqlSafe(sql)).await.map(drop)
    }

    pub async fn version(&mut self) -> sqlx::Result<String> {
        sqlx::query_scalar("SELECT version()").fetch_one(&mut self.connection).await
    }

    /// Replaces the posts, and leaves them with no index.
    pub async fn load(&mut self, posts: u32, drafts: Drafts) -> sqlx::Result<()> {
        eprintln!("Loading {} posts, {drafts}", thousands(posts));
        (self.posts, self.drafts) = (posts, drafts);
        for name in self.index_names() {
            self.drop_index(&name).await?;
        }
        let (Drafts::Anywhere(percent) | Drafts::Newest(percent)) = drafts;
        self.run("BEGIN; TRUNCATE onceward.posts, onceward.post_tags").await?;
        sqlx::query(INSERT_POSTS)
            .bind(0_i64)
            .bind(i64::from(posts) - 1)
            .bind(i64::from(posts))
            .bind(percent)
            .bind(matches!(drafts, Drafts::Newest(_)))
            .bind(0)
            .execute(&mut self.connection)
            .await?;
        self.run("COMMIT").await?;
        self.run("VACUUM ANALYZE onceward.posts").await
    }

    fn index_names(&self) -> Vec<String> {
        self.definitions.keys().cloned().collect()
    }

    pub async fn index(&mut self, name: &str) -> sqlx::Result<()> {
        let definition = self.definitions[name].clone();
        self.run(&definition).await
    }

    pub async fn drop_index(&mut self, name: &str) -> sqlx::Result<()> {
        self.run(&format!("DROP INDEX IF EXISTS onceward.{name}")).await
    }

    /// Leaves the tables as the migrations and the triggers would have.
    pub async fn index_all(&mut self) -> sqlx::Result<()> {
        self.run(
            "INSERT INTO onceward.post_tags (tag, is_published, published_at, post_id)
             SELECT unnest(tags), is_published, published_at, id FROM onceward.posts
             WHERE NOT EXISTS (SELECT FROM onceward.post_tags)",
        )
        .await?;
        self.run("VACUUM ANALYZE onceward.post_tags").await?;
        for name in self.index_names() {
            self.index(&name).await?;
        }
        Ok(())
    }
}
