//! Arbitrary bytes into the parsers of frames and keys. `PROPTEST_CASES` makes a longer run.

use std::{convert::Infallible, io::Write};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{FutureExt, stream};
use http::HeaderMap;
use http_body_util::StreamBody;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tonic::{Status, body::Body};

use super::frame::{self, Frame};
use crate::key::Key;

const LIMIT: usize = 64;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn read(body: &[u8], chunk: usize) -> Result<Bytes, Status> {
    let headers =
        HeaderMap::from_iter([(frame::ENCODING.parse().unwrap(), "gzip".parse().unwrap())]);
    let data = |chunk| Ok::<_, Infallible>(http_body::Frame::data(Bytes::copy_from_slice(chunk)));
    let frames: Vec<_> = body.chunks(chunk).map(data).collect();
    let body = Body::new(StreamBody::new(stream::iter(frames)));
    Ok(Frame::read(&headers, body, LIMIT, |_| Ok(())).now_or_never().unwrap()?.message())
}

fn framed(message: &[u8]) -> Vec<u8> {
    Frame::new(message).into_bytes().to_vec()
}

fn compressed(message: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(message).unwrap();
    let mut framed = framed(&encoder.finish().unwrap());
    framed[0] = 1;
    framed
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_within_the_limit_is_read_however_it_is_cut(
        byte: u8, length in 0..2 * LIMIT, chunk in 1..20usize,
    ) {
        let message = vec![byte; length];
        let expected = (length <= LIMIT).then_some(&*message);
        for body in [framed(&message), compressed(&message)] {
            let found = read(&body, chunk).ok();
            prop_assert_eq!(found.as_deref(), expected);
        }
    }

    #[test]
    fn a_damaged_frame_never_panics_or_passes_the_limit(
        mut body in prop_oneof![
            vec(any::<u8>(), 1..40),
            vec(0..2u8, 0..2 * LIMIT).prop_map(|message| compressed(&message)),
            vec(any::<u8>(), 0..2 * LIMIT).prop_map(|message| framed(&message)),
        ],
        (at, byte) in any::<(prop::sample::Index, u8)>(),
        chunk in 1..20usize,
    ) {
        *at.get_mut(&mut body) = byte;
        prop_assert!(read(&body, chunk).unwrap_or_default().len() <= LIMIT);
    }

    #[test]
    fn an_accepted_key_is_short_and_printable_and_the_same_in_quotes(
        spelling in prop_oneof![
            vec(any::<u8>(), 0..6),
            vec(prop::sample::select(&b"\"\\ a"[..]), 0..8),
            vec(b' '..=b'~', 250..260),
        ],
    ) {
        if let Ok(key) = Key::parse("ann", &spelling) {
            prop_assert!((1..=255).contains(&key.name.len()));
            prop_assert!(key.name.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()));
            let quoted = format!("\"{}\"", key.name.replace('\\', r"\\").replace('"', "\\\""));
            prop_assert_eq!(Key::parse("ann", quoted.as_bytes()).ok(), Some(key));
        }
    }
}
