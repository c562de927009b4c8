//! Counts each answer against its client's share, from when it is made until it is sent.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::timeout;
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};
use tonic_types::StatusExt;

use super::{
    admission::{Resource, Ticket},
    connections::ActiveCall,
};
use crate::{
    blog::Frames,
    rpc::errors::{ANSWER_DROPPED, Reason},
};

/// An answer this small is bounded well enough by the count of calls, and never waits.
const SMALL_ANSWER: usize = 8 << 10;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(10);

/// The whole answer to a unary call.
pub struct Answer {
    head: Response<()>,
    frame: Bytes,
    /// `None` if the status is in the head.
    trailers: Option<HeaderMap>,
}

impl Answer {
    pub fn ok(frame: Bytes) -> Self {
        Self { head: grpc_response(()), frame, trailers: Some(trailers(Ok(()))) }
    }

    pub async fn collect(response: Response<Body>) -> Result<Self, Status> {
        let (head, body) = response.into_parts();
        let body = body.collect().await?;
        let trailers = body.trailers().cloned();
        Ok(Self { head: Response::from_parts(head, ()), frame: body.to_bytes(), trailers })
    }

    /// Replaces its message, if it has one.
    pub fn encode(
        mut self,
        encode: impl Fn(Bytes) -> Result<Bytes, Status>,
    ) -> Result<Self, Status> {
        if self.trailers.is_some() {
            self.frame = encode(self.frame)?;
        }
        Ok(self)
    }

    pub fn has_reason(&self, Reason(_, name): Reason) -> bool {
        let status = Status::from_header_map(self.head.headers());
        status
            .and_then(|status| status.get_details_error_info())
            .is_some_and(|info| info.reason == name)
    }

    fn counted_bytes(&self) -> usize {
        if self.frame.len() > SMALL_ANSWER { self.frame.len() } else { 0 }
    }
}

/// A call that was admitted. It counts until its work has ended and its answer is sent.
pub struct InFlight {
    pub ticket: Ticket,
    pub call: ActiveCall,
}

impl InFlight {
    /// An answer's size is known only once it is made. One that does not fit is dropped, and made
    /// again when there is room for it.
    pub async fn answer_read<F: Future<Output = Result<Answer, Status>>>(
        self: &Arc<Self>,
        read: impl Fn() -> F,
    ) -> Result<Response<Body>, Status> {
        let mut room = self.ticket.another();
        loop {
            let answer = read().await?;
            let bytes = answer.counted_bytes();
            if bytes == 0 || room.try_set(Resource::AnswerBytes, bytes) {
                return Ok(self.respond(answer, room));
            }
            drop(answer);
            room = self.ticket.another();
            if timeout(WAIT_FOR_ROOM, room.reserve_answer(bytes)).await.is_err() {
                return Err(room.refusal());
            }
        }
    }

    /// A write's answer takes the place of its request, so that long reads leave it room.
    pub fn answer_write(self: &Arc<Self>, answer: Answer) -> Result<Response<Body>, Status> {
        let mut room = self.ticket.another();
        let more =
            answer.counted_bytes().saturating_sub(self.ticket.amount(Resource::RequestBytes));
        if more > 0 && !room.try_set(Resource::RequestBytes, more) {
            let advice = "the write finished, but the server has no room for its answer; retry \
                          with the same key";
            return Err(ANSWER_DROPPED.because(advice).retry_after(Duration::from_secs(1)).into());
        }
        Ok(self.respond(answer, room))
    }

    /// Each message is made only once there is room for `max_bytes`. The first comes before the
    /// headers, so that an early error is sent as Trailers-Only.
    pub async fn answer_stream(
        self: Arc<Self>,
        frames: Frames,
        max_bytes: usize,
    ) -> Result<Response<Body>, Status> {
        let next = move |(in_flight, mut frames): (Arc<Self>, Frames)| async move {
            let mut room = in_flight.ticket.another();
            room.reserve_answer(max_bytes).await;
            let Some(frame) = frames.try_next().await? else { return Ok::<_, Status>(None) };
            room.try_set(Resource::AnswerBytes, frame.len());
            Ok(Some((in_flight.count_until_sent(frame, room), (in_flight, frames))))
        };
        let mut frames = Box::pin(stream::try_unfold((self, frames), next).fuse());
        let first = frames.try_next().await?;
        let frames = stream::iter(first.map(Ok)).chain(frames);
        let body = stream::unfold(Some(frames), async |frames| {
            let mut frames = frames?;
            Some(match frames.try_next().await {
                Ok(Some(frame)) => (Frame::data(frame), Some(frames)),
                end => (Frame::trailers(trailers(end.map(drop))), None),
            })
        });
        Ok(grpc_response(Body::new(StreamBody::new(body.map(Ok::<_, Infallible>)))))
    }

    fn respond(self: &Arc<Self>, answer: Answer, room: Ticket) -> Response<Body> {
        let Answer { head, frame, trailers } = answer;
        let Some(trailers) = trailers else { return head.map(|()| Body::empty()) };
        let frames = [Frame::data(self.count_until_sent(frame, room)), Frame::trailers(trailers)];
        head.map(|()| Body::new(StreamBody::new(stream::iter(frames).map(Ok::<_, Infallible>))))
    }

    fn count_until_sent(self: &Arc<Self>, frame: Bytes, room: Ticket) -> Bytes {
        attach(frame, (self.call.start_sending(), room, self.clone()))
    }
}

/// Keeps `guard` until the last of `bytes` is dropped, as hyper does once it has written them.
pub fn attach(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<G>(Bytes, G);
    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Guarded(bytes, guard))
}

fn grpc_response<B>(body: B) -> Response<B> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

fn trailers(outcome: Result<(), Status>) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    match outcome {
        Ok(()) => drop(trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0"))),
        Err(status) if status.add_header(&mut trailers).is_ok() => {}
        Err(_) => drop(trailers.insert(Status::GRPC_STATUS, (Code::Internal as i32).into())),
    }
    trailers
}
