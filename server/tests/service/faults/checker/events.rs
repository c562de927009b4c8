//! The receiver got every event of a committed change, each under one id, and no other.

use std::{collections::HashSet, iter::repeat_n};

use onceward_api::v1::OrderState;

use super::{
    Verdict,
    blog::{Change, Posts},
    orders::Orders,
};
use crate::faults::facts::{Delivery, Facts};

/// Its type, its post or order, and a post's version.
type Event<'a> = (&'a str, &'a String, Option<i64>);

#[derive(Default)]
struct Expected<'a> {
    required: Vec<Event<'a>>,
    /// Each may come once.
    optional: HashSet<Event<'a>>,
}

pub fn check(posts: &Posts, orders: &Orders, facts: &Facts, verdict: &mut Verdict) {
    let mut expected = Expected::default();
    expected.add_posts(posts);
    expected.add_orders(orders, facts);

    // Delivery is at least once, so a repeat under the same id is the same event.
    let distinct: HashSet<_> = facts.deliveries.iter().collect();
    // A purge drops the events that are waiting.
    let is_kept = |it: &&&Delivery| posts.get(&it.resource_id).is_none_or(|post| !post.is_purged);
    let delivered = distinct.iter().filter(is_kept).map(|event| {
        let version = event.kind.starts_with("post.").then_some(event.version);
        (&*event.kind, &event.resource_id, version)
    });
    let delivered = delivered.filter(|event| !expected.optional.remove(event));
    verdict.pair_off("event", expected.required, delivered);

    let ids: HashSet<_> = distinct.iter().map(|event| &event.id).collect();
    verdict.pair_off("event id", ids, distinct.iter().map(|event| &event.id));
}

impl<'a> Expected<'a> {
    fn add_posts(&mut self, posts: &'a Posts) {
        for (id, post) in posts.iter().filter(|(_, post)| !post.is_purged) {
            for version in &post.versions {
                let kinds: &[_] = match version.change {
                    Change::Write if version.number == 1 => &["post.created", "post.published"],
                    Change::Write => &["post.updated"],
                    Change::Deletion => &["post.deleted"],
                    Change::Restoration(_) => &["post.updated", "post.restored"],
                };
                self.required.extend(kinds.iter().map(|&kind| (kind, id, Some(version.number))));
                // A post becomes visible again when it is restored, or after a step of the clock.
                if version.number > 1 && version.change != Change::Deletion {
                    self.optional.insert(("post.published", id, Some(version.number)));
                }
            }
        }
    }

    fn add_orders(&mut self, orders: &'a Orders, facts: &'a Facts) {
        for (id, order) in orders {
            let counts = [
                ("order.created", 1),
                ("order.updated", order.updates),
                ("order.paid", order.payments.len()),
                ("order.cancelled", order.cancellations),
                ("order.expired", usize::from(order.state() == OrderState::Expired)),
                ("order.fulfilled", order.fulfilments),
                ("order.refunded", order.refunds.len()),
                ("order.disputed", usize::from(order.is_disputed)),
                ("order.erased", usize::from(order.is_erased)),
            ];
            let events = counts.map(|(kind, count)| repeat_n((kind, id, None), count));
            self.required.extend(events.into_iter().flatten());
        }
        // A server may first hear of such a refund before it fails, or after.
        for refund in facts.dashboard_refunds.iter().filter(|refund| refund.has_failed) {
            let kinds = ["order.refunded", "order.refund_failed"];
            self.optional.extend(kinds.map(|kind| (kind, &refund.order_id, None)));
        }
    }
}
