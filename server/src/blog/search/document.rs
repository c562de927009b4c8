//! A post's terms as a `tsvector`, within that type's limits.

use std::{collections::HashMap, rc::Rc};

use onceward_api::v1::Post;
use sqlx::{
    Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo},
};

use super::{labels, plain_text, terms::Terms};

const LAST_POSITION: usize = 16_383;
const MAX_POSITIONS_OF_TERM: usize = 255;
/// The limit is 1 MiB. This leaves room for every position.
const MAX_BYTES: usize = 1_000_000;
/// Padding, the number of positions, and the first of them.
const BYTES_BESIDE_TERM: usize = 5;

/// PostgreSQL's weights A to D, which are the top two bits of a position.
const TITLE: u16 = 3 << 14;
const TAG: u16 = 2 << 14;
const SUMMARY: u16 = 1 << 14;
const CONTENT: u16 = 0;

pub struct Document {
    pub words: TsVector,
    pub title_terms: usize,
    /// Whether some terms are missing from `words`.
    pub is_truncated: bool,
    /// Every term in order, if `words` lacks a position and so could miss a phrase.
    pub all_terms: Option<String>,
}

impl Document {
    pub fn new(post: &Post, labels: &[String], terms: &mut Terms) -> Self {
        let (summary, content) = (plain_text::of(&post.summary), plain_text::of(&post.content));
        let fields = [(&post.title, TITLE)]
            .into_iter()
            .chain(post.tags.iter().map(|tag| (tag, TAG)))
            .chain([(&summary, SUMMARY), (&content, CONTENT)]);

        let mut vector = Builder::default();
        labels.iter().for_each(|label| vector.add(label.as_str().into(), None));
        let mut sequence = Vec::new();
        for (text, weight) in fields {
            for word in terms.words(text) {
                sequence.push(word.term.clone());
                vector.add(word.term, Some((sequence.len(), weight)));
                word.pair.into_iter().for_each(|pair| vector.add(pair.into(), None));
            }
            // A gap, so that no phrase runs from one field into the next.
            sequence.push("".into());
        }
        let Builder { mut positions, is_truncated, lacks_positions, .. } = vector;
        if is_truncated {
            positions.insert(labels::TRUNCATED.into(), Vec::new());
        }
        let all_terms =
            (is_truncated || lacks_positions).then(|| format!(" {}", sequence.join(" ")));
        let title_terms = sequence.iter().take_while(|term| !term.is_empty()).count();
        Self { words: TsVector::new(positions), title_terms, is_truncated, all_terms }
    }
}

#[derive(Default)]
struct Builder {
    positions: HashMap<Rc<str>, Vec<u16>>,
    bytes: usize,
    is_truncated: bool,
    lacks_positions: bool,
}

impl Builder {
    fn add(&mut self, term: Rc<str>, place: Option<(usize, u16)>) {
        let bytes = term.len() + BYTES_BESIDE_TERM;
        if self.bytes + bytes > MAX_BYTES && !self.positions.contains_key(&term) {
            self.is_truncated = true;
            return;
        }
        let positions = self.positions.entry(term).or_insert_with(|| {
            self.bytes += bytes;
            Vec::new()
        });
        let Some((position, weight)) = place else { return };
        let fits = position < LAST_POSITION && positions.len() < MAX_POSITIONS_OF_TERM;
        if fits || positions.is_empty() {
            positions.push(weight | position.min(LAST_POSITION) as u16);
        }
        self.lacks_positions |= !fits;
    }
}

/// In PostgreSQL's binary format, which it need not parse or sort.
pub struct TsVector(Vec<u8>);

impl TsVector {
    fn new(positions: HashMap<Rc<str>, Vec<u16>>) -> Self {
        let mut entries = Vec::from_iter(positions);
        entries.sort_unstable();
        let mut bytes = Vec::from((entries.len() as u32).to_be_bytes());
        for (term, positions) in entries {
            bytes.extend(term.bytes().chain([0]).chain((positions.len() as u16).to_be_bytes()));
            bytes.extend(positions.into_iter().flat_map(u16::to_be_bytes));
        }
        Self(bytes)
    }
}

impl Type<Postgres> for TsVector {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("tsvector")
    }
}

impl PgHasArrayType for TsVector {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::array_of("tsvector")
    }
}

impl Encode<'_, Postgres> for TsVector {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }
}
