//! What an event is about.
//!
//! Only ids are read. The rest of an event may be out of date, has the shape of its endpoint's API
//! version rather than of ours, and holds the customer's personal data.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Event {
    pub id: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    object: Object,
}

#[derive(Default, Deserialize)]
struct Object {
    id: Option<String>,
    payment_intent: Option<String>,
}

/// The part of a payment that has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic<'a> {
    Intent,
    Refunds,
    Dispute { id: &'a str },
}

impl Event {
    /// The id of the intent that it concerns, and what of it. `None` if it cannot concern an order.
    pub fn subject(&self) -> Option<(&str, Topic<'_>)> {
        let Object { id, payment_intent } = &self.data.object;
        let (id, intent_id) = (id.as_deref()?, payment_intent.as_deref());
        match self.kind.rsplit_once('.')? {
            ("payment_intent", "succeeded" | "payment_failed" | "canceled") => {
                Some((id, Topic::Intent))
            }
            ("refund" | "charge.refund", _) | ("charge", "refunded") => {
                Some((intent_id?, Topic::Refunds))
            }
            ("charge.dispute", _) => Some((intent_id?, Topic::Dispute { id })),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_events_type_says_where_its_intent_is_named() {
        let (refunds, dispute) =
            (Some(("pi_1", Topic::Refunds)), Some(("pi_1", Topic::Dispute { id: "own" })));
        for (kind, intent, subject) in [
            ("payment_intent.succeeded", None, Some(("own", Topic::Intent))),
            ("payment_intent.created", None, None),
            ("refund.failed", Some("pi_1"), refunds),
            ("charge.refunded", Some("pi_1"), refunds),
            ("charge.refund.updated", Some("pi_1"), refunds),
            ("charge.dispute.funds_withdrawn", Some("pi_1"), dispute),
            ("charge.succeeded", Some("pi_1"), None),
            ("refund.created", None, None),
        ] {
            let object = json!({ "id": "own", "payment_intent": intent });
            let event = json!({ "id": "evt_1", "type": kind, "data": { "object": object } });
            assert_eq!(Event::deserialize(event).unwrap().subject(), subject, "{kind}");
        }
    }
}
