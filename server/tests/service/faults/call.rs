//! One gRPC call, and what its answer means by the rules that the API documents.

use std::time::SystemTime;

use onceward_api::v1::*;
use prost::Message;
use tonic::{Code, Request, Response, Status};

use super::history::{Answer, Operation, Write};
use crate::harness::{Api, Refusal, basket, keyed, published, usd};

/// The reasons that a fault excuses. An error of the network has none.
const PASSING: [&str; 5] =
    ["", "DATABASE_UNAVAILABLE", "OVERLOADED", "PAYMENT_UNSETTLED", "REQUEST_IN_PROGRESS"];

pub enum Heard {
    Final(Answer),
    /// The outcome is still open.
    Nothing,
    /// The payment waits for a customer, who never comes.
    Challenge,
}

/// Sends an operation's write. A repeat that is `announced` takes another path through the server.
pub async fn send(api: &Api, operation: &Operation, announced: bool) -> Heard {
    let mark = || format!("{:?}", operation.key);
    let call = Call { key: operation.key.number.to_string(), announced };
    match operation.write.clone() {
        Write::CreatePost { slug } => {
            let post = Some(Post { title: mark(), ..published(&slug) });
            heard(api.blog().create_post(call.of(CreatePostRequest { post })).await)
        }
        Write::RecordView { post: post_id } => {
            heard(api.blog().record_view(call.of(RecordViewRequest { post_id })).await)
        }
        Write::UpsertProduct { sku, price } => {
            let product =
                Some(Product { name: sku.clone(), sku, price: usd(price), ..Default::default() });
            heard(
                api.shop()
                    .upsert_product(call.of(UpsertProductRequest { product, update_mask: None }))
                    .await,
            )
        }
        Write::AdjustStock { sku, delta } => heard(
            api.shop()
                .adjust_stock(call.of(AdjustStockRequest { sku, delta, expected_available: None }))
                .await,
        ),
        Write::CreateOrder { lines } => {
            let lines: Vec<_> = lines.iter().map(|(sku, quantity)| (&**sku, *quantity)).collect();
            let request = CreateOrderRequest { customer_id: mark(), ..basket(&lines) };
            heard(api.shop().create_order(call.of(request)).await)
        }
        Write::PayOrder { order: order_id, card } => {
            let request =
                PayOrderRequest { order_id, payment_method: card.into(), ..Default::default() };
            heard(api.shop().pay_order(call.of(request)).await)
        }
        Write::CancelOrder { order: order_id } => {
            heard(api.shop().cancel_order(call.of(CancelOrderRequest { order_id })).await)
        }
        Write::FulfillOrder { order: order_id } => heard(
            api.shop()
                .fulfill_order(call.of(FulfillOrderRequest { order_id, tracking: None }))
                .await,
        ),
        Write::RefundOrder { order: order_id, amount } => {
            let request = RefundOrderRequest {
                order_id,
                amount: usd(amount),
                expected_refundable: None,
                ..Default::default()
            };
            heard(api.shop().refund_order(call.of(request)).await)
        }
    }
}

/// Asks SettleKey about an operation that was not sent before `since`.
pub async fn settle(api: &Api, operation: &Operation, since: SystemTime) -> Heard {
    let key = operation.key.number.to_string();
    let request = SettleKeyRequest { key, first_sent_time: Some(since.into()) };
    let key = match api.keys().settle_key(request).await {
        Ok(key) => key.into_inner(),
        Err(status) => return failed(&status),
    };
    Heard::Final(match (key.state(), key.response, key.status) {
        (KeyState::Running, ..) => return Heard::Nothing,
        (KeyState::Void, ..) => Answer::Void,
        (KeyState::Finished, Some(response), _) => Answer::Done(response.value),
        (KeyState::Finished, None, Some(status)) => {
            let details = status.encode_to_vec().into();
            refused(&Status::with_details(Code::from(status.code), status.message, details))
        }
        other => Answer::Wrong(format!("SettleKey answered {other:?}")),
    })
}

struct Call {
    key: String,
    announced: bool,
}

impl Call {
    fn of<M>(&self, message: M) -> Request<M> {
        let mut request = keyed(&self.key, message);
        if self.announced {
            request.metadata_mut().insert("grpc-previous-rpc-attempts", 1.into());
        }
        request
    }
}

fn heard(result: Result<Response<impl Message>, Status>) -> Heard {
    match result {
        Ok(response) => Heard::Final(Answer::Done(response.get_ref().encode_to_vec())),
        Err(status) => failed(&status),
    }
}

fn failed(status: &Status) -> Heard {
    let is_recorded = status.metadata().get("grpc-retry-pushback-ms").is_some_and(|ms| ms == "-1");
    match &*status.reason() {
        "IDEMPOTENCY_KEY_VOID" => Heard::Final(Answer::Void),
        _ if is_recorded => Heard::Final(refused(status)),
        "PAYMENT_ACTION_REQUIRED" => Heard::Challenge,
        reason if PASSING.contains(&reason) => Heard::Nothing,
        reason => Heard::Final(Answer::Wrong(format!("{reason}: {}", status.message()))),
    }
}

fn refused(status: &Status) -> Answer {
    let (code, message) = (status.code().into(), status.message().to_owned());
    Answer::Refused { code, reason: status.reason(), message }
}
