//! What every call goes through before it reaches its service.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use onceward_idempotency::{Idempotency, frame_message, read_message};
use tokio::{sync::watch, time::timeout};
use tonic::{Code, Status, body::Body};
use tower::ServiceExt;
use tracing::Instrument;

use super::admission::{Admission, Resource, Ticket};
use crate::{
    auth::{Caller, Verifier},
    database::Condition,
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
    pub database: watch::Receiver<Condition>,
    pub verifier: Arc<Verifier>,
    pub admission: Admission,
    pub services: Idempotency,
}

impl Pipeline {
    pub async fn handle(&self, request: Request<Body>) -> Response<Body> {
        let path = request.uri().path();
        if path.starts_with("/grpc.health.") || path.starts_with("/grpc.reflection.") {
            return self.route(request).await;
        }
        let method = Method::at(path);
        let call = self.calls.start(method, request.headers());
        match self.guard(method, request).instrument(call.span().clone()).await {
            Ok((response, ticket)) => call.finish(response, ticket),
            Err(status) => call.finish(status.into_http(), None::<()>),
        }
    }

    /// The order matters. The cheapest refusals come first. Nothing is read or held for a caller
    /// without a token and the scope, and so no replay reaches one either.
    async fn guard(
        &self,
        method: Option<&Method>,
        request: Request<Body>,
    ) -> Result<(Response<Body>, Option<Arc<Ticket>>), Status> {
        let method = method.ok_or_else(|| UNKNOWN_METHOD.because("there is no such method"))?;
        self.require_database(method)?;
        let (mut head, body) = request.into_parts();
        let caller = self.verifier.authenticate(&head.headers).await?;
        caller.authorize(method)?;

        let streams = method.descriptor.is_server_streaming();
        let mut ticket = self.admission.ticket(caller.id);
        ticket.hold(if streams { Resource::Streams } else { Resource::Calls }, 1)?;
        let allow = |bytes| ticket.hold(Resource::RequestBytes, bytes);
        let upload = read_message(&head.headers, body, MAX_REQUEST_BYTES, allow);
        let message = self.receive(&caller, upload).await?;

        // The ticket goes with the request, so work that outlives its caller still counts.
        let ticket = Arc::new(ticket);
        head.extensions.insert(ticket.clone());
        head.extensions.insert(caller);
        head.headers.remove("grpc-encoding");
        let body = Body::new(Full::new(frame_message(&message)));
        drop(message);
        let response = self.route(Request::from_parts(head, body)).await;
        explain_decoding_errors(&response)?;
        Ok((response, streams.then_some(ticket)))
    }

    /// A request that arrives slowly must not carry a token past its revocation.
    async fn receive(
        &self,
        caller: &Caller,
        upload: impl Future<Output = Result<Bytes, Status>>,
    ) -> Result<Bytes, Status> {
        let mut upload = pin!(upload);
        if let Ok(message) = timeout(PROMPT_UPLOAD, &mut upload).await {
            return message;
        }
        let late = |_| REQUEST_TIMEOUT.because("the request did not arrive");
        let message = timeout(UPLOAD_TIMEOUT, upload).await.map_err(late)??;
        self.verifier.recheck(caller).await.map(|()| message)
    }

    fn require_database(&self, method: &Method) -> Result<(), Status> {
        let message = match *self.database.borrow() {
            Condition::Down => "the database is down; retry with the same key",
            Condition::ReadOnly if method.writes => {
                "the database is read-only; retry with the same key"
            }
            _ => return Ok(()),
        };
        Err(DATABASE_UNAVAILABLE.because(message).retry_after(Duration::from_millis(250)).into())
    }

    async fn route(&self, request: Request<Body>) -> Response<Body> {
        let Ok(response) = self.services.clone().oneshot(request).await;
        response
    }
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
