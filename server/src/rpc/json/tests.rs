use onceward_api::v1::*;
use proptest::{prelude::*, test_runner::TestRunner};
use prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value};
use serde_json::json;
use tonic_types::StatusExt;

use super::{schema::Form, *};
use crate::rpc::descriptors::{self, DESCRIPTORS};

fn schema(name: &str) -> Schema {
    Schema::new(DESCRIPTORS.get_message_by_name(&format!("onceward.v1.{name}")).unwrap())
}

fn printed(schema: &Schema, message: &[u8]) -> String {
    let mut json = Vec::new();
    print(schema, message, &mut json).unwrap();
    String::from_utf8(json).unwrap()
}

fn text(random: &mut fastrand::Rng) -> String {
    let letters = ['a', 'Z', ',', '"', '\\', '\n', '\u{1}', 'é', '漢', '🙂', '}'];
    (0..random.usize(..6)).map(|_| letters[random.usize(..letters.len())]).collect()
}

fn any_json(random: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
    let size = random.usize(..4);
    match random.u8(..if depth < 3 { 6 } else { 4 }) {
        0 => json!(null),
        1 => json!(random.bool()),
        2 => json!(f64::from(random.i16(..)) + 0.25),
        3 => json!(text(random)),
        4 => (0..size).map(|_| any_json(random, depth + 1)).collect(),
        _ => (0..size).map(|_| (text(random), any_json(random, depth + 1))).collect(),
    }
}

fn any_message(random: &mut fastrand::Rng, descriptor: MessageDescriptor) -> DynamicMessage {
    let json = match descriptor.full_name().strip_prefix("google.protobuf.") {
        Some("Timestamp") => {
            let nanos = random.u32(..1000) * [0, 1, 1000, 1_000_000][random.usize(..4)];
            json!(chrono::DateTime::from_timestamp(random.i64(-(1 << 35)..1 << 37), nanos))
        }
        Some("FieldMask") => json!(["", "title", "authorId,extra"][random.usize(..3)]),
        Some("Struct") => json!({ text(random): any_json(random, 0), "k": any_json(random, 0) }),
        Some("Any") => json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "A"}),
        _ => {
            let mut message = DynamicMessage::new(descriptor.clone());
            for field in descriptor.fields() {
                if random.u8(..4) > 0 {
                    message.set_field(&field, any_field(random, &field));
                }
            }
            return message;
        }
    };
    DynamicMessage::deserialize(descriptor, json).unwrap()
}

fn any_field(random: &mut fastrand::Rng, field: &FieldDescriptor) -> Value {
    let size = random.usize(..3);
    if field.is_map() {
        let entry = |_| (MapKey::String(text(random)), Value::String(text(random)));
        return Value::Map((0..size).map(entry).collect());
    }
    let mut one = || match field.kind() {
        Kind::String => Value::String(text(random)),
        Kind::Bool => Value::Bool(random.bool()),
        Kind::Int32 => Value::I32(random.i32(..) >> random.u8(..32)),
        Kind::Int64 => Value::I64(random.i64(..) >> random.u8(..64)),
        Kind::Enum(_) => Value::EnumNumber(random.i32(-1..9)),
        Kind::Message(descriptor) => Value::Message(any_message(random, descriptor)),
        kind => Value::default_value(&kind),
    };
    if field.is_list() { Value::List((0..size).map(|_| one()).collect()) } else { one() }
}

fn requests_and_responses() -> Vec<MessageDescriptor> {
    descriptors::methods().flat_map(|method| [method.input(), method.output()]).collect()
}

#[test]
fn every_message_is_translated_both_ways_as_prost_reflect_does() {
    let random = &mut fastrand::Rng::with_seed(1);
    for descriptor in requests_and_responses() {
        let schema = Schema::new(descriptor.clone());
        for _ in 0..20 {
            let message = any_message(random, descriptor.clone());
            let expected = serde_json::to_value(&message).unwrap();

            let json = printed(&schema, &message.encode_to_vec());
            assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);

            let parsed = parse(&schema, expected.to_string().as_bytes()).unwrap();
            let parsed = DynamicMessage::decode(descriptor.clone(), parsed).unwrap();
            assert_eq!(serde_json::to_value(parsed).unwrap(), expected);
        }
    }
}

/// prost-reflect would read such a request before its values are counted.
#[test]
fn no_part_of_a_request_is_left_to_prost_reflect() {
    fn check(schema: &Schema) {
        assert!(!matches!(schema.form, Form::Other), "{}", schema.descriptor.full_name());
        let Form::Object(fields) = &schema.form else { return };
        for field in fields {
            if let schema::Kind::Message(schema) = &field.kind {
                check(schema);
            }
        }
    }
    requests_and_responses().into_iter().step_by(2).for_each(|input| check(&Schema::new(input)));
}

