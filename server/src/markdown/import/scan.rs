//! Walks the imported folder.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use walkdir::WalkDir;

use super::{
    Options, names,
    scope::{Found, Scope},
    site::Site,
};
use crate::markdown::generators::Folder;

/// Walks `dir`, which is absolute, in the order of its names. `given` is what the user called it.
pub fn scan(dir: &Path, given: &Path, options: &Options) -> Result<Vec<Found>> {
    let site = Site::around(dir, options)?;
    let above: Vec<_> =
        dir.ancestors().skip(1).take_while(|up| up.starts_with(&site.root)).collect();
    let mut outer = Scope::of(site);
    outer.in_drafts = outer.site.root.iter().chain(given.file_name()).any(names::is_drafts);
    let outer = above.iter().rfold(outer, |outer, up| outer.enter(Folder::list(up), dir));
    // Indexed by depth: the folder of an entry at depth `n` is `scopes[n]`.
    let mut scopes = vec![Arc::new(outer)];

    let mut found = Vec::new();
    // The same order as by name, without parsing each path at every comparison.
    let walk = WalkDir::new(dir)
        .follow_links(true)
        .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    for entry in
        walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_ignored(entry.path()))
    {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(dir).to_owned();
                let site = &scopes[error.depth().min(scopes.len() - 1)].site;
                // An editor's lock file is a hidden link that leads nowhere.
                if path == dir || !is_ignored(&path) && site.holds_posts(&site.within(&path)) {
                    let cause = error.into_io_error().map_or(anyhow!("its links loop"), Into::into);
                    found.push(Found::Unreadable(path, cause));
                }
                continue;
            }
        };
        scopes.truncate(entry.depth() + 1);
        let scope = &scopes[entry.depth()];
        if entry.file_type().is_dir() {
            let folder = Folder::list(entry.path());
            let inner = scope.site_in(&folder, options)?;
            scopes.push(Arc::new(inner.as_ref().unwrap_or(scope).enter(folder, dir)));
        } else if names::is_page(entry.path()) {
            found.push(scope.examine(entry));
        }
    }
    Ok(found)
}

fn is_ignored(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "node_modules")
}
