//! The findings that any database's catalog can give.

use super::{
    catalog::{Catalog, ForeignKey, Index},
    coverage::{covered, covers, supports},
    finding::{Finding, Kind},
};

/// `needed` tells which indexes a query is known to rely on, however seldom it runs.
///
/// The findings can all be acted on together: no index that one of them counts on is dropped by
/// another. Whether the statistics are old enough to call an index unused is for the caller to say.
pub(super) fn audit(catalog: &Catalog, needed: impl Fn(&Index) -> bool) -> Vec<Finding> {
    let covered = covered(&catalog.indexes, &needed);
    let is_covered =
        |index: &Index| covered.iter().any(|(dropped, _)| dropped.oid == index.root_oid);
    let mut findings: Vec<_> = covered.iter().map(|(index, by)| superfluous(index, by)).collect();

    for index in catalog.indexes.iter().filter(|index| !is_covered(index) && !index.building) {
        if !index.valid {
            findings.push(invalid(index));
        } else if index.scans == 0 && !index.unique && !index.pinned && !needed(index) {
            let mut parts = catalog.indexes.iter().filter(|part| part.root_oid == index.oid);
            let counted_on = parts.any(|part| {
                covered.iter().any(|(_, cover)| cover.oid == part.oid)
                    || catalog.foreign_keys.iter().any(|key| supports(part, key))
            });
            // Statistics on a partitioned table would not replace those of each partition's index.
            let loses_statistics = index.partitioned && kept_statistics(index).is_some();
            findings.extend((!counted_on && !loses_statistics).then(|| unused(index)));
        }
    }

    for key in &catalog.foreign_keys {
        let indexed = |leaf: &i64| {
            catalog.indexes.iter().any(|index| index.table_oid == *leaf && supports(index, key))
        };
        if !key.leaf_oids.iter().all(indexed) {
            findings.push(unindexed(key));
        }
    }
    findings
}

fn superfluous(index: &Index, cover: &Index) -> Finding {
    let (kind, reason) = if !index.valid {
        (Kind::Invalid, format!("its build did not finish, and {} does its job", cover.name))
    } else if covers(index, cover) {
        (Kind::Duplicate, format!("{} is the same index", cover.name))
    } else {
        (Kind::Redundant, format!("{} answers every query that it can", cover.name))
    };
    let finding = Finding::new(kind, reason, Some(index.drop_statement())).about(index);
    Finding { covered_by: Some(cover.name.clone()), ..finding }
}

fn invalid(index: &Index) -> Finding {
    if index.partitioned {
        let reason = "some partition has no valid index attached to it".to_owned();
        let on_every_partition = index.definition.replacen(
            &format!(" ON ONLY {}", index.quoted_table),
            &format!(" ON {}", index.quoted_table),
            1,
        );
        let fix = format!("{} {on_every_partition};", index.drop_statement());
        return Finding::new(Kind::Invalid, reason, (!index.pinned).then_some(fix)).about(index);
    }
    let first = if index.unique { "; remove any duplicate rows before the fix" } else { "" };
    let reason = format!("its build did not finish, so no query can use it{first}");
    let fix = format!("REINDEX INDEX CONCURRENTLY {};", index.quoted);
    Finding::new(Kind::Invalid, reason, Some(fix)).about(index)
}

fn unused(index: &Index) -> Finding {
    let reason = "never scanned on this server; before the fix, check that it is not new \
                  and that no standby uses it";
    let fix = kept_statistics(index).unwrap_or_default() + &index.drop_statement();
    Finding::new(Kind::Unused, reason.to_owned(), Some(fix)).about(index)
}

/// The planner estimates rows from the statistics of an index's expressions even if it never scans
/// the index, unless that is partial. These statements keep the statistics without it.
fn kept_statistics(index: &Index) -> Option<String> {
    let table = &index.quoted_table;
    let statements = index.keys.iter().filter_map(|key| {
        let (name, expression) = (key.statistics_name.as_ref()?, &key.expression);
        Some(format!("CREATE STATISTICS {name} ON ({expression}) FROM {table}; "))
    });
    let statements: String = statements.collect();
    (index.predicate.is_none() && !statements.is_empty())
        .then(|| format!("{statements}ANALYZE {table}; "))
}

fn unindexed(key: &ForeignKey) -> Finding {
    let reason = format!("each delete from {} reads this whole table", key.referenced_table);
    let how = if key.partitioned { "" } else { " CONCURRENTLY" };
    let fix = format!("CREATE INDEX{how} ON {} ({});", key.quoted_table, key.columns.join(", "));
    Finding {
        schema: Some(key.schema.clone()),
        table: Some(key.table.clone()),
        constraint: Some(key.name.clone()),
        size_bytes: Some(key.size_bytes),
        scans: Some(key.sequential_scans),
        ..Finding::new(Kind::UnindexedForeignKey, reason, Some(fix))
    }
}
