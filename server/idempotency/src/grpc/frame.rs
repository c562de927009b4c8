//! The length-prefixed framing of a unary gRPC message.

use std::io::Read;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::read::MultiGzDecoder;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use tonic::{Status, body::Body, metadata::MetadataValue};

use crate::reasons::{MALFORMED, TOO_LARGE, UNKNOWN_ENCODING};

pub(super) const ENCODING: &str = "grpc-encoding";
pub(super) const ACCEPT_ENCODING: &str = "grpc-accept-encoding";
/// A flag for compression, and a length of four bytes.
pub(super) const PREFIX: usize = 5;

/// One uncompressed message with its gRPC prefix: the whole body of a unary request.
///
/// A layer outside ours that must see a request first, as admission control does, can
/// [`read`](Self::read) it and pass it on [as a body](Self::into_body). It is not copied again.
#[derive(Clone, Debug)]
pub struct Frame(Bytes);

impl Frame {
    /// Frames an encoded message.
    pub fn new(message: &[u8]) -> Self {
        Self::build(message.len(), |frame| frame.put_slice(message))
    }

    /// Encodes a message straight into its frame.
    pub fn encode(message: &impl prost::Message) -> Self {
        Self::build(message.encoded_len(), |frame| message.encode_raw(frame))
    }

    fn build(length: usize, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut frame = Vec::with_capacity(PREFIX + length);
        frame.put_u8(0);
        frame.put_u32(length as u32);
        write(&mut frame);
        Self(frame.into())
    }

    /// Reads the one message of a request, and decompresses it. It stops as soon as the message is
    /// known to be over `limit` bytes, or `allow` refuses its size.
    pub async fn read(
        headers: &HeaderMap,
        mut body: Body,
        limit: usize,
        mut allow: impl FnMut(usize) -> Result<(), Status>,
    ) -> Result<Self, Status> {
        let mut received = Bytes::new();
        while let Some(frame) = body.frame().await {
            received = append(received, frame?.into_data().unwrap_or_default());
            match declared_length(&received) {
                Some(length) if length > limit => return Err(too_large(limit)),
                Some(length) if received.len() - PREFIX > length => {
                    return Err(malformed("holds more than one message"));
                }
                Some(length) => allow(length)?,
                None => {}
            }
        }
        if declared_length(&received).is_none_or(|length| received.len() - PREFIX < length) {
            return Err(malformed("ends before its message does"));
        }

        match (received[0], headers.get(ENCODING).map(|name| name.as_bytes())) {
            (0, _) => Ok(Self(received)),
            (1, Some(b"gzip")) => {
                let message = gunzip(&received[PREFIX..], limit)?;
                allow(message.len()).map(|()| Self::new(&message))
            }
            (1, None | Some(b"identity")) => Err(malformed("is compressed, but names no encoding")),
            (1, Some(_)) => {
                let mut status = Status::from(UNKNOWN_ENCODING.because("only gzip is supported"));
                status.metadata_mut().insert(ACCEPT_ENCODING, MetadataValue::from_static("gzip"));
                Err(status)
            }
            _ => Err(malformed("is not framed as gRPC")),
        }
    }

    /// The encoded message.
    pub fn message(&self) -> Bytes {
        self.0.slice(PREFIX..)
    }

    /// The prefix and the message.
    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    /// The body of a request.
    pub fn into_body(self) -> Body {
        Body::new(Full::new(self.0))
    }
}

/// A message that arrives in one piece is never copied, and one that does not grows in place.
fn append(received: Bytes, more: Bytes) -> Bytes {
    if received.is_empty() {
        return more;
    }
    let mut received = BytesMut::from(received);
    received.put(more);
    received.freeze()
}

fn declared_length(received: &[u8]) -> Option<usize> {
    Some(received.get(1..PREFIX)?.get_u32() as usize)
}

fn gunzip(compressed: &[u8], limit: usize) -> Result<Bytes, Status> {
    let mut message = Vec::new();
    MultiGzDecoder::new(compressed)
        .take((limit as u64).saturating_add(1))
        .read_to_end(&mut message)
        .map_err(|_| malformed("is not valid gzip"))?;
    if message.len() > limit {
        return Err(too_large(limit));
    }
    Ok(message.into())
}

fn too_large(limit: usize) -> Status {
    TOO_LARGE.because(format!("a request may have at most {limit} bytes, decompressed")).into()
}

fn malformed(fault: &str) -> Status {
    MALFORMED.because(format!("the request {fault}")).into()
}
