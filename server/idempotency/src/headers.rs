//! The headers that the gRPC and HTTP front ends share, and the stored form of a response's.

use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use uuid::Uuid;

use crate::{
    error::{Error, Finality},
    key::{self, Key},
    reasons::{KEY_MISSING, internal},
};

const KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const OUTCOME: HeaderName = HeaderName::from_static("idempotency-outcome");

/// A request's key. Where it is optional, a request without one gets a key that no other has.
pub(crate) fn key(caller: String, headers: &HeaderMap, is_optional: bool) -> Result<Key, Error> {
    let mut values = headers.get_all(KEY).iter();
    match values.next() {
        Some(value) if values.all(|other| other == value) => Key::parse(&caller, value.as_bytes()),
        Some(_) => Err(key::invalid("was sent twice with different values")),
        None if is_optional => Ok(Key { caller, name: Uuid::now_v7().to_string() }),
        None => Err(KEY_MISSING.because(
            "a write needs the header `idempotency-key`: a value such as a UUID that is new for each \
             operation and the same for each retry",
        )),
    }
}

/// Says whether an answer is a replay, and whether an error is final. Whatever the handler said is
/// removed, since it may have passed on the headers of another service's answer.
pub(crate) fn mark(headers: &mut HeaderMap, is_replay: bool, error: Option<Finality>) {
    let outcome = match error {
        Some(Finality::Recorded) => Some("recorded"),
        Some(Finality::Unfinished) => Some("unfinished"),
        _ => None,
    };
    for (name, value) in [(REPLAYED, is_replay.then_some("true")), (OUTCOME, outcome)] {
        match value {
            Some(value) => headers.insert(name, HeaderValue::from_static(value)),
            None => headers.remove(name),
        };
    }
}

/// What a response has besides its body.
#[derive(Default)]
pub(crate) struct Metadata {
    /// The message of a gRPC status.
    pub message: String,
    pub headers: HeaderMap,
    pub trailers: HeaderMap,
    /// Zero for gRPC.
    pub http_status: u16,
}

impl Metadata {
    pub fn encode(self) -> Vec<u8> {
        let (headers, trailers) = (entries(&self.headers), entries(&self.trailers));
        let (message, http_status) = (self.message, self.http_status.into());
        Stored { message, headers, trailers, http_status }.encode_to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let decode = || {
            let stored = Stored::decode(bytes).ok()?;
            Some(Self {
                message: stored.message,
                headers: header_map(stored.headers)?,
                trailers: header_map(stored.trailers)?,
                http_status: stored.http_status.try_into().ok()?,
            })
        };
        decode().ok_or_else(|| internal("the metadata of a recorded answer is damaged"))
    }
}

#[derive(Message)]
struct Stored {
    #[prost(string, tag = "1")]
    message: String,
    #[prost(message, repeated, tag = "2")]
    headers: Vec<Entry>,
    #[prost(message, repeated, tag = "3")]
    trailers: Vec<Entry>,
    #[prost(uint32, tag = "4")]
    http_status: u32,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

fn entries(headers: &HeaderMap) -> Vec<Entry> {
    let entry = |(name, value): (&HeaderName, &HeaderValue)| Entry {
        name: name.to_string(),
        value: value.as_bytes().into(),
    };
    headers.iter().map(entry).collect()
}

fn header_map(entries: Vec<Entry>) -> Option<HeaderMap> {
    let header =
        |entry: Entry| Some((entry.name.parse::<HeaderName>().ok()?, entry.value.try_into().ok()?));
    entries.into_iter().map(header).collect()
}
