//! Applies the faults to the requests on their way to the sandbox and back.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::{StatusCode, header};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Call, Fault, Shared};

/// What a request is about.
struct Subject {
    call: Call,
    order_id: String,
    intent_id: Option<String>,
    refund_id: Option<String>,
    key: Option<String>,
}

pub async fn intercept(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return broken() };
    let subject = Subject::of(&shared, &parts, &body);
    let request = Request::from_parts(parts, body.into());
    let Some(subject) = subject else { return next.run(request).await };
    let calls = shared.calls.clone();
    calls.spawn(async move { subject.serve(&shared, request, next).await }).await.unwrap()
}

impl Subject {
    fn of(shared: &Shared, parts: &http::request::Parts, body: &[u8]) -> Option<Self> {
        let (call, intent_id) = Call::of(&parts.method, parts.uri.path())?;
        let form = parts.uri.query().map_or(body, str::as_bytes);
        let mut params: HashMap<_, _> = form_urlencoded::parse(form).into_owned().collect();
        let intent_id = intent_id.map(str::to_owned).or(params.remove("payment_intent"));
        let order_id = match &intent_id {
            Some(id) => shared.state().order_of_intent.get(id)?.clone(),
            None => params.remove("metadata[order_id]")?,
        };
        let key = parts.headers.get("idempotency-key").map(|key| key.to_str().unwrap().to_owned());
        let refund_id = params.remove("metadata[refund_id]");
        Some(Self { call, order_id, intent_id, refund_id, key })
    }

    fn next_fault(&self, shared: &Shared) -> Option<Fault> {
        let queued = shared.order(&self.order_id, |order| {
            order.calls.push(self.call);
            order.script.get_mut(&self.call)?.pop_front()
        });
        queued.or_else(|| shared.state().plan.as_mut()?(&self.order_id, self.call))
    }

    async fn serve(&self, shared: &Shared, request: Request, next: Next) -> Response {
        let fault = self.next_fault(shared);
        match &fault {
            Some(Fault::Delay(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::HoldBefore(gate)) => gate.pass().await,
            Some(Fault::LoseRequest) => return broken(),
            Some(Fault::TurnAway(status)) => return error(*status, "injected"),
            Some(Fault::RejectParameter(param)) => {
                let error = json!({ "type": "invalid_request_error", "param": param, "message": "private" });
                let body = Json(json!({ "error": error }));
                return (StatusCode::BAD_REQUEST, [("request-id", "req_1")], body).into_response();
            }
            _ => {}
        }
        if self.key.as_ref().is_some_and(|key| shared.state().stuck_keys.contains(key)) {
            let replayed = error(StatusCode::INTERNAL_SERVER_ERROR, "injected");
            return ([("idempotent-replayed", "true")], replayed).into_response();
        }
        if self.call == Call::Cancel && self.is_processing(shared) {
            return error(StatusCode::BAD_REQUEST, "payment_intent_unexpected_state");
        }
        if let Some(Fault::ServerErrorBefore) = fault {
            return self.server_error(shared);
        }

        let response = self.take_effect(shared, fault.as_ref(), request, next).await;
        let is_refused_refund = self.call == Call::CreateRefund && !response.status().is_success();
        match &fault {
            Some(Fault::HoldAfter(gate)) => gate.pass().await,
            Some(Fault::LoseResponse) => return broken(),
            Some(Fault::ServerErrorAfter) if !is_refused_refund => {
                return self.server_error(shared);
            }
            _ => {}
        }
        response
    }

    async fn take_effect(
        &self,
        shared: &Shared,
        fault: Option<&Fault>,
        request: Request,
        next: Next,
    ) -> Response {
        if let Some(Fault::Stall | Fault::StallThenFailRefund) = fault {
            let stalled = self.refund_id.clone().or(self.intent_id.clone());
            shared.order(&self.order_id, |order| order.stalled.extend(stalled));
        }
        // Marked beforehand, so that no listing shows it as succeeded in between. One that was sent
        // before may have been seen to succeed, so only a first sending can fail.
        let fails = matches!(fault, Some(Fault::FailRefund | Fault::StallThenFailRefund));
        let fails = self.refund_id.clone().is_some_and(|id| {
            shared.order(&self.order_id, |order| {
                order.sent.insert(id.clone()) && fails && order.failed.insert(id)
            })
        });

        let (mut parts, body) = next.run(request).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let mut body: Value = serde_json::from_slice(&body).unwrap();
        match self.call {
            Call::CreateIntent => self.remember_intent(shared, &body),
            Call::Confirm | Call::GetIntent if self.is_processing(shared) => {
                parts.status = StatusCode::OK;
                body = json!({ "id": self.intent_id, "status": "processing" });
            }
            Call::CreateRefund if parts.status.is_success() => {
                if fails {
                    give_back(shared, &body).await;
                }
                self.show_refund(shared, &mut body);
            }
            Call::ListRefunds => {
                for refund in body["data"].as_array_mut().into_iter().flatten() {
                    self.show_refund(shared, refund);
                }
            }
            _ => {}
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        (parts, Json(body)).into_response()
    }

    fn remember_intent(&self, shared: &Shared, intent: &Value) {
        let Some(id) = intent["id"].as_str() else { return };
        shared.state().order_of_intent.insert(id.to_owned(), self.order_id.clone());
        shared.order(&self.order_id, |order| order.intents.push(id.to_owned()));
    }

    fn is_processing(&self, shared: &Shared) -> bool {
        let Some(id) = &self.intent_id else { return false };
        shared.order(&self.order_id, |order| order.stalled.contains(id))
    }

    fn show_refund(&self, shared: &Shared, refund: &mut Value) {
        let id = refund["metadata"]["refund_id"].as_str().unwrap_or_default().to_owned();
        shared.order(&self.order_id, |order| {
            if order.stalled.contains(&id) {
                refund["status"] = json!("pending");
            } else if order.failed.contains(&id) {
                refund["status"] = json!("failed");
                refund["failure_reason"] = json!("expired_or_canceled_card");
            }
        });
    }

    fn server_error(&self, shared: &Shared) -> Response {
        shared.state().stuck_keys.extend(self.key.clone());
        error(StatusCode::INTERNAL_SERVER_ERROR, "injected")
    }
}

/// Makes a failed refund's amount refundable again.
async fn give_back(shared: &Shared, refund: &Value) {
    sqlx::query("UPDATE intents SET refunded = refunded - $2 WHERE id = $1")
        .bind(refund["payment_intent"].as_str())
        .bind(refund["amount"].as_i64())
        .execute(&shared.pool)
        .await
        .unwrap();
}

fn error(status: StatusCode, code: &str) -> Response {
    let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
    (status, Json(json!({ "error": { "type": kind, "code": code } }))).into_response()
}

/// A body that fails, which makes the HTTP server drop the connection.
fn broken() -> Response {
    let failure = Err::<Vec<u8>, _>(io::Error::from(io::ErrorKind::ConnectionReset));
    Body::from_stream(stream::iter([failure])).into_response()
}
