//! The SQL that should put a faulty plan right.

use crate::{doctor::catalog::Index, site::Site};

/// An index that differs from the migrations' is made again. Otherwise the statistics are suspect.
pub(super) fn for_plan(site: &Site, index: &Index) -> String {
    let keys: Vec<_> = index.keys.iter().map(|key| key.expression.as_str()).collect();
    let keys = format!("({})", keys.join(", "));
    match create_index(site, &index.name) {
        Some(create) if !create.replace(" DESC", "").contains(&keys) => {
            format!("{} {create}", index.drop_statement())
        }
        _ => format!("ANALYZE {};", index.quoted_table),
    }
}

/// The statement with which the migrations last made the index, changed not to block writes.
pub(super) fn create_index(site: &Site, index: &str) -> Option<String> {
    let texts = onceward_api::MIGRATIONS.files().filter_map(|file| file.contents_utf8());
    let lines = texts.flat_map(str::lines).filter_map(|line| line.split("--").next());
    let sql = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    sql.rsplit(';').find_map(|statement| {
        let (head, tail) = statement.trim().split_once(&format!(" {index} ON "))?;
        let (create, _) = head.split_once(" INDEX")?;
        Some(format!("{create} INDEX CONCURRENTLY {index} ON {};", site.qualify(tail)))
    })
}
