//! From a slug to a file name that is safe on every system.

use sha2::{Digest, Sha256};

/// File systems allow 255 bytes, but Windows allows little more than that for the whole path.
const MAX_STEM_BYTES: usize = 120;

/// The name of a slug's file in an export: one path component, valid on every system, and unlike
/// that of any other slug even where case and Unicode forms are not told apart.
///
/// A slug that is all that as it stands is its own name. Any other is cut down to its letters and
/// digits and gets `~` and its hash, so no list of the names in use is needed.
pub fn for_slug(slug: &str) -> String {
    if is_plain(slug) {
        return format!("{slug}.md");
    }
    let lower = slug.to_lowercase();
    let words =
        lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let readable = words.collect::<Vec<_>>().join("-");
    let readable = &readable[..readable.floor_char_boundary(MAX_STEM_BYTES)];
    format!("{readable}~{}.md", hex::encode(&Sha256::digest(slug)[..12]))
}

fn is_plain(slug: &str) -> bool {
    // An import gives `index` a meaning, and Windows takes the others for devices.
    let reserved = matches!(
        slug.split('.').next().unwrap_or_default().as_bytes(),
        b"index"
            | b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    !reserved
        && slug.len() <= MAX_STEM_BYTES
        && slug.starts_with(|first: char| first.is_ascii_alphanumeric())
        && slug.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
}
