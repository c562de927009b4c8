//! Finds the steps of a plan whose cost grows with the table.

use super::{
    explain::Node,
    seek::{Seek, seek},
};
use crate::doctor::catalog::Index;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Fault {
    #[error("reads past index entries that fail its condition on {0}")]
    ReadsPast(String),
    #[error("reads the whole of {0}")]
    WholeTable(String),
    #[error("uses {0} instead")]
    OtherIndex(String),
    #[error("does not use the index")]
    NoIndex,
    #[error("sorts its rows")]
    Sorts,
    #[error("reads {0} rows and throws them away")]
    Discards(u64),
}

/// Compares a plan with the index that its query names.
pub(super) struct Checker<'a> {
    pub expected: &'a Index,
    /// Every index that the plan could mention.
    pub indexes: &'a [&'a Index],
    /// Tables so small that any way of reading them is reasonable.
    pub small_tables: &'a [&'a str],
}

/// What the steps above a scan do with its rows.
#[derive(Clone, Copy, Default)]
struct Above {
    sorted: bool,
    limited: bool,
}

impl Checker<'_> {
    pub(super) fn faults(&self, root: &Node) -> Vec<Fault> {
        let mut faults = Vec::new();
        self.visit(root, Above::default(), &mut faults);
        let name = &self.expected.name;
        let used =
            root.any(&|node| node.index.as_ref() == Some(name) || node.arbiters.contains(name));
        // Given a null to search for, the planner knows the answer without reading anything.
        let reads = root.any(&|node| node.table.is_some());
        if faults.is_empty() && reads && !used && !self.is_small(&self.expected.table) {
            faults.push(Fault::NoIndex);
        }
        faults
    }

    fn visit(&self, node: &Node, above: Above, faults: &mut Vec<Fault>) {
        let above = if node.subplan.is_some() { Above::default() } else { above };
        // A Tid Scan fetches rows that another step has already found.
        let searches = node.kind.ends_with("Scan") && node.kind != "Tid Scan";
        if let Some(table) = node.table.as_ref().filter(|_| searches) {
            self.check_scan(node, table, above, faults);
        }
        let above = match node.kind.as_str() {
            "Limit" => Above { sorted: false, limited: true },
            "Sort" | "Incremental Sort" => Above { sorted: true, limited: false },
            "Hash" => Above { limited: false, ..above },
            _ => above,
        };
        node.children.iter().for_each(|child| self.visit(child, above, faults));
    }

    fn check_scan(&self, scan: &Node, table: &str, above: Above, faults: &mut Vec<Fault>) {
        // A bitmap scan names its index one step down.
        let lookup = scan.children.iter().find(|child| child.kind == "Bitmap Index Scan");
        let lookup = lookup.unwrap_or(scan);
        let index = self.indexes.iter().find(|index| lookup.index.as_ref() == Some(&index.name));
        let Some(index) = index else {
            faults.extend((!self.is_small(table)).then(|| Fault::WholeTable(table.to_owned())));
            return;
        };
        let is_expected = index.oid == self.expected.oid;
        match seek(index, lookup.index_condition.as_deref().unwrap_or_default()) {
            // One row for each key asked for, whatever is done with it afterwards.
            Seek::Exact if index.unique => return,
            // Columns in the wrong order are wrong at any size.
            Seek::ReadsPast(column) if is_expected || !self.is_small(table) => {
                faults.push(Fault::ReadsPast(column));
            }
            _ => {}
        }
        if self.is_small(table) {
            return;
        }

        let stops_early = above.limited && scan.filter.is_none();
        if lookup.index_condition.is_none() && index.predicate.is_none() && !stops_early {
            faults.push(Fault::WholeTable(table.to_owned()));
        }
        if table == self.expected.table {
            faults.extend((!is_expected).then(|| Fault::OtherIndex(index.name.clone())));
            faults.extend(above.sorted.then_some(Fault::Sorts));
        }
        if scan.rows_removed > 0.0 {
            faults.push(Fault::Discards(scan.rows_removed as u64));
        }
    }

    pub(super) fn is_small(&self, table: &str) -> bool {
        self.small_tables.contains(&table)
    }
}
