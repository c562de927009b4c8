//! What the callers asked for, and what they were told.

use std::{
    fmt,
    sync::{Mutex, MutexGuard},
    time::Instant,
};

use prost::Message;

use super::write::Write;

/// Clients number their keys alike, so one client's key must never answer for another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub client: usize,
    pub number: usize,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.client, self.number)
    }
}

/// An answer that no later one may contradict.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The encoded response.
    Done(Vec<u8>),
    /// It was done, and its response has been erased.
    Erased,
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
    pub start: Instant,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    /// The different answers that were heard, in order.
    answers: Vec<Answer>,
    end: Option<Instant>,
    is_expired: bool,
}

impl Operation {
    pub fn new(key: Key, write: Write) -> Self {
        Self { key, write, start: Instant::now(), progress: Mutex::default() }
    }

    /// Text that no other operation writes.
    pub fn mark(&self) -> String {
        format!("{:?}", self.key)
    }

    pub fn hear(&self, answer: Answer) {
        let mut progress = self.progress();
        progress.end.get_or_insert_with(Instant::now);
        if !progress.answers.contains(&answer) {
            progress.answers.push(answer);
        }
    }

    /// When it was first answered. Any effect came between `start` and then.
    pub fn end(&self) -> Option<Instant> {
        self.progress().end
    }

    /// The first answer.
    pub fn answer(&self) -> Option<Answer> {
        self.progress().answers.first().cloned()
    }

    pub fn has_heard(&self, answer: &Answer) -> bool {
        self.progress().answers.contains(answer)
    }

    /// A response and its erasure agree, in either order, since copies overtake each other.
    pub fn answers_agree(&self) -> bool {
        use Answer::{Done, Erased};
        matches!(self.progress().answers[..], [] | [_] | [Done(_), Erased] | [Erased, Done(_)])
    }

    /// The response, if one was heard.
    pub fn response<M: Message + Default>(&self) -> Option<M> {
        self.progress().answers.iter().find_map(|answer| match answer {
            Answer::Done(response) => Some(M::decode(&**response).unwrap()),
            _ => None,
        })
    }

    /// Whether the write was acknowledged.
    pub fn is_done(&self) -> bool {
        matches!(self.progress().answers.first(), Some(Answer::Done(_) | Answer::Erased))
    }

    /// Notes that its key's retention has been cut short.
    pub fn expire(&self) {
        self.progress().is_expired = true;
    }

    pub fn is_expired(&self) -> bool {
        self.progress().is_expired
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap()
    }
}
