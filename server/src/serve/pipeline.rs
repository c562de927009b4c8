//! What every call goes through before it reaches its service.

use std::{pin::pin, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE, request::Parts};
use onceward_idempotency::{Idempotency, grpc::Frame};
use tokio::time::timeout;
use tonic::{Code, Status, body::Body};
use tower::ServiceExt;
use tracing::Instrument;

use super::{
    admission::{Admission, Holder, Resource, Ticket},
    anonymous,
    answers::{Answer, InFlight},
    connections::Connection,
    deadline, request_size,
};
use crate::{
    auth::{Caller, Verifier},
    blog,
    database::{Condition, Monitor},
    rpc::{
        errors::{DATABASE_UNAVAILABLE, MALFORMED, REQUEST_TIMEOUT, UNKNOWN_METHOD},
        methods::Method,
    },
    telemetry::Calls,
};

const MAX_REQUEST_BYTES: usize = 4 << 20;
/// After a longer upload, the token is checked again.
const PROMPT_UPLOAD: Duration = Duration::from_millis(500);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Pipeline {
    pub calls: Calls,
    pub database: Arc<Monitor>,
    pub verifier: Arc<Verifier>,
    pub admission: Admission,
    pub blog: blog::Reads,
    pub services: Idempotency,
}

impl Pipeline {
    pub async fn handle(
        &self,
        request: Request<Body>,
        connection: &Arc<Connection>,
    ) -> Response<Body> {
        let content_type = request.headers().get(CONTENT_TYPE);
        if !content_type.is_some_and(|name| name.as_bytes().starts_with(b"application/grpc")) {
            let mut response = Response::new(Body::empty());
            *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
            return response;
        }
        let path = request.uri().path();
        if path.starts_with("/grpc.health.") || path.starts_with("/grpc.reflection.") {
            return Box::pin(self.serve_open(request)).await.unwrap_or_else(Status::into_http);
        }
        let method = Method::at(path);
        let call = self.calls.start(method, request.headers());
        let timeout = deadline::timeout(request.headers());
        let serving = pin!(self.serve(method, request, connection).instrument(call.span().clone()));
        call.finish(deadline::enforce(timeout, serving).await.unwrap_or_else(Status::into_http))
    }

