//! Reads an index condition to learn how much of the index a scan must walk.
//!
//! A condition on a later column is checked entry by entry unless every column before it is fixed
//! by equality. A plan does not count the entries that fail it, so reversed columns look sound.

use crate::doctor::catalog::Index;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Seek {
    /// Every column is fixed.
    Exact,
    /// One unbroken range, all of whose entries are wanted.
    Range,
    /// Entries are read and passed over, because of the condition on this column.
    ReadsPast(String),
}

pub(super) fn seek(index: &Index, condition: &str) -> Seek {
    // The catalog names a function with its schema, and a plan does not.
    let schema = index.quoted.split_inclusive('.').next().unwrap_or_default();
    let columns = index.keys.iter().map(|key| key.expression.trim_start_matches(schema));
    let columns = Vec::from_iter(columns);
    seek_on(&columns, condition)
}

fn seek_on(columns: &[&str], condition: &str) -> Seek {
    // PostgreSQL prints each clause with the indexed column first. A row comparison is a range on
    // the first of its columns. Splitting at quotes leaves out the literals, which are users' text.
    let bare = |text: &str| {
        text.split('\'').step_by(2).collect::<String>().replace("ROW(", "").replace(['(', ')'], "")
    };
    let condition = bare(condition);
    let comparisons = |column: &str| -> Vec<&str> {
        let column = bare(column);
        let rests = condition.split(" AND ").filter_map(|clause| clause.strip_prefix(&column));
        let rests = rests.map(|rest| rest.strip_prefix("::text").unwrap_or(rest));
        rests.filter(|rest| rest.starts_with([' ', ','])).collect()
    };
    let is_fixed = |column: &&&str| {
        comparisons(column).iter().any(|rest| rest.starts_with(" = ") || *rest == " IS NULL")
    };

    let fixed = columns.iter().take_while(is_fixed).count();
    match columns.iter().skip(fixed + 1).find(|column| !comparisons(column).is_empty()) {
        Some(column) => Seek::ReadsPast((*column).to_owned()),
        None if fixed == columns.len() => Seek::Exact,
        None => Seek::Range,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equality_columns_must_come_before_the_range() {
        let page = "((live = true) AND (at <= now()) AND (ROW(at, id) < ROW($1, $2)))";
        assert_eq!(seek_on(&["live", "at", "id"], page), Seek::Range);
        assert_eq!(seek_on(&["at", "live", "id"], page), Seek::ReadsPast("live".into()));
        assert_eq!(seek_on(&["author", "live", "at"], page), Seek::ReadsPast("live".into()));
    }

    #[test]
    fn lists_casts_and_expressions_fix_a_column() {
        let condition = "((id = ANY ($1)) AND ((sku)::text = $2) AND (lower(name) = $3))";
        assert_eq!(seek_on(&["id", "sku", "lower(name)"], condition), Seek::Exact);
    }

    #[test]
    fn a_literal_or_a_longer_name_is_not_taken_for_a_column() {
        let condition = "((tag = 'it''s AND id = 1'::text) AND (id_kind = 1))";
        assert_eq!(seek_on(&["tag", "at", "id"], condition), Seek::Range);
    }
}
