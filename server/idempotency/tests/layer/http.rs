//! The HTTP front end, around an axum router.

use std::time::Duration;

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Path, State},
    response::IntoResponse,
    routing::{get, post},
};
use futures_util::future::join_all;
use http::{HeaderMap, Request, StatusCode};
use onceward_idempotency::{
    Code, Engine, Error,
    http::{Claim, IdempotencyLayer},
};
use serde_json::Value;
use tower::ServiceExt;

use crate::rig::{Database, Gate};

async fn add(claim: &mut Claim, text: &str) -> Result<String, Error> {
    let insert = sqlx::query_scalar("INSERT INTO notes (text) VALUES ($1) RETURNING id::text");
    Ok(insert.bind(text).fetch_one(claim.transaction().await?).await?)
}

/// Writes, and answers with the status that the path names.
async fn write(
    mut claim: Claim,
    Path(status): Path<u16>,
    gate: State<Gate>,
    text: String,
) -> Result<impl IntoResponse, Error> {
    let id = add(&mut claim, &text).await?;
    gate.pass().await;
    Ok((StatusCode::from_u16(status).unwrap(), [("location", format!("/notes/{id}"))], id))
}

/// Fails after its checkpoint the first time.
async fn book(mut claim: Claim, Path(seat): Path<String>, text: String) -> Result<String, Error> {
    if claim.progress::<()>()?.is_none() {
        claim.checkpoint(&()).await?;
        return Err(claim.suspend(Duration::ZERO, Error::new(Code::PermissionDenied, "not yet")));
    }
    let text = format!("{} {seat} {text}", claim.caller());
    add(&mut claim, &text).await
}

fn routes(gate: &Gate) -> Router {
    Router::new()
        .route("/notes/{status}", post(write).put(write))
        .route("/seats/{seat}", post(book))
        .route("/json/{seat}", post(async |claim, seat, Json(text)| book(claim, seat, text).await))
        .route("/careless", post(async || "done"))
        .route("/", get(async || "read"))
        .with_state(gate.clone())
}

fn layer(engine: &Engine) -> IdempotencyLayer {
    IdempotencyLayer::new(engine, "notes", |head| match head.headers.contains_key("stranger") {
        true => Err(StatusCode::UNAUTHORIZED),
        false => Ok("ann".to_owned()),
    })
}

fn open_routes() -> Router {
    let gate = Gate::default();
    gate.open();
    routes(&gate)
}

#[derive(Clone, Debug, PartialEq)]
struct Answer {
    status: u16,
    is_replay: bool,
    headers: HeaderMap,
    body: String,
}

