//! `onceward import` and `onceward export`, run as a user runs them.

mod edits;
mod exports;
mod folders;
mod generators;
mod runs;
mod servers;
mod slugs;
mod sources;

use std::{
    fs,
    path::{Path, PathBuf},
};

use futures_util::TryStreamExt;
use onceward_client::v1::*;
use prost_types::FieldMask;
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{Deployment, Output, Server, command, run};

/// A server, and a folder in which commands run.
struct Blog {
    deployment: Deployment,
    server: Server,
    home: TempDir,
}

impl Blog {
    async fn new() -> Self {
        let deployment = Deployment::new().await;
        let server = deployment.serve().await;
        Self { deployment, server, home: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Writes a post with this YAML front matter.
    fn post(&self, name: &str, front: &str) {
        self.write(name, format!("---\n{front}\n---\nBody\n"));
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command();
        command.current_dir(&self.home).args(arguments);
        command.env("ONCEWARD_DATA_DIR", self.path("data"));
        command.env("ONCEWARD_SERVER", &self.server.url);
        command.env("ONCEWARD_TOKEN", &self.deployment.token);
        command
    }

    async fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments)).await
    }

    /// Imports, checks the counts of created, updated, unchanged and failed and the exit code that
    /// goes with them, and returns standard error.
    async fn import(&self, arguments: &[&str], counts: [usize; 4]) -> String {
        let output = self.run(&[&["import"], arguments].concat()).await;
        let [created, updated, unchanged, failed] = counts;
        let counts =
            format!("{created} created, {updated} updated, {unchanged} unchanged, {failed} failed");
        let first_line = output.stdout.trim_start_matches("Dry run: ").lines().next();
        assert_eq!(first_line, Some(&*counts), "{output:#?}");
        assert_eq!(output.code, Some((failed > 0).into()), "{output:#?}");
        output.stderr
    }

    async fn get(&self, slug: &str) -> Post {
        let by = Some(get_post_request::By::Slug(slug.into()));
        self.server.client().get_post(GetPostRequest { by, include_hidden: true }).await.unwrap()
    }

    /// Changes one field of a post through the API, as an editor would.
    async fn edit(&self, slug: &str, field: &str, post: Post) {
        let post = Some(Post { id: self.get(slug).await.id, ..post });
        let update_mask = Some(FieldMask { paths: vec![field.into()] });
        self.server.client().update_post(UpdatePostRequest { post, update_mask }).await.unwrap();
    }

    async fn retitle(&self, slug: &str, title: &str) {
        self.edit(slug, "title", Post { title: title.into(), ..Post::default() }).await;
    }

    async fn time(&self, slug: &str) -> String {
        self.get(slug).await.publish_time.unwrap().to_string()
    }

    /// The posts in one state, by slug.
    async fn posts(&self, state: PostState) -> Vec<Post> {
        let request = StreamPostsRequest {
            filter: Some(PostFilter { state: state.into(), ..Default::default() }),
            view: PostView::Full.into(),
            ..Default::default()
        };
        let mut posts: Vec<_> =
            self.server.client().stream_posts(request).try_collect().await.unwrap();
        posts.sort_by(|a, b| a.slug.cmp(&b.slug));
        posts
    }

    async fn slugs(&self, state: PostState) -> Vec<String> {
        self.posts(state).await.into_iter().map(|post| post.slug).collect()
    }
}

fn replace_in(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from), "{text}");
    fs::write(path, text.replace(from, to)).unwrap();
}
