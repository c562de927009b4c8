//! Keeps a caller who hangs up from leaving a write half done.

use std::{
    future::poll_fn,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tracing::Instrument;

use super::{replay::Answer, write::Write};

/// Awaits the execution of `write`. If this is dropped once the handler may have started, the rest
/// runs in a task of its own.
pub(crate) async fn finish_if_dropped(
    write: Arc<Write>,
    execution: BoxFuture<'static, Answer>,
) -> Answer {
    let mut guard = Guard { write, execution: None };
    let answer = guard.execution.insert(execution).await;
    guard.execution = None;
    answer
}

struct Guard {
    write: Arc<Write>,
    execution: Option<BoxFuture<'static, Answer>>,
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(mut execution) = self.execution.take()
            && self.write.is_working.load(Relaxed)
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            let write = self.write.clone();
            // An attempt that has been undone is not repeated for a caller who has gone.
            let rest = poll_fn(move |context| match execution.as_mut().poll(context) {
                Poll::Pending if write.is_working.load(Relaxed) => Poll::Pending,
                _ => Poll::Ready(()),
            });
            runtime.spawn(rest.in_current_span());
        }
    }
}
