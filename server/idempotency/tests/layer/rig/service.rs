//! The messages of `notes.proto`, and the usual handlers for them.

use futures_util::future::BoxFuture;
use onceward_idempotency::{
    BatchHandler, BatchResult, Claim, Prepared, PreparedHandler, Writes, database_error,
};
use prost::{Message, Name};
use sqlx::PgConnection;
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::{Gate, in_time};

#[derive(Clone, Message)]
pub struct Note {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(string, repeated, tag = "2")]
    pub tags: Vec<String>,
}

#[derive(Clone, Message)]
pub struct Receipt {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

impl Name for Note {
    const NAME: &str = "Note";
    const PACKAGE: &str = "test";
}

impl Name for Receipt {
    const NAME: &str = "Receipt";
    const PACKAGE: &str = "test";
}

pub type Reply = Result<Response<Receipt>, Status>;

async fn add(connection: &mut PgConnection, text: &str) -> sqlx::Result<Receipt> {
    let query = sqlx::query_scalar("INSERT INTO notes (text) VALUES ($1) RETURNING id");
    Ok(Receipt { id: query.bind(text).fetch_one(connection).await? })
}

/// Leaves an effect in the claim's transaction.
pub async fn insert(claim: &mut Claim, text: &str) -> Reply {
    add(claim.transaction().await?, text).await.map(Response::new).map_err(database_error)
}

/// The plain handler.
pub async fn save(mut request: Request<Note>) -> Reply {
    insert(&mut Claim::take(&mut request)?, &request.get_ref().text).await
}

/// The plain handler, held at a gate with its effect not yet committed.
pub fn save_then_wait(
    gate: &Gate,
) -> impl Fn(Request<Note>) -> BoxFuture<'static, Reply> + Clone + use<> {
    let gate = gate.clone();
    move |request| {
        let gate = gate.clone();
        Box::pin(async move {
            let reply = save(request).await;
            gate.pass().await;
            reply
        })
    }
}

/// The grouped handler. It saves a note, unless the text names something else to do.
#[derive(Clone, Default)]
pub struct Batch {
    /// Holds the group of a note that says `hold`.
    pub gate: Gate,
    parsed: watch::Sender<usize>,
}

impl Batch {
    pub const FIRST_PREPARED_ID: i64 = 1_000_000;

    pub fn parsed(&self) -> usize {
        *self.parsed.borrow()
    }

    /// The layer queues a request in the step that parses it.
    pub async fn queued(&self, count: usize) {
        let mut parsed = self.parsed.subscribe();
        in_time("queued requests", parsed.wait_for(|&n| n >= count)).await.unwrap();
    }
}

impl BatchHandler for Batch {
    type Request = Note;
    type Input = String;
    type Response = Receipt;

    fn parse(&self, _: &str, note: Note) -> Result<String, Status> {
        match &*note.text {
            "invalid" => return Err(Status::invalid_argument("invalid")),
            "panic in parse" => panic!("as the test asked"),
            _ => self.parsed.send_modify(|parsed| *parsed += 1),
        }
        Ok(note.text)
    }

    async fn run(&self, connection: &mut PgConnection, texts: Vec<String>) -> BatchResult<Receipt> {
        let mut results = Vec::new();
        for text in texts {
            match &*text {
                "refuse" => results.push(Err(Status::failed_precondition("refused"))),
                "unavailable" => {
                    add(connection, "undone").await?;
                    results.push(Err(Status::unavailable("not now")));
                }
                "bad sql" => _ = sqlx::query("SELECT 1 / 0").execute(&mut *connection).await?,
                "panic" => panic!("as the test asked"),
                "no result" => {}
                text => results.push(Ok(add(connection, text).await?)),
            }
            if text == "hold" {
                self.gate.pass().await;
            }
        }
        Ok(results)
    }
}

impl PreparedHandler for Batch {
    async fn prepare(&self, texts: &[&String]) -> sqlx::Result<Prepared<Receipt>> {
        let new_id = || fastrand::i64(Self::FIRST_PREPARED_ID..);
        let ids = Vec::from_iter(texts.iter().map(|&text| (text != "refuse").then(new_id)));
        let mut writes = Writes::default();
        writes
            .add("INSERT INTO notes (id, text) SELECT id, text FROM input, unnest(ids, texts) AS n (id, text) WHERE id IS NOT NULL")
            .bind("ids", &ids)
            .bind("texts", texts);
        for text in texts {
            match text.as_str() {
                "wrong guess" => _ = writes.lock("SELECT FROM input WHERE false").expect_rows(1),
                "bad sql in prepare" => _ = writes.lock("SELECT WHERE 1 / 0 = 1"),
                "panic in prepare" => panic!("as the test asked"),
                "ignore input" => _ = writes.add("INSERT INTO notes (text) VALUES ('always')"),
                _ => {}
            }
        }
        Ok(Prepared {
            responses: ids.into_iter().map(|id| Some(Receipt { id: id? })).collect(),
            writes,
        })
    }
}
