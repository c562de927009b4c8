//! The `update_mask` of an edit.

use prost_types::FieldMask;
use tonic::Status;

use super::field;

/// The `writable` fields that a mask names, or `None` if it names nothing. `*` names them all.
/// It may also name the `ignored` ones, as the AIPs ask for fields that are output only.
pub fn parse(
    mask: Option<FieldMask>,
    writable: &[&'static str],
    ignored: &[&str],
) -> Result<Option<Vec<&'static str>>, Status> {
    let paths = mask.unwrap_or_default().paths;
    let is_known = |path: &str| path == "*" || writable.contains(&path) || ignored.contains(&path);
    if let Some(unknown) = paths.iter().find(|path| !is_known(path)) {
        let fault = format!("names \"{unknown:.64}\", which is not one of {}", writable.join(", "));
        return Err(field::invalid("update_mask", fault));
    }
    let is_named = |name: &&str| paths.iter().any(|path| path == name || path == "*");
    Ok((!paths.is_empty()).then(|| writable.iter().copied().filter(is_named).collect()))
}

/// Whether an edit writes the field `name`. Without a mask it writes the fields that are set.
pub fn selects<T: Default + PartialEq>(mask: Option<&[&str]>, name: &str, value: &T) -> bool {
    mask.map_or_else(|| *value != T::default(), |names| names.contains(&name))
}
