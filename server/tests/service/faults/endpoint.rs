//! The servers that callers know, and which of them gets a call.

use std::sync::Arc;

use fastrand::Rng;

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    /// Such a server gets only the calls that it has, and may fail those that it would get wrong.
    pub is_0_1_0: bool,
    /// Each open call holds a clone.
    open_calls: Arc<()>,
}

impl Endpoint {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), is_0_1_0: false, open_calls: Arc::default() }
    }

    /// Counts as an open call until it is dropped.
    pub fn open_call(&self) -> impl Send + use<> {
        self.open_calls.clone()
    }

    fn load(&self) -> usize {
        Arc::strong_count(&self.open_calls)
    }
}

/// The position of a random endpoint. One that has most of the open calls is passed over, or every
/// caller would soon be waiting for a paused server, and none would test the others.
pub fn choose(endpoints: &[Endpoint], is_in_0_1_0: bool, rng: &mut Rng) -> usize {
    let fair_load = endpoints.iter().map(Endpoint::load).sum::<usize>() / 2 + 4;
    let first = rng.usize(..endpoints.len());
    let in_turn = (first..endpoints.len()).chain(0..first);
    let able = in_turn.filter(|&at| is_in_0_1_0 || !endpoints[at].is_0_1_0);
    able.min_by_key(|&at| endpoints[at].load() > fair_load).expect("a server of this release")
}
