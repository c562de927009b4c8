//! What every call goes through before it reaches its service.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use http::{Request, Response, header::CONTENT_TYPE, request::Parts};
use onceward_idempotency::{Idempotency, grpc::Frame};
use tokio::time::timeout;
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};
use tower::{BoxError, Service, ServiceExt};
use tracing::Instrument;

use super::{
    admission::{Admission, Holder, Resource, Ticket},
    anonymous,
    answers::{Answer, InFlight},
    connections::Connection,
    deadline,
    protocol::{Protocol, error_response},
    request_size,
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
    pub plain: axum::Router,
}

impl Pipeline {
    pub async fn handle(
        &self,
        request: Request<Body>,
        connection: &Arc<Connection>,
    ) -> Response<Body> {
        let (path, is_grpc) = (request.uri().path(), Protocol::is_grpc(&request));
        let method = Method::at(path);
        let protocol = match method {
            None if is_grpc && is_open(path) => {
                return Box::pin(self.serve_open(request)).await.unwrap_or_else(Status::into_http);
            }
            _ if is_grpc => Protocol::Grpc,
            None => return Box::pin(self.serve_plain(request)).await,
            Some(method) => match Protocol::connect(&request, method) {
                Ok(protocol) => protocol,
                Err(unsupported) => return unsupported.into_response(),
            },
        };
        let call = self.calls.start(method, request.headers());
        let timeout = protocol.timeout(request.headers());
        let span = call.span().clone();
        let serving = pin!(self.serve(protocol, method, request, connection).instrument(span));
        let response = deadline::enforce(timeout, serving).await.unwrap_or_else(Status::into_http);
        let response = call.finish(response);
        if is_grpc { response } else { Box::pin(protocol.respond(response)).await }
    }

    /// Health and reflection need no token.
    async fn serve_open(&self, request: Request<Body>) -> Result<Response<Body>, Status> {
        let is_check = request.uri().path() == "/grpc.health.v1.Health/Check";
        let holder = if is_check { Holder::HealthChecks } else { Holder::OpenStreams };
        self.serve_anonymous(holder, request, self.services.clone()).await
    }

    /// Plain HTTP routes, such as the one for Stripe's events, need no token either.
    async fn serve_plain(&self, request: Request<Body>) -> Response<Body> {
        let served = self.serve_anonymous(Holder::PlainRoutes, request, self.plain.clone()).await;
        served.unwrap_or_else(error_response)
    }

    async fn serve_anonymous<
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    >(
        &self,
        holder: Holder,
        request: Request<Body>,
        service: impl Service<Request<Body>, Response = Response<B>, Error = Infallible>,
    ) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let mut ticket = self.admission.ticket(holder);
        let body = anonymous::admit(&mut ticket, &head, body)?;
        let routing = service.oneshot(Request::from_parts(head, body));
        let Ok(response) = timeout(UPLOAD_TIMEOUT, routing).await.map_err(|_| late_request())?;
        Ok(response.map(|body| anonymous::counted(Body::new(body), ticket)))
    }

    /// The order matters. The cheapest refusals come first. No message is decoded for a caller
    /// without a token and the scope, and so no replay reaches one either.
    async fn serve(
        &self,
        protocol: Protocol,
        method: Option<&'static Method>,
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
        let frame = self.receive(protocol, method, &caller, &head, body, &mut ticket).await?;
        let in_flight = Arc::new(InFlight { ticket, call });
        let encode = move |frame| protocol.encode(method, frame);

        if streams {
            let frames = self.blog.stream_posts(caller, &frame.message())?;
            let frames = frames.map(move |frame| frame.and_then(encode)).boxed();
            return Box::pin(in_flight.answer_stream(frames, protocol.max_stream_message())).await;
        }
        if !method.writes {
            let read = || self.read(method, &caller, &head, &frame).map(|it| it?.encode(encode));
            return in_flight.answer_read(read).await;
        }
        // This goes with the request, so work that outlives its caller still counts.
        head.extensions.insert(in_flight.clone());
        let answer = self.route(caller, head, frame).await?;
        if answer.has_reason(DATABASE_UNAVAILABLE) {
            self.database.note_failed_write();
        }
        in_flight.answer_write(answer.encode(encode)?)
    }

    async fn authenticate(&self, head: &Parts, body: Body) -> Result<(Arc<Caller>, Body), Status> {
        let mut ticket = self.admission.ticket(Holder::Unverified);
        let body = anonymous::admit(&mut ticket, head, body)?;
        Ok((self.verifier.authenticate(&head.headers).await?, body))
    }

    /// Reads the request's message, and counts its memory on `ticket`.
    async fn receive(
        &self,
        protocol: Protocol,
        method: &Method,
        caller: &Caller,
        head: &Parts,
        body: Body,
        ticket: &mut Ticket,
    ) -> Result<Frame, Status> {
        let header_bytes = request_size::of_head(head);
        let mut hold = |bytes| ticket.hold(Resource::RequestBytes, header_bytes + bytes);
        let frame = {
            let mut upload = pin!(protocol.read(method, head, body, &mut hold));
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
        head.headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
        let body = frame.into_body();
        let Ok(response) = self.services.clone().oneshot(Request::from_parts(head, body)).await;
        explain_decoding_errors(&response)?;
        Answer::collect(response).await
    }
}

fn is_open(path: &str) -> bool {
    path.starts_with("/grpc.health.") || path.starts_with("/grpc.reflection.")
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
