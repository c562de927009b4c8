//! Finds the post that belongs to each file. A post goes to one file only.

use std::{collections::HashMap, hash::Hash};

use super::{
    file::PostFile,
    stored::{Index, Stored},
};

/// Whether a matched post is its file's own, which the file may therefore change.
#[derive(Clone, Copy)]
pub enum Ownership {
    /// The match alone proves it.
    Certain,
    /// The post has no record, and a source that ends the file's path but that other sites may
    /// share, such as `src/content/blog/tea.md`. The number is 1 if most other posts of that site
    /// are files here too, -1 if not, and 0 if there are none.
    IfSimilar(i8),
    /// The post has the file's slug and another source, so it must say the same as the file.
    IfEqual,
}

type Match<'a> = Option<(&'a Stored, Ownership)>;

pub struct Matcher<'a> {
    by_id: Index<'a>,
    by_slug: Index<'a>,
    by_source: Index<'a>,
    by_digest: Index<'a>,
    /// For each file.
    pub matches: Vec<Match<'a>>,
    /// The index of the file that each matched post belongs to, by the post's id.
    owners: HashMap<&'a str, usize>,
}

impl<'a> Matcher<'a> {
    /// Matches the files that can be told by more than their slugs, strongest evidence first.
    pub fn new(files: &[PostFile], stored: &'a [Stored]) -> Self {
        let mut matcher = Self {
            by_id: Index::new(stored, |post| &post.id),
            by_slug: Index::new(stored, |post| &post.slug),
            by_source: Index::new(stored, |post| &post.source),
            by_digest: Index::new(stored, |post| &post.record.digest),
            matches: vec![None; files.len()],
            owners: HashMap::new(),
        };
        matcher.assign(files, Self::with_source_and_slug);
        matcher.assign_by_source(files);
        matcher.assign_by_short_source(files, stored);
        matcher.assign(files, Self::written_from_equal_file);
        matcher
    }

    /// Matches the rest, once their slugs are settled.
    pub fn assign_by_slug(&mut self, files: &[PostFile]) {
        self.assign(files, Self::with_slug);
    }

    /// The post that has a slug now.
    pub fn holder(&self, slug: &str) -> Option<&'a Stored> {
        self.by_slug.get(slug).next()
    }

    /// The index of the file that a post belongs to.
    pub fn owner(&self, post: &Stored) -> Option<usize> {
        self.owners.get(&*post.id).copied()
    }

    /// A published post that came from a file, but is not the one that belongs to it.
    pub fn duplicate(&self, file: &PostFile) -> Option<&'a Stored> {
        let mut posts = self.by_source.get(&file.post().source).take_while(|_| !file.is_export());
        posts.find(|post| post.published && self.owner(post).is_none() && has_source_of(file, post))
    }

    fn assign(&mut self, files: &[PostFile], find: impl Fn(&Self, &PostFile) -> Match<'a>) {
        for (index, file) in files.iter().enumerate() {
            if self.matches[index].is_none()
                && let Some((post, ownership)) =
                    find(self, file).filter(|(post, _)| self.owner(post).is_none())
            {
                self.owners.insert(&post.id, index);
                self.matches[index] = Some((post, ownership));
            }
        }
    }

    fn with_source_and_slug(&self, file: &PostFile) -> Match<'a> {
        let post = match file.post().source.as_str() {
            "" => self.by_id.get(&file.post().id).next(),
            _ => self.holder(&file.post().slug).filter(|post| has_source_of(file, post)),
        };
        Some((post?, Ownership::Certain))
    }

    /// For a post whose slug has changed, in its file or through the API.
    fn assign_by_source(&mut self, files: &[PostFile]) {
        // A caller of the API may give many posts one source, and their exports then have it too.
        let exports =
            count(files.iter().filter(|file| file.is_export()).map(|file| &*file.post().source));
        self.assign(files, |matcher, file| {
            let source = &*file.post().source;
            let mut posts = matcher.by_source.get(source);
            if file.is_export() && (exports[source] > 1 || posts.clone().nth(1).is_some()) {
                return None;
            }
            Some((posts.find(|post| has_source_of(file, post))?, Ownership::Certain))
        });
    }

    /// For a post that was imported from one of the site's folders, and named after that folder.
    fn assign_by_short_source(&mut self, files: &[PostFile], stored: &'a [Stored]) {
        let is_unrecorded = |post: &&Stored| post.record.digest.is_empty();
        let totals = count(stored.iter().filter(is_unrecorded).map(site_name));
        if totals.is_empty() {
            return;
        }
        let find = |matcher: &Self, file: &PostFile| {
            let path = file.page.path.to_str().filter(|_| !file.is_export())?;
            let endings = path.match_indices('/').map(|(start, _)| &path[start + 1..]);
            let posts =
                endings.flat_map(|source| matcher.by_source.get(source)).filter(is_unrecorded);
            posts.min_by_key(|post| post.slug != file.post().slug)
        };
        let here = count(files.iter().filter_map(|file| find(self, file)).map(site_name));
        self.assign(files, |matcher, file| {
            let post = find(matcher, file)?;
            let support = match (here[site_name(post)] - 1, totals[site_name(post)] - 1) {
                (_, 0) => 0,
                (here, all) if here * 2 >= all => 1,
                _ => -1,
            };
            Some((post, Ownership::IfSimilar(support)))
        });
    }

    /// For a file whose text is unchanged, but that was renamed or moved, or whose site was.
    fn written_from_equal_file(&self, file: &PostFile) -> Match<'a> {
        let (site, slug) = (file.site(), &file.post().slug);
        let is_former = |post: &&Stored| {
            let has_slug = [&post.record.slug, &post.record.shared_slug].contains(&slug);
            let has_id = site.has_id(&post.record.site);
            match site.has_file(&post.source) {
                // Only the site's address has changed.
                _ if post.source == file.post().source => has_slug,
                Some(is_there) => !is_there && has_id,
                None => has_slug && has_id,
            }
        };
        // Among equal files, only the slug tells which post is whose.
        let mut equal = self.by_digest.get(&file.digest);
        let first = equal.next().filter(|_| !file.is_export())?;
        let only = equal.next().is_none().then_some(first);
        let named = [slug.clone(), file.path_slug()].map(|slug| self.holder(&slug));
        let mut posts = named.into_iter().chain([only]).flatten();
        Some((
            posts.find(|post| post.record.digest == file.digest && is_former(post))?,
            Ownership::Certain,
        ))
    }

    fn with_slug(&self, file: &PostFile) -> Match<'a> {
        let post = self.holder(&file.post().slug)?;
        let has_moved = file.site().has_id(&post.record.site)
            && file.site().has_file(&post.source) == Some(false);
        Some((
            post,
            if has_moved && !file.is_export() { Ownership::Certain } else { Ownership::IfEqual },
        ))
    }
}

fn has_source_of(file: &PostFile, post: &Stored) -> bool {
    post.source == file.post().source && (file.is_export() || file.site().has_id(&post.record.site))
}

fn site_name(post: &Stored) -> &str {
    post.source.split('/').next().unwrap_or_default()
}

pub fn count<T: Eq + Hash>(items: impl Iterator<Item = T>) -> HashMap<T, usize> {
    items.fold(HashMap::new(), |mut counts, item| {
        *counts.entry(item).or_default() += 1;
        counts
    })
}