    /// Health and reflection need no token.
    async fn serve_open(&self, request: Request<Body>) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let is_check = head.uri.path() == "/grpc.health.v1.Health/Check";
        let holder = if is_check { Holder::HealthChecks } else { Holder::OpenStreams };
        let mut ticket = self.admission.ticket(holder);
        let body = anonymous::admit(&mut ticket, &head.headers, body)?;
        let routing = self.services.clone().oneshot(Request::from_parts(head, body));
        let Ok(response) = timeout(UPLOAD_TIMEOUT, routing).await.map_err(|_| late_request())?;
        Ok(response.map(|body| anonymous::counted(body, ticket)))
    }

    /// The order matters. The cheapest refusals come first. No message is decoded for a caller
    /// without a token and the scope, and so no replay reaches one either.
    async fn serve(
        &self,
        method: Option<&Method>,
        request: Request<Body>,
        connection: &Arc<Connection>,
    ) -> Result<Response<Body>, Status> {
        let method = method.ok_or_else(|| UNKNOWN_METHOD.because("there is no such method"))?;
        self.require_database(method)?;
        let call = connection.start_call();
        let (mut head, body) = request.into_parts();
        let (caller, body) = match self.verifier.recognize(&head.headers) {
            Some(caller) => (caller, body),
            None => Box::pin(self.authenticate(&head, body)).await?,
        };
        caller.authorize(method)?;

        let streams = method.descriptor.is_server_streaming();
        let mut ticket = self.admission.ticket(Holder::Client(caller.id));
        ticket.hold(if streams { Resource::Streams } else { Resource::Calls }, 1)?;
        let frame = self.receive(method, &caller, &head, body, &mut ticket).await?;
        let in_flight = Arc::new(InFlight { ticket, call });

        if streams {
            let frames = self.blog.stream_posts(caller, &frame.message())?;
            return Box::pin(in_flight.answer_stream(frames)).await;
        }
        if !method.writes {
            return in_flight.answer_read(|| self.read(method, &caller, &head, &frame)).await;
        }
        // This goes with the request, so work that outlives its caller still counts.
        head.extensions.insert(in_flight.clone());
        let answer = self.route(caller, head, frame).await?;
        if answer.has_reason(DATABASE_UNAVAILABLE) {
            self.database.note_failed_write();
        }
        in_flight.answer_write(answer)
    }

    async fn authenticate(&self, head: &Parts, body: Body) -> Result<(Arc<Caller>, Body), Status> {
        let mut ticket = self.admission.ticket(Holder::Unverified);
        let body = anonymous::admit(&mut ticket, &head.headers, body)?;
        Ok((self.verifier.authenticate(&head.headers).await?, body))
    }

    /// Reads the request's message, and counts its memory on `ticket`.
    async fn receive(
        &self,
        method: &Method,
        caller: &Caller,
        head: &Parts,
        body: Body,
        ticket: &mut Ticket,
    ) -> Result<Frame, Status> {
        let header_bytes = request_size::of_headers(&head.headers);
        let mut hold = |bytes| ticket.hold(Resource::RequestBytes, header_bytes + bytes);
        let frame = {
            let mut upload = pin!(Frame::read(&head.headers, body, MAX_REQUEST_BYTES, &mut hold));
            match timeout(PROMPT_UPLOAD, &mut upload).await {
                Ok(frame) => frame?,
                Err(_) => {
                    let frame =
                        timeout(UPLOAD_TIMEOUT, upload).await.map_err(|_| late_request())??;
                    // A request that arrives slowly must not carry a token past its revocation.
                    self.verifier.recheck(caller).await.map(|()| frame)?
                }
            }
        };
        hold(request_size::of_message(&frame.message(), || method.descriptor.input()))?;
        Ok(frame)
    }

    async fn read(
        &self,
        method: &Method,
        caller: &Arc<Caller>,
        head: &Parts,
        frame: &Frame,
    ) -> Result<Answer, Status> {
        match &*method.name {
            "onceward.v1.BlogService/GetPost" => {
                self.blog.get_post(caller, &frame.message()).await.map(Answer::ok)
            }
            "onceward.v1.BlogService/ListPosts" => {
                self.blog.list_posts(caller, &frame.message()).await.map(Answer::ok)
            }
            _ => self.route(caller.clone(), head.clone(), frame.clone()).await,
        }
    }

    fn require_database(&self, method: &Method) -> Result<(), Status> {
        let trouble = match self.database.condition() {
            Condition::Down => "is down",
            _ if !method.writes => return Ok(()),
            Condition::Writable => return Ok(()),
            Condition::ReadOnly => "is read-only",
            Condition::DiskFull => "is out of disk space",
            Condition::Unreplicated => "waits for a synchronous standby",
        };
        let error = DATABASE_UNAVAILABLE
            .because(format!("the database {trouble}; retry with the same key"));
        Err(error.retry_after(Duration::from_millis(250)).into())
    }

    /// Sends a request through the idempotency layer to its tonic service.
    async fn route(
        &self,
        caller: Arc<Caller>,
        mut head: Parts,
        frame: Frame,
    ) -> Result<Answer, Status> {
        head.extensions.insert(caller);
        head.headers.remove("grpc-encoding");
        let body = frame.into_body();
        let Ok(response) = self.services.clone().oneshot(Request::from_parts(head, body)).await;
        explain_decoding_errors(&response)?;
        Answer::collect(response).await
    }
}

fn late_request() -> Status {
    REQUEST_TIMEOUT.because("the request did not arrive").into()
}

/// Our own errors all have details. One without is tonic's, about a message that does not decode,
/// which it calls `INTERNAL` although no retry can help.
fn explain_decoding_errors(response: &Response<Body>) -> Result<(), Status> {
    match response.extensions().get::<Status>() {
        Some(status) if status.code() == Code::Internal && status.details().is_empty() => {
            Err(MALFORMED.because(status.message()).into())
        }
        _ => Ok(()),
    }
}
