//! Chosen cases, on the message in `sample.proto`.

use std::sync::LazyLock;

use prost_reflect::MessageDescriptor;
use tonic::{Code, Status};

use crate::engine::Fingerprint;

const METHOD: &str = "/test.Samples/Send";

pub(super) static SAMPLE: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/grpc/fingerprint");
    let mut compiler = protox::Compiler::new([folder]).unwrap();
    let pool = compiler.open_file("sample.proto").unwrap().descriptor_pool();
    pool.get_message_by_name("test.Sample").unwrap()
});

pub(super) fn fingerprint(message: &[u8]) -> Result<Fingerprint, Status> {
    super::of(METHOD, &SAMPLE, message, usize::MAX)
}

pub(super) fn alike(a: &[u8], b: &[u8]) -> bool {
    fingerprint(a).unwrap().matches(fingerprint(b).unwrap().as_bytes())
}

pub(super) fn delimited(number: u32, content: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut field);
    field
}

fn wire(spaced_hex: &str) -> Vec<u8> {
    hex::decode(spaced_hex.replace(' ', "")).unwrap()
}

/// The digests come from Python's hashlib, over forms written out from the description in
/// `canonical.rs`. If this fails, stored keys no longer protect: never update the values.
#[test]
fn version_1_is_pinned() {
    let vectors = [
        // An empty message.
        (
            "",
            "a9f10ac3a6e1da79a2bda70488df6e245d50be0158708fc69382f2a543612df6",
            "91163b8cce8f517c9a211b93617e0ee8de501b4f911ed2e7cb5a4752479f436a",
        ),
        // Text before a negative int32.
        (
            "1202 6869 08 ffffffffffffffffff01",
            "9c9eea46cc204272836cc92541c6ae49c8a8d4eae8ebc13e142f66b4d04d3683",
            "6686fcc09d50fa90f78a1832198e1e392c5d88bb646572e6044f7812ddb2add6",
        ),
        // A double, a fixed32 and a zero that has presence.
        (
            "19 000000000000f03f 25 07000000 3000",
            "44a22fac81901bead0c7c3a71fc4171cc5e97ae2fa5751256c0aab0c93a10c62",
            "54a4a8c8bd43f6fe89ab6ef904bc0f7725267092ae52ab78e74047505a421f3b",
        ),
        // A list, packed and then not.
        (
            "3a02 0102 3803",
            "a49498b3154fca8f01db6af8f01d804d3b029336a77af05d2cce805c7e693dd6",
            "7168c16501cd09b38e3c1f3fdba43618e1db2a203e954d0761209385d3d86be1",
        ),
        // A message in two parts.
        (
            "4a02 0805 4a03 120161",
            "d17ca55dde46e39623ac9eb4f9e1f1bf24c21ed310a495eaac4f767340376090",
            "ce14a1c76cd4440376b922710058e1378e8ca0df062adb6198b98bbfc6b13fd6",
        ),
        // A map out of order.
        (
            "5a05 0a0162 1002 5a05 0a0161 1001",
            "e38db713b1c580e0b2ef824290a0beaa4f7924d22f3f0836ac8ab6d6f01d0361",
            "893e18406263f6dc9876f25cad539b2903e629bc3d88337421632d349f1fc134",
        ),
        // A map entry without its message.
        (
            "6202 0801",
            "ff35ef37b2dc7a2ac11c31eef1dc5204285db5fbef61d9b0513d1702b4397360",
            "13ebda02f5f98a328c1c98f9edecc3bfa49fe9e0b5d9b53dc235d3f153b6d7da",
        ),
        // A oneof that is set twice.
        (
            "6a0161 7000",
            "a1fe75a48c7cfd881a94d6d13e27ec564425c1019f9610154ab005099c028685",
            "26f5a221f33ff78611db16f45eed6ff645eb2c26b6182852c7a9080e974e0f74",
        ),
        // Unknown fields.
        (
            "a206 0178 9806 00",
            "249ff6938d79b4f88874d5e2c8f2e02aa52d20062d10e5e21022865188da7d72",
            "41a9723c46c3dca2b65a97cdbcb782eba35fc12ba60b8bdf55fd22ff90384f96",
        ),
    ];
    for (message, canonical, raw) in vectors {
        let found = hex::encode(fingerprint(&wire(message)).unwrap().as_bytes());
        assert_eq!(found, format!("01{canonical}{raw}"), "{message}");
    }
}

#[test]
fn near_misses_all_differ() {
    let messages = [
        "",
        "3000",                  // an optional zero
        "7000",                  // a zero in a oneof
        "3800",                  // a list of one zero
        "9806 00",               // an unknown zero
        "19 0000000000000080",   // minus zero
        "4a00",                  // an empty message
        "5a00",                  // a map with the default entry
        "4a02 0801",             // a number in a child
        "4a00 0801",             // and beside it
        "4202 6162 420163",      // ab, c
        "420161 4202 6263",      // a, bc
        "4202 6263 420161",      // bc, a
        "9806 01 9806 02",       // unknown fields in one order
        "9806 02 9806 01",       // and in the other
        "9d06 01000000 9806 02", // and with another wire type
    ];
    for (n, a) in messages.iter().enumerate() {
        for b in &messages[..n] {
            assert!(!alike(&wire(a), &wire(b)), "{a} and {b}");
        }
    }
}

#[test]
fn the_method_counts() {
    let other = super::of("/test.Samples/Other", &SAMPLE, b"", 1).unwrap();
    assert!(!other.matches(fingerprint(b"").unwrap().as_bytes()));
}

#[test]
fn identical_bytes_match_under_an_older_schema() {
    let older = SAMPLE.parent_pool().get_message_by_name("test.Older").unwrap();
    let message = wire("0801 3a02 0102 4a02 0805");
    let stored = super::of(METHOD, &older, &message, 9).unwrap();
    assert!(fingerprint(&message).unwrap().matches(stored.as_bytes()));
}

#[test]
fn fields_count_toward_the_limit_even_where_a_later_value_replaces_them() {
    let crowd = wire("5200").repeat(100);
    let replaced_in_oneof = [delimited(15, &crowd), wire("7001")].concat();
    let replaced_in_map = [delimited(12, &delimited(2, &crowd)), wire("6200")].concat();
    for message in [crowd, replaced_in_oneof, replaced_in_map] {
        let refusal = super::of(METHOD, &SAMPLE, &message, 99).unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert!(super::of(METHOD, &SAMPLE, &message, 110).is_ok());
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| (0..depth).fold(Vec::new(), |inner, _| delimited(9, &inner));
    assert!(fingerprint(&nested(100)).is_ok());
    assert_eq!(fingerprint(&nested(101)).unwrap_err().code(), Code::InvalidArgument);
    let groups = wire("9b06").repeat(100_000);
    assert_eq!(fingerprint(&groups).unwrap_err().code(), Code::InvalidArgument);
}
