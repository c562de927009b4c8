//! KeyService: what became of a client's idempotency keys.

use std::time::{Duration, SystemTime};

use onceward_api::v1::{
    self, GetKeyRequest, Key, RecordedStatus, SettleKeyRequest, key_service_server::KeyService,
};
use onceward_idempotency::{Error, IdempotencyLayer, KeyState, reasons::ANSWER_ERASED};
use prost::Message;
use prost_types::Any;
use tonic::{Request, Response, Status};

use crate::{
    auth::Caller,
    rpc::{
        errors::{NOT_FOUND, UNKNOWN_METHOD},
        field,
        methods::Method,
        time,
    },
};

const CLOCK_SKEW: Duration = Duration::from_mins(5);

pub struct Keys(pub IdempotencyLayer);

#[tonic::async_trait]
impl KeyService for Keys {
    async fn get_key(&self, request: Request<GetKeyRequest>) -> Result<Response<Key>, Status> {
        let (caller, key) = (Caller::of(request.extensions())?, &request.get_ref().key);
        let state = self.0.look_up(&caller.key_owner(), key).await?;
        let state = state.ok_or_else(|| NOT_FOUND.because("nothing is stored under this key"))?;
        describe(caller, key, state)
    }

    async fn settle_key(
        &self,
        request: Request<SettleKeyRequest>,
    ) -> Result<Response<Key>, Status> {
        let (caller, request) = (Caller::of(request.extensions())?, request.get_ref());
        let first_sent = field::required("first_sent_time", request.first_sent_time)?;
        let first_sent = SystemTime::from(time::parse("first_sent_time", first_sent)?);
        if first_sent > SystemTime::now() + CLOCK_SKEW {
            return Err(field::invalid("first_sent_time", "is in the future; check the clock"));
        }
        let state = self.0.settle(&caller.key_owner(), &request.key, first_sent).await?;
        describe(caller, &request.key, state)
    }
}

fn describe(caller: &Caller, key: &str, state: KeyState) -> Result<Response<Key>, Status> {
    let (state, path, outcome) = match state {
        KeyState::Void => (v1::KeyState::Void, None, None),
        KeyState::Running { method } => (v1::KeyState::Running, method, None),
        KeyState::Finished { method, outcome } => {
            (v1::KeyState::Finished, Some(method), Some(outcome))
        }
    };
    let mut key = Key { key: key.to_owned(), state: state.into(), ..Key::default() };
    if let Some(path) = path {
        let unknown = || UNKNOWN_METHOD.because("the key was used for a newer release's method");
        let method = Method::at(&path).ok_or_else(unknown)?;
        caller.authorize(method)?;
        key.method = path;
        match outcome {
            Some(Ok(response)) => {
                let type_url =
                    format!("type.googleapis.com/{}", method.descriptor.output().full_name());
                key.response = Some(Any { type_url, value: response.into() });
                key.status = Some(RecordedStatus::default());
            }
            Some(Err(erased)) if Error::from(erased.clone()).is(ANSWER_ERASED) => {
                key.status = Some(RecordedStatus::default());
            }
            Some(Err(refusal)) => {
                let details = RecordedStatus::decode(refusal.details()).unwrap_or_default().details;
                let (code, message) = (refusal.code().into(), refusal.message().into());
                key.status = Some(RecordedStatus { code, message, details });
            }
            None => {}
        }
    }
    Ok(Response::new(key))
}
