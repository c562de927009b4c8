//! The usual recipe looks for the key, does the work, and then stores the key. The checker must
//! fail it.

use std::{collections::HashMap, sync::Arc};

use axum::{Router, extract::State, response::Response, routing::post};
use fastrand::Rng;
use onceward::site::Site;
use onceward_api::v1::{RecordViewRequest, RecordViewResponse};
use prost::Message;
use sqlx::PgPool;
use tokio::{net::TcpListener, sync::Barrier};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Status,
    server::Grpc,
    transport::{Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::{
    callers::{Callers, Manner},
    checker::{self, Kind, Verdict},
    database::Database,
    endpoint::Endpoint,
    facts::Facts,
    write::Write,
};
use crate::harness::Deployment;

const POST: &str = "00000000-0000-7000-8000-000000000001";

#[tokio::test]
async fn check_then_insert_passes_while_copies_come_one_after_another() {
    verdict_on_views(Manner::Duplicated, 1).await.assert_clean();
}

#[tokio::test]
async fn check_then_insert_fails_the_checker_once_copies_overlap() {
    let verdict = verdict_on_views(Manner::Hedged, 3).await;
    assert!(verdict.has(Kind::Doubled, "view"), "{verdict:?}");
    assert!(verdict.has(Kind::Contradiction, "answer"), "{verdict:?}");
}

/// `overlap` requests meet between their check and their work, as they may on a busy server.
async fn verdict_on_views(manner: Manner, overlap: usize) -> Verdict {
    let deployment = Deployment::new().await;
    let database = Database::new(&deployment.url, Site::default());
    let tokens = database.add_clients().await;
    let sql = "INSERT INTO onceward.posts (id, slug, title, is_published)
               VALUES ($1::uuid, '', '', false)";
    sqlx::query(sql).bind(POST).execute(&deployment.pool).await.unwrap();

    let clients = tokens.iter().enumerate();
    let recipe = Recipe {
        pool: deployment.pool.clone(),
        clients: clients.map(|(n, token)| (format!("Bearer {token}"), n.to_string())).collect(),
        meeting: Barrier::new(overlap),
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new().route("/onceward.v1.BlogService/RecordView", post(serve));
    let routes = routes.with_state(Arc::new(recipe));
    let serving = Server::builder().serve_with_incoming(routes, TcpIncoming::from(listener));
    let _server = AbortOnDropHandle::new(tokio::spawn(serving));

    let (callers, mut rng) =
        (Arc::new(Callers::new(&tokens, &[Endpoint::new(&url)])), Rng::with_seed(1));
    for _ in 0..6 {
        callers.perform(Write::RecordView { post: POST.into() }, manner, &mut rng).await;
    }
    let facts = Facts::of_database(&mut database.connect().await.unwrap()).await;
    let mut verdict = checker::check(&callers.history().await, &facts);
    // No caller made the post.
    verdict.0.retain(|violation| !violation.subject.starts_with("post"));
    verdict
}

struct Recipe {
    pool: PgPool,
    /// The name of the client behind each `authorization`.
    clients: HashMap<String, String>,
    meeting: Barrier,
}

async fn serve(State(recipe): State<Arc<Recipe>>, request: axum::extract::Request) -> Response {
    let handler = service_fn(|request| async {
        let response = recipe.record_view(request).await;
        response.map(tonic::Response::new).map_err(|error| Status::internal(error.to_string()))
    });
    Grpc::new(ProstCodec::default()).unary(handler, request).await.map(axum::body::Body::new)
}

impl Recipe {
    async fn record_view(
        &self,
        request: Request<RecordViewRequest>,
    ) -> sqlx::Result<RecordViewResponse> {
        let header = |name| request.metadata().get(name).unwrap().to_str().unwrap();
        let (client, key) = (&self.clients[header("authorization")], header("idempotency-key"));

        let check = "SELECT body FROM onceward_idempotency.keys, onceward.clients
                     WHERE name = $1 AND caller = id::text AND key = $2";
        let check = sqlx::query_scalar::<_, Vec<u8>>(check).bind(client).bind(key);
        if let Some(stored) = check.fetch_optional(&self.pool).await? {
            return Ok(RecordViewResponse::decode(&*stored).unwrap());
        }
        self.meeting.wait().await;

        let work = "UPDATE onceward.posts SET view_count = view_count + 1 WHERE id = $1::uuid
                    RETURNING view_count";
        let work = sqlx::query_scalar(work).bind(&request.get_ref().post_id);
        let response = RecordViewResponse { view_count: work.fetch_one(&self.pool).await? };

        let insert = "
            INSERT INTO onceward_idempotency.keys (caller, key, method, code, body, finish_time)
            SELECT id, $2, 'RecordView', 0, $3, now() FROM onceward.clients WHERE name = $1
            ON CONFLICT DO NOTHING";
        let insert = sqlx::query(insert).bind(client).bind(key).bind(response.encode_to_vec());
        insert.execute(&self.pool).await?;
        Ok(response)
    }
}
