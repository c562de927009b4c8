//! Lets one request at a time per key reach the database from this process.
//!
//! Twins wait here, holding no connection. A group also depends on this: advisory locks are
//! re-entrant, so two twins in one claim statement would both look like winners.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{key::Key, store::Stored};

/// The channel of a key is made when its first twin arrives.
type Running = HashMap<Key, Option<watch::Sender<Option<Stored>>>>;

#[derive(Clone, Default)]
pub(crate) struct Twins(Arc<Mutex<Running>>);

/// How a wait for a key ended.
pub(crate) enum Wait {
    Turn(Turn),
    /// A twin found or recorded this.
    Learned(Stored),
    TimedOut,
}

impl Twins {
    pub async fn wait(&self, key: &Key, deadline: Instant) -> Wait {
        loop {
            let mut news = match self.lock().entry(key.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert(None);
                    return Wait::Turn(Turn { twins: self.clone(), key: key.clone() });
                }
                Entry::Occupied(entry) => entry.into_mut().get_or_insert_default().subscribe(),
            };
            if timeout_at(deadline, news.wait_for(Option::is_some)).await.is_err() {
                return Wait::TimedOut;
            }
            if let Some(stored) = news.borrow().clone() {
                return Wait::Learned(stored);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The right to work on a key. Dropping it lets a twin try.
pub(crate) struct Turn {
    twins: Twins,
    key: Key,
}

impl Turn {
    /// Passes a committed outcome to the twins that are waiting, if there are any.
    pub fn share(&self, stored: impl FnOnce() -> Stored) {
        let channel = self.twins.lock().get_mut(&self.key).and_then(Option::take);
        if let Some(channel) = channel {
            channel.send_replace(Some(stored()));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.twins.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn nothing_is_kept_for_a_key_however_its_twins_end() {
        let twins = Twins::default();
        let later = Instant::now() + Duration::from_secs(600);
        for n in 0..1000 {
            let key = Key { caller: "ann".into(), name: n.to_string() };
            let Wait::Turn(turn) = twins.wait(&key, later).await else { panic!("the key is new") };
            assert!(twins.wait(&key, later).now_or_never().is_none(), "this twin hangs up");
            if n % 100 == 0 {
                assert!(matches!(twins.wait(&key, Instant::now()).await, Wait::TimedOut));
            }

            let mut twin = Box::pin(twins.wait(&key, later));
            assert!((&mut twin).now_or_never().is_none());
            let finishes = n % 2 == 0;
            if finishes {
                turn.share(|| Stored::Void);
            }
            drop(turn);
            match twin.await {
                Wait::Learned(_) => assert!(finishes),
                Wait::Turn(_) => assert!(!finishes),
                Wait::TimedOut => panic!("the twin was not woken"),
            }
            assert!(twins.lock().is_empty());
        }
    }
}
