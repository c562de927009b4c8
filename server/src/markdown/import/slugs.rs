//! Files that ask for the same slug.

use std::{collections::HashMap, mem, path::Path};

use super::{
    file::PostFile,
    matching::{Matcher, count},
    report::Paths,
    stored::Stored,
};
use crate::markdown::document::file_name::FileName;

/// How many of the other files that have a slug are named in each one's error.
const COLLISIONS_NAMED: usize = 3;

/// Gives its path as its slug to each new file whose own is shared. A post keeps the one it has.
pub fn separate(files: &mut [PostFile], matcher: &Matcher) {
    // In a plain folder, one slug under two names is more likely a mistake than a translation.
    let group = |file: &PostFile| {
        let name = (!file.site().is_configured).then(|| base_name(&file.page.path));
        (file.post().slug.clone(), name)
    };
    let sizes = count(files.iter().map(group));
    for (file, matched) in files.iter_mut().zip(&matcher.matches) {
        // The other file may be in a folder of the site that was imported earlier.
        let is_namesake = |post: &Stored| {
            file.site().has_id(&post.record.site)
                && file.site().has_file(&post.source) == Some(true)
                && base_name(post.source.as_ref()) == base_name(&file.page.path)
        };
        let is_shared = || {
            sizes[&group(file)] > 1 || matcher.holder(&file.post().slug).is_some_and(is_namesake)
        };
        let slug = match matched {
            _ if file.is_export() => continue,
            Some((post, _)) if post.record.shared_slug == file.post().slug => {
                post.record.slug.clone()
            }
            None if is_shared() => file.path_slug(),
            _ => continue,
        };
        if slug != file.post().slug && !slug.is_empty() {
            file.shared_slug = Some(mem::replace(&mut file.document.post.slug, slug));
        }
    }
}

/// For each file whose slug is still another's too, why it fails.
pub fn collisions(files: &[PostFile], paths: &Paths) -> Vec<Option<String>> {
    let groups = by_slug(files);
    let collision = |(index, file): (usize, &PostFile)| {
        let slug = &*file.post().slug;
        let others = groups[slug].iter().filter(|&&other| other != index).take(COLLISIONS_NAMED);
        let others =
            others.map(|&other| paths.show(&files[other].page.path)).collect::<Vec<_>>().join(", ");
        (!others.is_empty())
            .then(|| format!("its slug {slug:?} is also that of {others}: give each a `slug`"))
    };
    files.iter().enumerate().map(collision).collect()
}

/// The indexes of the files that have each slug.
fn by_slug(files: &[PostFile]) -> HashMap<&str, Vec<usize>> {
    let mut groups = HashMap::<_, Vec<_>>::with_capacity(files.len());
    for (index, file) in files.iter().enumerate() {
        groups.entry(&*file.post().slug).or_default().push(index);
    }
    groups
}

/// A file's name, whatever its folder and its language.
fn base_name(path: &Path) -> String {
    FileName::of(path).slug().split('.').next().unwrap_or_default().to_owned()
}
