//! Decides when one index does the whole job of another.

use std::collections::HashSet;

use super::catalog::{ForeignKey, Index, Key};

/// An index that can replace another is its *cover*. One that is over this many times as large
/// reads too many more pages for the same rows.
const MAX_GROWTH: i64 = 3;
/// A cover this small is cheap to read whole.
const SMALL_COVER_BYTES: i64 = 256 << 10;
/// Entries this short hold a few numbers or times, and a page still has over a hundred.
const NARROW_ENTRY_BYTES: i64 = 64;

/// Pairs each index that can be dropped with a cover that is kept.
pub(super) fn covered(indexes: &[Index], needed: impl Fn(&Index) -> bool) -> Vec<(&Index, &Index)> {
    let may_drop = |index: &&Index| !index.pinned && !index.building && !needed(index);
    let mut candidates: Vec<_> = indexes.iter().filter(may_drop).collect();
    // Of two duplicates, the one considered first is dropped: the less used, or else the newer.
    candidates.sort_by_key(|index| (index.scans, -index.oid));

    let cover_for = |index: &Index, dropped: &HashSet<i64>| {
        let stays = |cover: &&Index| cover.oid != index.oid && !dropped.contains(&cover.root_oid);
        let on_same_table = indexes.iter().filter(|cover| cover.table_oid == index.table_oid);
        on_same_table
            .filter(stays)
            .filter(|cover| covers(cover, index) && is_cheap_enough(cover, index))
            .min_by_key(|cover| (cover.keys.len(), cover.size_bytes))
    };
    let mut dropped = HashSet::new();
    for index in candidates {
        if cover_for(index, &dropped).is_some() {
            dropped.insert(index.oid);
        }
    }
    // An index whose cover is dropped too needs another cover, or it is kept after all.
    let to_drop = indexes.iter().filter(|index| dropped.contains(&index.oid));
    to_drop.filter_map(|index| Some((index, cover_for(index, &dropped)?))).collect()
}

/// Whether the queries of `index` would be about as fast on `cover`. An index of few distinct values
/// is far smaller than any cover. If nothing scans it, a narrow cover is enough.
fn is_cheap_enough(cover: &Index, index: &Index) -> bool {
    !index.valid
        || cover.size_bytes <= SMALL_COVER_BYTES.max(MAX_GROWTH * index.size_bytes)
        || index.scans == 0 && cover.size_bytes <= NARROW_ENTRY_BYTES * cover.entries
}

/// Whether `cover` serves every query that `index` does, and enforces any rule that it does.
pub(super) fn covers(cover: &Index, index: &Index) -> bool {
    // Only a B-tree is as good for a prefix of its columns as an index on that prefix.
    let long_enough = match index.method.as_str() {
        "btree" => cover.keys.len() >= index.keys.len(),
        _ => cover.keys.len() == index.keys.len(),
    };
    let ordered_alike =
        |backward| index.keys.iter().zip(&cover.keys).all(|(a, b)| same_key(a, b, backward));
    let holds = |column: &String| {
        cover.included.contains(column) || cover.keys.iter().any(|key| key.expression == *column)
    };
    cover.valid
        && cover.method == index.method
        && cover.predicate == index.predicate
        && long_enough
        && (ordered_alike(false) || ordered_alike(true))
        && index.included.iter().all(holds)
        && (!index.unique || enforces_same_rule(cover, index))
}

fn same_key(a: &Key, b: &Key, backward: bool) -> bool {
    (&a.expression, a.collation, a.operator_class) == (&b.expression, b.collation, b.operator_class)
        && (a.descending != b.descending) == backward
        && (a.nulls_first != b.nulls_first) == backward
}

fn enforces_same_rule(cover: &Index, index: &Index) -> bool {
    cover.unique
        && !cover.deferrable
        && cover.keys.len() == index.keys.len()
        && (cover.nulls_not_distinct || !index.nulls_not_distinct)
}

/// Whether `index` finds the rows that refer to a given row, as deleting that row must.
pub(super) fn supports(index: &Index, foreign_key: &ForeignKey) -> bool {
    let columns = &foreign_key.columns;
    let leading = index.keys.iter().take_while(|key| columns.contains(&key.expression)).count();
    // A reference is never null, so to_drop nulls out loses nothing.
    let skips_only_nulls = |predicate: &String| {
        predicate.split(" AND ").all(|clause| {
            let column = clause.trim_matches(['(', ')']).strip_suffix(" IS NOT NULL");
            column.is_some_and(|column| columns.iter().any(|ours| ours == column))
        })
    };
    index.valid
        && foreign_key.leaf_oids.contains(&index.table_oid)
        && (leading >= columns.len() || index.unique && leading == index.keys.len())
        && index.predicate.as_ref().is_none_or(skips_only_nulls)
}
