//! What the callers asked for, and what they were told.

use std::{fmt, sync::Mutex};

use prost::Message;

/// Clients number their keys alike, so one client's key must never answer for another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub client: usize,
    pub number: usize,
}

/// This form is also written into each post and order, which ties a row to its operation.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.client, self.number)
    }
}

#[derive(Clone, Debug)]
pub enum Write {
    CreatePost { slug: String },
    RecordView { post: String },
    UpsertProduct { sku: String, price: i64 },
    AdjustStock { sku: String, delta: i64 },
    CreateOrder { lines: Vec<(String, i32)> },
    PayOrder { order: String, card: &'static str },
    CancelOrder { order: String },
    FulfillOrder { order: String },
    RefundOrder { order: String, amount: i64 },
}

impl Write {
    pub fn method(&self) -> &'static str {
        match self {
            Self::CreatePost { .. } => "CreatePost",
            Self::RecordView { .. } => "RecordView",
            Self::UpsertProduct { .. } => "UpsertProduct",
            Self::AdjustStock { .. } => "AdjustStock",
            Self::CreateOrder { .. } => "CreateOrder",
            Self::PayOrder { .. } => "PayOrder",
            Self::CancelOrder { .. } => "CancelOrder",
            Self::FulfillOrder { .. } => "FulfillOrder",
            Self::RefundOrder { .. } => "RefundOrder",
        }
    }
}

/// An answer that no later one may contradict.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The encoded response.
    Done(Vec<u8>),
    Refused {
        code: i32,
        reason: String,
        message: String,
    },
    Void,
    /// An error that no fault excuses, such as `INTERNAL` or `IDEMPOTENCY_KEY_REUSED`.
    Wrong(String),
}

/// One write under one key, however many times it is sent.
#[derive(Debug)]
pub struct Operation {
    pub key: Key,
    pub write: Write,
    /// The different answers that were heard, in order. There should be one.
    answers: Mutex<Vec<Answer>>,
}

impl Operation {
    pub fn new(key: Key, write: Write) -> Self {
        Self { key, write, answers: Mutex::default() }
    }

    pub fn hear(&self, answer: Answer) {
        let mut answers = self.answers.lock().unwrap();
        if !answers.contains(&answer) {
            answers.push(answer);
        }
    }

    pub fn answer_count(&self) -> usize {
        self.answers.lock().unwrap().len()
    }

    /// The first answer.
    pub fn answer(&self) -> Option<Answer> {
        self.answers.lock().unwrap().first().cloned()
    }

    /// The response, if the write was acknowledged.
    pub fn response<M: Message + Default>(&self) -> Option<M> {
        match self.answers.lock().unwrap().first()? {
            Answer::Done(response) => Some(M::decode(&**response).unwrap()),
            _ => None,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.answers.lock().unwrap().first(), Some(Answer::Done(_)))
    }
}
