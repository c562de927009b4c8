//! The length-prefixed framing of a unary gRPC message.

use std::io::Read;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::read::MultiGzDecoder;
use http::HeaderMap;
use http_body_util::BodyExt;
use tonic::{Status, body::Body, metadata::MetadataValue};

use crate::error::{MALFORMED, TOO_LARGE, UNKNOWN_ENCODING};

pub(crate) const ENCODING: &str = "grpc-encoding";
pub(crate) const ACCEPT_ENCODING: &str = "grpc-accept-encoding";
/// A flag for compression, and a length of four bytes.
pub(crate) const PREFIX: usize = 5;

/// Reads the one message of a request, decompressed. It stops as soon as `limit` is passed.
pub(crate) async fn read(headers: &HeaderMap, body: Body, limit: usize) -> Result<Bytes, Status> {
    read_within(headers, body, limit, |_| Ok(())).await
}

/// Like `read`, but stops when `allow` refuses the size of the message so far.
pub async fn read_within(
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
    mut allow: impl FnMut(usize) -> Result<(), Status>,
) -> Result<Bytes, Status> {
    let mut received = BytesMut::new();
    while let Some(frame) = body.frame().await {
        received.put(frame?.into_data().unwrap_or_default());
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

    let message = received.split_off(PREFIX).freeze();
    match (received[0], headers.get(ENCODING).map(|name| name.as_bytes())) {
        (0, _) => Ok(message),
        (1, Some(b"gzip")) => {
            let message = gunzip(&message, limit)?;
            allow(message.len()).map(|()| message)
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

/// Frames a message, uncompressed.
pub fn write(message: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(PREFIX + message.len());
    frame.put_u8(0);
    frame.put_u32(message.len() as u32);
    frame.put_slice(message);
    frame.freeze()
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
