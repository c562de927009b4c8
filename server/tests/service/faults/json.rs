//! A call in JSON over HTTP/1.1. Its answer is encoded again, to be compared with those of gRPC.

use onceward::rpc::methods::Method;
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::Value;
use tonic::Code;

use super::call::{Call, Failure};

pub async fn call(
    client: &reqwest::Client,
    url: &str,
    authorization: &str,
    call: Call,
) -> Result<Vec<u8>, Failure> {
    let path = format!("/onceward.v1.{}", call.method);
    let method = &Method::at(&path).unwrap().descriptor;
    let message = DynamicMessage::decode(method.input(), &*call.request).unwrap();
    let mut request = client.post(format!("{url}{path}")).header("authorization", authorization);
    for (name, value) in call.headers {
        request = request.header(name, value);
    }
    let response = request.json(&message).send().await.map_err(|_| Failure::default())?;
    let is_ok = response.status().is_success();
    let body: Value = response.json().await.map_err(|_| Failure::default())?;
    if is_ok {
        return Ok(DynamicMessage::deserialize(method.output(), body).unwrap().encode_to_vec());
    }
    let text = |name: &str| body[name].as_str().unwrap_or_default().to_owned();
    // Connect writes `FailedPrecondition` as `failed_precondition`.
    let name = text("code").replace('_', "");
    let is_named = |&code: &i32| format!("{:?}", Code::from(code)).eq_ignore_ascii_case(&name);
    Err(Failure {
        code: (1..=16).find(is_named).unwrap_or_default(),
        reason: text("reason"),
        message: text("message"),
        is_recorded: body["recorded"] == true,
    })
}
