//! Pieces that the Onceward server shares with the layer. They are not part of the stable API.

mod background;
mod problem;
mod queue;
mod shelf;
pub mod trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use background::{Next, repeat};
pub use problem::{Problem, Reason};
pub use queue::{Lane, Queue};
pub use shelf::Shelf;

pub use crate::error::{DATABASE_UNAVAILABLE, INTERNAL, INVALID_FIELD, MALFORMED, UNKNOWN_METHOD};
pub use crate::frame::{read_within as read_message, write as frame_message};
pub use crate::indexed::{IndexedQuery, queries};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
