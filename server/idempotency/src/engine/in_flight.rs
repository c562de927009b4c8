//! Lets one request at a time per key reach the database from this process.
//!
//! Copies wait here, holding no connection. A group also depends on this: two copies in one claim
//! statement would both look like winners.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use onceward_support::lock;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{key::Key, store::keys::Stored};

/// The channel of a key is made when its first copy arrives.
type Running = HashMap<Key, Option<watch::Sender<Option<Stored>>>>;

#[derive(Clone, Default)]
pub(crate) struct InFlightKeys(Arc<Mutex<Running>>);

/// How a wait for a key ended.
pub(crate) enum Wait {
    Acquired(KeyGuard),
    /// A copy found or recorded this.
    Learned(Stored),
    TimedOut,
}

impl InFlightKeys {
    pub async fn wait(&self, key: &Key, deadline: Instant) -> Wait {
        loop {
            let mut outcome = match lock(&self.0).entry(key.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert(None);
                    return Wait::Acquired(KeyGuard { keys: self.clone(), key: key.clone() });
                }
                Entry::Occupied(entry) => entry.into_mut().get_or_insert_default().subscribe(),
            };
            if timeout_at(deadline, outcome.wait_for(Option::is_some)).await.is_err() {
                return Wait::TimedOut;
            }
            if let Some(stored) = outcome.borrow().clone() {
                return Wait::Learned(stored);
            }
        }
    }
}

/// The right to work on a key. Dropping it lets a copy try.
pub(crate) struct KeyGuard {
    keys: InFlightKeys,
    key: Key,
}

impl KeyGuard {
    /// Passes a committed outcome to the copies that are waiting, if there are any.
    pub fn share(&self, stored: impl FnOnce() -> Stored) {
        let channel = lock(&self.keys.0).get_mut(&self.key).and_then(Option::take);
        if let Some(channel) = channel {
            channel.send_replace(Some(stored()));
        }
    }
}

impl Drop for KeyGuard {
    fn drop(&mut self) {
        lock(&self.keys.0).remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn nothing_is_kept_for_a_key_however_its_copies_end() {
        let keys = InFlightKeys::default();
        let later = Instant::now() + Duration::from_secs(600);
        for n in 0..1000 {
            let key = Key { caller: "ann".into(), name: n.to_string() };
            let Wait::Acquired(guard) = keys.wait(&key, later).await else {
                panic!("the key is new")
            };
            assert!(keys.wait(&key, later).now_or_never().is_none(), "this copy hangs up");
            if n % 100 == 0 {
                assert!(matches!(keys.wait(&key, Instant::now()).await, Wait::TimedOut));
            }

            let mut copy = Box::pin(keys.wait(&key, later));
            assert!((&mut copy).now_or_never().is_none());
            let finishes = n % 2 == 0;
            if finishes {
                guard.share(|| Stored::Void);
            }
            drop(guard);
            match copy.await {
                Wait::Learned(_) => assert!(finishes),
                Wait::Acquired(_) => assert!(!finishes),
                Wait::TimedOut => panic!("the copy was not woken"),
            }
            assert!(lock(&keys.0).is_empty());
        }
    }
}