impl Answer {
    #[track_caller]
    fn assert_problem(&self, status: u16, reason: &str) {
        let problem: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(
            (self.status, &problem["status"], &problem["reason"]),
            (status, &status.into(), &reason.into())
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
    }

    fn as_replay(&self) -> Self {
        Self { is_replay: true, ..self.clone() }
    }
}

/// `line` is a method and a target, and perhaps the name of one more header.
async fn send(app: &Router, line: &str, key: Option<&str>, body: &str) -> Answer {
    let words = Vec::from_iter(line.split(' '));
    let mut request = Request::builder().method(words[0]).uri(words[1]);
    for (name, value) in key
        .map(|key| ("idempotency-key", key))
        .into_iter()
        .chain(words.get(2).map(|&name| (name, "")))
    {
        request = request.header(name, value);
    }
    let (mut head, body) = app
        .clone()
        .oneshot(request.body(Body::from(body.to_owned())).unwrap())
        .await
        .unwrap()
        .into_parts();
    let body = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
    let is_replay = head.headers.remove("idempotent-replayed").is_some();
    Answer { status: head.status.as_u16(), is_replay, headers: head.headers, body }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_on_two_replicas_take_effect_once_and_get_one_answer() {
    let db = Database::new().await;
    let apps = [
        layer(&db.engine().await).protect(open_routes()),
        open_routes().layer(layer(&db.engine().await)),
    ];
    let keys = ["k", "\"k\""];
    let answers = join_all(
        (0..200).map(|n| send(&apps[n % 2], "POST /notes/201", Some(keys[n / 100]), "hello")),
    )
    .await;
    assert!(answers.iter().all(|answer| answer.as_replay() == answers[0].as_replay()));
    assert_eq!(answers.iter().filter(|answer| !answer.is_replay).count(), 1);
    assert_eq!(
        (answers[0].status, &answers[0].headers["location"]),
        (201, &"/notes/1".parse().unwrap())
    );
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn a_request_that_cannot_be_protected_gets_the_drafts_answer() {
    let db = Database::new().await;
    let routes = layer(&db.engine().await).max_body_bytes(100).protect(open_routes());
    let app = Router::new().nest("/v2", routes.clone()).merge(routes);
    send(&app, "POST /notes/200", Some("k"), "hello").await;

    send(&app, "POST /notes/200", None, "hello")
        .await
        .assert_problem(400, "IDEMPOTENCY_KEY_MISSING");
    send(&app, "POST /notes/200", Some(""), "hello")
        .await
        .assert_problem(400, "IDEMPOTENCY_KEY_INVALID");
    send(&app, "POST /notes/200", Some("big"), &"x".repeat(101))
        .await
        .assert_problem(413, "REQUEST_TOO_LARGE");
    send(&app, "POST /notes/200", Some("k"), "other")
        .await
        .assert_problem(422, "IDEMPOTENCY_KEY_REUSED");
    for line in ["PUT /notes/200", "POST /notes/201", "POST /notes/200?a=1", "POST /v2/notes/200"] {
        send(&app, line, Some("k"), "hello").await.assert_problem(422, "IDEMPOTENCY_KEY_REUSED");
    }
    assert_eq!(send(&app, "POST /notes/200 stranger", Some("k"), "hello").await.status, 401);
    assert_eq!(send(&app, "GET /", None, "").await.body, "read");
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn a_copy_of_a_running_request_gets_409_and_the_request_outlasts_its_caller() {
    let (db, gate) = (Database::new().await, Gate::default());
    let engine = Engine::builder(db.connect(4)).wait(Duration::ZERO).build().await.unwrap();
    let app = layer(&engine).protect(routes(&gate));
    tokio::select! {
        _ = send(&app, "POST /notes/200", Some("k"), "hello") => panic!("the gate is shut"),
        () = gate.reached_by(1) => {}
    }
    let copy = send(&app, "POST /notes/200", Some("k"), "hello").await;
    copy.assert_problem(409, "REQUEST_IN_PROGRESS");
    assert_eq!(copy.headers["retry-after"], "1");

    gate.open();
    engine.shutdown().await;
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn only_refusals_are_recorded_and_no_error_keeps_its_writes() {
    let db = Database::new().await;
    let app = layer(&db.engine().await).protect(open_routes());
    for (statuses, is_recorded) in
        [([400, 402, 404, 409, 422], true), ([307, 401, 403, 429, 503], false)]
    {
        for status in statuses {
            let (line, key) = (format!("POST /notes/{status}"), status.to_string());
            let (first, again) =
                (send(&app, &line, Some(&key), "").await, send(&app, &line, Some(&key), "").await);
            assert_eq!(
                (first.status, first.headers.contains_key("idempotency-outcome")),
                (status, is_recorded)
            );
            assert_eq!(again == first.as_replay(), is_recorded);
        }
    }
    assert!(db.notes().await.is_empty());
}

#[tokio::test]
async fn recovery_routes_a_stored_request_and_is_needed_for_a_checkpoint() {
    let db = Database::new().await;
    let engine = db.engine().await;
    let unrecovered = open_routes().layer(layer(&engine));
    send(&unrecovered, "POST /seats/7", Some("k"), "aisle").await.assert_problem(500, "INTERNAL");

    let nested = Router::new().nest(
        "/{tenant}",
        layer(&db.engine().await).protect(Router::new().route("/seats", post(book))),
    );
    send(&nested, "POST /acme/seats", Some("k"), "aisle").await.assert_problem(500, "INTERNAL");

    engine.shutdown().await;
    let first =
        send(&layer(&engine).protect(open_routes()), "POST /seats/7", Some("k"), "aisle").await;
    first.assert_problem(503, "REQUEST_UNFINISHED");
    assert_eq!(first.headers["idempotency-outcome"], "unfinished");

    let app = layer(&db.engine().await).protect(open_routes());
    db.until("SELECT count(*) = 1 FROM notes WHERE text = 'ann 7 aisle'").await;
    let late = send(&app, "POST /seats/7", Some("k"), "aisle").await;
    assert_eq!((late.status, late.is_replay), (200, true));
}

#[tokio::test]
async fn a_route_that_ignores_its_claim_is_stopped_alone_unless_it_is_named() {
    let db = Database::new().await;
    let app = layer(&db.engine().await).protect(open_routes());
    assert_eq!(send(&app, "POST /careless", Some("a"), "").await.status, 200);
    send(&app, "POST /careless", Some("b"), "").await.assert_problem(500, "INTERNAL");
    assert_eq!(send(&app, "POST /notes/200", Some("c"), "").await.status, 200);

    let named = layer(&db.engine().await)
        .without_claim("/careless")
        .optional_key("/careless")
        .protect(open_routes());
    for _ in 0..2 {
        assert_eq!(send(&named, "POST /careless", None, "").await.status, 200);
    }
}

#[tokio::test]
async fn an_extractors_rejection_does_not_finish_a_write_that_has_a_checkpoint() {
    let db = Database::new().await;
    let engine = db.engine().await;
    engine.shutdown().await;
    let app = layer(&engine).protect(open_routes());
    let with_type = async || {
        let request = Request::post("/json/7")
            .header("idempotency-key", "k")
            .header("content-type", "application/json");
        app.clone().oneshot(request.body(Body::from("\"aisle\"")).unwrap()).await.unwrap().status()
    };
    assert_eq!(with_type().await, 503);
    assert_eq!(
        send(&app, "POST /json/7", Some("k"), "\"aisle\"").await.headers["idempotency-outcome"],
        "unfinished"
    );
    assert_eq!(with_type().await, 200);
}
