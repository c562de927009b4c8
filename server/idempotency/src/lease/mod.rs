//! Work that has passed a checkpoint: the lease that holds its key, recovery, and the operator.

mod held;
mod operator;
mod recovery;

pub use self::operator::{Unfinished, Verdict, force, resolve, unfinished};
pub(crate) use self::recovery::{Recovery, Resume};
