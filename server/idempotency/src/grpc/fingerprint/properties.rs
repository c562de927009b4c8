//! Compares the fingerprint with a decoder that shares no code with it: two encodings must match
//! exactly when prost decodes them to equal messages.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use prost::{Message, Oneof, encoding::encode_varint};

use super::tests::{alike, delimited, fingerprint};
use crate::grpc::fuzz::seeded;

#[derive(Clone, PartialEq, Message)]
struct Sample {
    #[prost(int32, tag = "1")]
    small: i32,
    #[prost(string, tag = "2")]
    text: String,
    #[prost(double, tag = "3")]
    real: f64,
    #[prost(fixed32, tag = "4")]
    fixed: u32,
    #[prost(bool, tag = "5")]
    flag: bool,
    #[prost(sint64, optional, tag = "6")]
    maybe: Option<i64>,
    #[prost(uint32, repeated, tag = "7")]
    numbers: Vec<u32>,
    #[prost(string, repeated, tag = "8")]
    words: Vec<String>,
    #[prost(message, optional, boxed, tag = "9")]
    child: Option<Box<Sample>>,
    #[prost(message, repeated, tag = "10")]
    children: Vec<Sample>,
    #[prost(btree_map = "string, int64", tag = "11")]
    counts: BTreeMap<String, i64>,
    #[prost(btree_map = "int32, message", tag = "12")]
    nodes: BTreeMap<i32, Sample>,
    #[prost(oneof = "Choice", tags = "13, 14, 15")]
    choice: Option<Choice>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Choice {
    #[prost(bytes, tag = "13")]
    Blob(Vec<u8>),
    #[prost(uint64, tag = "14")]
    Large(u64),
    #[prost(message, tag = "15")]
    Chosen(Box<Sample>),
}

/// Few values, so that they often repeat, spelled with and without a needless last byte.
fn varint() -> impl Strategy<Value = Vec<u8>> {
    let values = prop::sample::select(&[0, 0, 1, 2, 1 << 32, u32::MAX as u64, u64::MAX][..]);
    (values, any::<bool>()).prop_map(|(value, padded)| {
        let mut bytes = Vec::new();
        encode_varint(value, &mut bytes);
        if padded && bytes.len() < 10 {
            *bytes.last_mut().unwrap() |= 0x80;
            bytes.push(0);
        }
        bytes
    })
}

fn number(fields: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    (prop::sample::select(fields), varint()).prop_map(|(n, value)| [vec![n << 3], value].concat())
}

fn within(
    fields: &'static [u32],
    content: impl Strategy<Value = Vec<u8>>,
) -> impl Strategy<Value = Vec<u8>> {
    (prop::sample::select(fields), content).prop_map(|(n, content)| delimited(n, &content))
}

fn several(part: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    vec(part, 0..4).prop_map(|parts| parts.concat())
}

/// One occurrence of a field. Any run of them is a legal encoding of some `Sample`.
fn field() -> impl Strategy<Value = Vec<u8>> {
    let text = || vec(b'a'..=b'b', 0..3);
    let flat = prop_oneof![
        3 => number(&[1, 5, 6, 7, 14]),
        2 => within(&[2, 8, 13], text()),
        1 => (0..2u8).prop_map(|n| [&[0x19][..], &f64::from(n).to_le_bytes()].concat()),
        1 => (0..2u8).prop_map(|n| vec![0x25, n, 0, 0, 0]),
        1 => within(&[7], several(varint())),
        2 => within(&[11], several(prop_oneof![within(&[1], text()), number(&[2])])),
    ];
    flat.prop_recursive(3, 24, 3, |inner| {
        let entry = several(prop_oneof![number(&[1]), within(&[2], several(inner.clone()))]);
        prop_oneof![inner.clone(), within(&[9, 10, 15], several(inner)), within(&[12], entry)]
    })
}

fn decode(message: &[u8]) -> Sample {
    Sample::decode(message).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_encoding_of_a_message_hashes_alike(fields in vec(field(), 0..8)) {
        let message = fields.concat();
        prop_assert!(alike(&message, &decode(&message).encode_to_vec()));
    }

    #[test]
    fn a_change_alters_the_fingerprint_exactly_when_it_alters_the_message(
        mut fields in vec(field(), 1..6),
        added in prop::option::of(field()),
        (one, other) in any::<(prop::sample::Index, prop::sample::Index)>(),
    ) {
        let before = fields.concat();
        let (one, other) = (one.index(fields.len()), other.index(fields.len()));
        match added {
            Some(field) => fields.insert(one, field),
            None => fields.swap(one, other),
        }
        let after = fields.concat();
        prop_assert_eq!(alike(&before, &after), decode(&before) == decode(&after));
    }

    #[test]
    fn damaged_bytes_never_panic_and_are_accepted_only_if_they_decode(
        message in prop_oneof![several(field()), vec(any::<u8>(), 0..40)],
        damage in vec(any::<(prop::sample::Index, u8)>(), 0..3),
    ) {
        let mut message = message;
        for (at, byte) in damage {
            message.insert(at.index(message.len() + 1), byte);
        }
        // prost does not check the wire type of a map's entries, so the converse cannot be asked.
        if fingerprint(&message).is_ok() {
            prop_assert!(Sample::decode(&*message).is_ok());
        }
    }
}
