//! Counts what is held for calls that no known client has made: health, reflection, plain routes,
//! and those whose token is being looked up.

use futures_util::{TryStreamExt, stream};
use http::request::Parts;
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::sync::mpsc;
use tonic::{Status, body::Body};

use super::{
    admission::{Resource::AnonymousBytes, Ticket},
    answers::attach,
    request_size,
};

/// About what a call takes besides its headers and messages.
const CALL_BYTES: usize = 8 << 10;
/// Likewise for a frame, besides its data.
const FRAME_BYTES: usize = 256;

/// Counts the call, and returns its request's body. That is read ahead and counted too, since
/// HTTP/2 would otherwise buffer a megabyte of it on each connection.
pub fn admit(ticket: &mut Ticket, head: &Parts, body: Body) -> Result<Body, Status> {
    ticket.hold(AnonymousBytes, CALL_BYTES + request_size::of_head(head))?;
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let mut body = counted(body, ticket.another());
    tokio::spawn(async move {
        loop {
            let frame = tokio::select! {
                frame = body.frame() => frame,
                () = sender.closed() => None,
            };
            let Some(frame) = frame else { break };
            let has_failed = frame.is_err();
            sender.send(frame).ok();
            if has_failed {
                break;
            }
        }
    });
    Ok(Body::new(StreamBody::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)))))
}

/// Counts each frame of data while it is in memory, and fails at one that does not fit. `ticket`
/// lasts as long as the body.
pub fn counted(body: Body, ticket: Ticket) -> Body {
    let count = move |frame: Frame<bytes::Bytes>| {
        let mut room = ticket.another();
        let bytes = FRAME_BYTES + frame.data_ref().map_or(0, |data| data.len());
        let held = room.hold(AnonymousBytes, bytes);
        std::future::ready(held.map(|()| frame.map_data(|data| attach(data, room))))
    };
    Body::new(StreamBody::new(BodyStream::new(body).and_then(count)))
}
