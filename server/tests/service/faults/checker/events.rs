//! The receiver got every event of a committed change, each under one id, and no other.

use std::{collections::HashSet, iter::repeat_n};

use onceward_api::v1::OrderState;

use super::{Verdict, orders::Stories};
use crate::faults::facts::Facts;

pub fn check(posts: &[String], stories: &Stories, facts: &Facts, verdict: &mut Verdict) {
    let of_posts = posts.iter().flat_map(|id| [("post.created", id), ("post.published", id)]);
    let of_orders = stories.iter().flat_map(|(id, story)| {
        let counts = [
            ("order.created", 1),
            ("order.paid", story.payments.len()),
            ("order.cancelled", story.cancellations),
            ("order.expired", usize::from(story.state() == OrderState::Expired)),
            ("order.fulfilled", story.fulfilments),
            ("order.refunded", story.refunds.len()),
        ];
        counts.into_iter().flat_map(move |(kind, count)| repeat_n((kind, id), count))
    });
    // Delivery is at least once, so a repeat under the same id is the same event.
    let distinct: HashSet<_> = facts.deliveries.iter().collect();
    let delivered = distinct.iter().map(|event| (&*event.kind, &event.resource_id));
    verdict.pair_off("event", of_posts.chain(of_orders), delivered);

    let ids: HashSet<_> = distinct.iter().map(|event| &event.id).collect();
    verdict.pair_off("event id", ids, distinct.iter().map(|event| &event.id));
}
