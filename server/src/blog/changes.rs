//! Creates and edits posts in memory, and then turns what has changed into writes.
//!
//! Every write of a post's fields goes through here, whether its posts were locked or only read.

use std::collections::HashMap;

use chrono::TimeDelta;
use onceward_api::v1::Post;
use onceward_idempotency::{Clock, Error, Writes};
use tonic::Status;

use super::{
    fields,
    mask::Mask,
    row::{self, Stored},
    writes::{INSERT, INSERT_REVISIONS, UPDATE, require_unchanged, write},
};
use crate::{
    outbox::{Events, PostEvent},
    rpc::{
        errors::SLUG_TAKEN,
        time::{self, Time},
    },
};

/// A new post that is dated longer ago than this is taken for an import, and sends no
/// `post.published`. The margin is for a caller who dated it "now" and then had to retry.
const RECENT: TimeDelta = TimeDelta::minutes(15);

/// What a write did to its post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
}

pub struct Changes {
    now: Time,
    /// By the slug that each had when it was read or created.
    posts: HashMap<String, Entry>,
    /// Versions that were made and replaced here, which the table and its triggers never see.
    superseded: Vec<Stored>,
    events: Events,
}

struct Entry {
    /// `None` for a post that is new.
    read: Option<Stored>,
    /// `None` while it is as it was read.
    changed: Option<Stored>,
}

impl Changes {
    /// Readers compare a post's time with the database's clock, so that is the one to write by.
    pub fn new(clock: &Clock, read: Vec<Stored>) -> Self {
        let entry = |stored: Stored| {
            (stored.post.slug.clone(), Entry { read: Some(stored), changed: None })
        };
        let now = time::from_system(clock.database_time());
        let posts = read.into_iter().map(entry).collect();
        Self { now, posts, superseded: Vec::new(), events: Events::default() }
    }

    pub fn get(&self, slug: &str) -> Option<&Stored> {
        let entry = self.posts.get(slug)?;
        entry.changed.as_ref().or(entry.read.as_ref())
    }

    /// `post` has passed [`fields::check`] and [`fields::complete`].
    pub fn create(&mut self, post: &Post, traceparent: &Option<String>) -> Result<Post, Status> {
        if self.posts.contains_key(&post.slug) {
            return Err(slug_taken(&post.slug).into());
        }
        let (id, now) = (time::new_id(self.now), Some(time::encode(self.now)));
        let mut post = Post {
            id: id.to_string(),
            etag: "1".to_owned(),
            publish_time: post.publish_time.or(now.filter(|_| post.published)),
            create_time: now,
            update_time: now,
            view_count: 0,
            delete_time: None,
            former_slug: String::new(),
            ..post.clone()
        };
        let is_unannounced = self.is_scheduled(&post);
        self.events.post(PostEvent::Created, &mut post, traceparent.clone());
        if post.published && !is_unannounced && row::publish_time(&post) >= Some(self.now - RECENT)
        {
            self.events.post(PostEvent::Published, &mut post, traceparent.clone());
        }
        let changed = Some(Stored { id, post: post.clone(), version: 1, is_unannounced });
        self.posts.insert(post.slug.clone(), Entry { read: None, changed });
        Ok(post)
    }

    /// Copies the fields of `mask` to the post that [`get`](Self::get) finds under `slug`.
    pub fn edit(
        &mut self,
        slug: &str,
        wanted: &Post,
        mask: &Mask,
        traceparent: &Option<String>,
    ) -> Result<(Post, Change), Status> {
        self.get(slug).expect("the post was read or created").check_etag(&wanted.etag)?;
        self.revise(slug, wanted, mask, false, traceparent)
    }

    /// Makes `revision` the next version of a post that is live or deleted.
    pub fn restoring(
        clock: &Clock,
        latest: Stored,
        revision: &Post,
        traceparent: &Option<String>,
    ) -> Result<(Self, Post), Status> {
        let (slug, is_deleted) = (latest.post.slug.clone(), latest.is_deleted());
        let mut changes = Self::new(clock, vec![latest]);
        let (post, _) = changes.revise(&slug, revision, &Mask::all(), true, traceparent)?;
        if is_deleted {
            // It has no row to update, so it is inserted like a new post.
            changes.posts.values_mut().for_each(|entry| entry.read = None);
        }
        Ok((changes, post))
    }

    fn revise(
        &mut self,
        slug: &str,
        wanted: &Post,
        mask: &Mask,
        is_restoration: bool,
        traceparent: &Option<String>,
    ) -> Result<(Post, Change), Status> {
        let stored = self.get(slug).expect("the post was read or created");
        let now = Some(time::encode(self.now));
        let mut post = Post { delete_time: None, ..stored.post.clone() };
        mask.copy(wanted, &mut post);
        fields::complete(&mut post)?;
        if post.published {
            post.publish_time = post.publish_time.or(stored.post.publish_time).or(now);
        }
        if post == stored.post {
            return Ok((post, Change::Unchanged));
        }
        // A deletion has taken a version for its event.
        let (id, version) = (stored.id, stored.version + 1 + i64::from(stored.is_deleted()));
        let was_announced = stored.post.published && !stored.is_unannounced;
        (post.etag, post.update_time) = (version.to_string(), now);
        if post.slug != stored.post.slug {
            post.former_slug = stored.post.slug.clone();
        }

        let is_unannounced = self.is_scheduled(&post);
        self.events.post(PostEvent::Updated, &mut post, traceparent.clone());
        if is_restoration {
            self.events.post(PostEvent::Restored, &mut post, traceparent.clone());
        }
        if post.published && !is_unannounced && !was_announced {
            self.events.post(PostEvent::Published, &mut post, traceparent.clone());
        }
        post.former_slug.clear();
        let entry = self.posts.get_mut(slug).expect("the post was read or created");
        let changed = Stored { id, post: post.clone(), version, is_unannounced };
        self.superseded.extend(entry.changed.replace(changed));
        Ok((post, Change::Updated))
    }

    fn is_scheduled(&self, post: &Post) -> bool {
        post.published && row::publish_time(post) > Some(self.now)
    }

    /// The writes, which fail if a post has changed since it was read or a new slug has been taken.
    pub fn into_writes(self) -> Writes {
        let mut writes = Writes::default();
        let read = Vec::from_iter(self.posts.values().filter_map(|entry| entry.read.as_ref()));
        require_unchanged(&mut writes, &read);
        let changed = self
            .posts
            .values()
            .filter_map(|entry| Some((entry.changed.as_ref()?, entry.read.as_ref())));
        let (edited, mut created): (Vec<_>, Vec<_>) = changed.partition(|(_, read)| read.is_some());
        // Slugs are taken in one order, so that groups cannot deadlock.
        created.sort_unstable_by_key(|(new, _)| &new.post.slug);
        // These come first, so that the posts' triggers count them among the versions to keep.
        let superseded = Vec::from_iter(self.superseded.iter().map(|version| (version, None)));
        write(&mut writes, INSERT_REVISIONS, &superseded, self.now);
        write(&mut writes, UPDATE, &edited, self.now);
        write(&mut writes, INSERT, &created, self.now);
        self.events.save(&mut writes);
        writes
    }
}

pub fn slug_taken(slug: &str) -> Error {
    SLUG_TAKEN.because(format!("another post has the slug {slug:?}")).with("slug", slug)
}
