//! The events, and queueing them in the transaction that causes them.

use std::borrow::Cow;

use onceward_api::v1::{Order, Post};
use onceward_idempotency::Writes;
use prost::Message;

use crate::{database::column, rpc::time};

/// Without the volatile `random()`, Citus 13 sends its worker a statement that does not parse.
const INSERT: &str = "
    INSERT INTO outbox (id, destination, type, resource, traceparent)
    SELECT id, name, type, resource, traceparent
    FROM destinations, (
        SELECT unnest(id), unnest(type), unnest(resource), unnest(traceparent), unnest(is_mailed)
        FROM input
    ) AS event (id, type, resource, traceparent, is_mailed)
    WHERE active_until > '-infinity' AND (name <> 'email' OR is_mailed) AND random() IS NOT NULL";

/// Reads a stored message's event type, without the `+` of [`Event::stored_type`].
macro_rules! event_type {
    () => {
        "ltrim(type, '+') AS type"
    };
}

pub(super) use event_type;

#[derive(Clone, Copy)]
pub enum PostEvent {
    Created,
    Updated,
    Deleted,
    Published,
    Restored,
}

#[derive(Clone, Copy)]
pub enum OrderEvent {
    Created,
    Paid,
    Cancelled,
    Expired,
    Fulfilled,
    Refunded,
    RefundFailed,
    Disputed,
    DisputeClosed,
    Updated,
    Erased,
}

impl OrderEvent {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Created => "order.created",
            Self::Paid => "order.paid",
            Self::Cancelled => "order.cancelled",
            Self::Expired => "order.expired",
            Self::Fulfilled => "order.fulfilled",
            Self::Refunded => "order.refunded",
            Self::RefundFailed => "order.refund_failed",
            Self::Disputed => "order.disputed",
            Self::DisputeClosed => "order.dispute_closed",
            Self::Updated => "order.updated",
            Self::Erased => "order.erased",
        }
    }
}

/// The events of one transaction.
#[derive(Default)]
pub struct Events(Vec<Event>);

struct Event {
    kind: &'static str,
    resource: Vec<u8>,
    is_mailed: bool,
    /// Whether the resource holds something that matters and that release 0.1.0 cannot read.
    has_new_fields: bool,
    traceparent: Option<String>,
}

impl Event {
    /// A running 0.1.0 would deliver the event without its new fields. It does not know a type that
    /// starts with `+`, and leaves such a message for a newer server.
    fn stored_type(&self) -> Cow<'_, str> {
        if self.has_new_fields { format!("+{}", self.kind).into() } else { self.kind.into() }
    }
}

impl Events {
    /// An event has the post without its content. That is taken out and put back, to avoid a copy.
    pub fn post(&mut self, event: PostEvent, post: &mut Post, traceparent: Option<String>) {
        let kind = match event {
            PostEvent::Created => "post.created",
            PostEvent::Updated => "post.updated",
            PostEvent::Deleted => "post.deleted",
            PostEvent::Published => "post.published",
            PostEvent::Restored => "post.restored",
        };
        let content = std::mem::take(&mut post.content);
        self.0.push(Event {
            kind,
            resource: post.encode_to_vec(),
            is_mailed: false,
            has_new_fields: !post.coauthor_ids.is_empty() || !post.former_slug.is_empty(),
            traceparent,
        });
        post.content = content;
    }

    pub fn order(&mut self, event: OrderEvent, order: &Order, traceparent: Option<String>) {
        let is_mailed =
            matches!(event, OrderEvent::Paid | OrderEvent::Fulfilled | OrderEvent::Refunded)
                && !order.email.is_empty();
        let has_new_fields = !order.adjustments.is_empty()
            || order.shipping_address.is_some()
            || order.tracking.is_some()
            || !order.disputes.is_empty()
            || order.refunds.iter().any(|refund| !refund.restock.is_empty());
        let (kind, resource) = (event.name(), order.encode_to_vec());
        self.0.push(Event { kind, resource, is_mailed, has_new_fields, traceparent });
    }

    /// Writes a message for each event and active destination. With none, it writes nothing.
    pub fn save(self, writes: &mut Writes) {
        if self.0.is_empty() {
            return;
        }
        let now = chrono::Utc::now();
        writes
            .add(INSERT)
            .bind("id", column(&self.0, |_| time::new_id(now)))
            .bind("type", column(&self.0, Event::stored_type))
            .bind("resource", column(&self.0, |event| &event.resource))
            .bind("traceparent", column(&self.0, |event| &event.traceparent))
            .bind("is_mailed", column(&self.0, |event| event.is_mailed));
    }
}