#[test]
fn fields_that_come_twice_are_merged() {
    let post = |title: &str, tag: &str| {
        Post { title: title.into(), tags: vec![tag.into()], ..Default::default() }.encode_to_vec()
    };
    let message = [post("Old", "a"), post("New", "b")].concat();
    assert_eq!(printed(&schema("Post"), &message), r#"{"title":"New","tags":["a","b"]}"#);
}

#[test]
fn other_spellings_mean_the_same() {
    for (name, json, same) in [
        ("AdjustStockRequest", r#"{"delta": -3, "sku": null}"#, r#"{"delta":"-3"}"#),
        (
            "ListPostsRequest",
            r#"{"view": 2, "page_size": "7"}"#,
            r#"{"view":"POST_VIEW_FULL","pageSize":7}"#,
        ),
        ("ListPostsRequest", r#"{"pageSize": 1e2}"#, r#"{"pageSize":100}"#),
        ("GetPostRequest", r#"{"id": null, "slug": ""}"#, r#"{"slug":""}"#),
        (
            "UpdatePostRequest",
            r#"{"update_mask": "author_id, title"}"#,
            r#"{"updateMask":"authorId,title"}"#,
        ),
        (
            "Post",
            r#"{"publish_time": "2030-01-01T01:00:00.5+01:00"}"#,
            r#"{"publishTime":"2030-01-01T00:00:00.500Z"}"#,
        ),
        (
            "Post",
            r#"{"extra": {"weight": 3.0, "far": 1e300}}"#,
            r#"{"extra":{"weight":3,"far":1e+300}}"#,
        ),
    ] {
        let schema = schema(name);
        assert_eq!(printed(&schema, &parse(&schema, json.as_bytes()).unwrap()), same);
    }
}

/// Otherwise a request would not have the fingerprint that it has over gRPC.
#[test]
fn a_number_keeps_its_last_digit() {
    let schema = schema("Post");
    for numerator in 1..=1000 {
        let json = format!(r#"{{"extra":{{"a":{}}}}}"#, f64::from(numerator) / 7.0);
        assert_eq!(printed(&schema, &parse(&schema, json.as_bytes()).unwrap()), json);
    }
}

#[test]
fn a_wrong_field_is_named() {
    for (name, json, field, fault) in [
        (
            "CreatePostRequest",
            r#"{"post": {"titel": "A"}}"#,
            "post.titel",
            "is not a field; there are: id, slug, title",
        ),
        ("CreatePostRequest", r#"{"post": {"title": 1}}"#, "post.title", "must be a string"),
        ("Post", r#"{"published": "yes"}"#, "published", "must be true or false"),
        ("Post", r#"{"tags": "a"}"#, "tags", "must be a list"),
        ("Post", r#"{"tags": ["a", null]}"#, "tags[1]", "must be a string"),
        ("Post", r#"{"extra": []}"#, "extra", "must be an object"),
        ("Post", r#"{"publishTime": "2030-01-01"}"#, "publish_time", "must be a time"),
        ("Post", r#"{"authorId": "a", "author_id": "b"}"#, "author_id", "is given twice"),
        ("Post", r#"{"viewCount": 9223372036854775808}"#, "view_count", "must be a whole"),
        ("Post", r#"{"viewCount": 9007199254740993.0}"#, "view_count", "must be a whole"),
        ("GetPostRequest", r#"{"id": "a", "slug": "b"}"#, "slug", "may not be given with id"),
        ("ListPostsRequest", r#"{"view": "FULL"}"#, "view", "must be one of POST_VIEW_"),
        ("Order", r#"{"lines": [{}, {"quantity": 1.5}]}"#, "lines[1].quantity", "must be a whole"),
        ("OrderLine", r#"{"quantity": 2147483648}"#, "quantity", "must be a whole"),
        ("Order", r#"{"metadata": {"gift": true}}"#, "metadata.gift", "must be a string"),
        ("Key", r#"{"response": 1}"#, "response", "is wrong"),
    ] {
        let failure = Failure::of(&parse(&schema(name), json.as_bytes()).unwrap_err());
        assert_eq!((&*failure.reason, failure.field.as_deref()), ("INVALID_FIELD", Some(field)));
        assert!(failure.message.starts_with(&format!("{field} {fault}")), "{}", failure.message);
    }
}

#[test]
fn what_is_not_one_object_or_has_too_many_values_is_refused_with_a_short_error() {
    let extra = |value: String| format!(r#"{{"post": {{"extra": {{"a": {value}}}}}}}"#);
    for (json, reason) in [
        ("[]".into(), "MALFORMED_REQUEST"),
        ("null".into(), "MALFORMED_REQUEST"),
        ("{} {}".into(), "MALFORMED_REQUEST"),
        (r#"{"post": "#.into(), "MALFORMED_REQUEST"),
        (extra("[".repeat(100_000)), "MALFORMED_REQUEST"),
        (extra(format!("[{}0]", "0,".repeat(100_000))), "REQUEST_TOO_LARGE"),
        (format!(r#"{{"updateMask": "{}"}}"#, "a,".repeat(100_000)), "REQUEST_TOO_LARGE"),
        (format!(r#"{{"{}": 1}}"#, "é".repeat(100_000)), "INVALID_FIELD"),
    ] {
        let status = parse(&schema("UpdatePostRequest"), json.as_bytes()).unwrap_err();
        assert_eq!(status.get_details_error_info().unwrap().reason, reason, "{json:.50}");
        assert!(status.message().len() < 300);
    }
}

#[test]
fn damaged_json_is_refused_or_becomes_a_sound_message() {
    let (schema, sound) = (
        schema("UpdatePostRequest"),
        r#"{"post":{"tags":["a"],"viewCount":"1","extra":{"a":[1,{"b":null}]},"publishTime":"2030-01-01T00:00:00Z"},"updateMask":"a"}"#,
    );
    let edits =
        prop::collection::vec((0..sound.len(), prop::sample::select(&b"{}[]\",:09e-"[..])), 1..3);
    let check = |edits: Vec<(usize, u8)>| {
        let mut json = sound.as_bytes().to_vec();
        edits.into_iter().for_each(|(index, byte)| json[index] = byte);
        match parse(&schema, &json) {
            Ok(message) => prop_assert!(UpdatePostRequest::decode(message).is_ok()),
            Err(status) => prop_assert_eq!(status.code(), tonic::Code::InvalidArgument),
        }
        Ok(())
    };
    TestRunner::deterministic().run(&edits, check).unwrap();
}
