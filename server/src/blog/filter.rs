//! Which posts a listing or a search has.

use chrono::{TimeDelta, serde::ts_microseconds_option};
use onceward_api::v1::{PostFilter, PostState, post_filter};
use serde::Serialize;
use tonic::Status;

use crate::{
    auth::{Caller, Scope},
    rpc::{
        field,
        time::{self, Time},
    },
};

/// A filter that its caller may use. Page tokens are tied to its serialized form.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Filter {
    pub by: By,
    /// As the queries name it.
    pub state: &'static str,
    /// The range of time begins just after this.
    #[serde(with = "ts_microseconds_option", skip_serializing_if = "Option::is_none")]
    pub after: Option<Time>,
    /// The last moment in the range.
    #[serde(with = "ts_microseconds_option", skip_serializing_if = "Option::is_none")]
    pub through: Option<Time>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum By {
    Nothing,
    Author(String),
    Tag(String),
    Featured(bool),
}

impl Filter {
    pub fn parse(caller: &Caller, filter: Option<PostFilter>) -> Result<Self, Status> {
        let filter = filter.unwrap_or_default();
        let hidden = |state| caller.require(Scope::BlogPreview).map(|()| state);
        let state = match field::enumeration("filter.state", filter.state)? {
            PostState::Unspecified | PostState::Visible => "visible",
            PostState::Scheduled => hidden("scheduled")?,
            PostState::Draft => hidden("draft")?,
            PostState::Deleted => hidden("deleted")?,
        };
        let by = match filter.by {
            None => By::Nothing,
            Some(post_filter::By::Featured(featured)) => By::Featured(featured),
            Some(post_filter::By::AuthorId(id)) => {
                field::text("filter.author_id", &id, field::NAME_BYTES).map(|()| By::Author(id))?
            }
            Some(post_filter::By::Tag(tag)) => {
                field::name("filter.tag", &tag).map(|()| By::Tag(tag))?
            }
        };
        let just_before = |name, bound: Option<_>| {
            let bound = bound.map(|bound| time::parse(name, bound)).transpose();
            bound.map(|bound| bound.map(|bound| bound - TimeDelta::microseconds(1)))
        };
        let after = just_before("filter.start_time", filter.start_time)?;
        let through = just_before("filter.end_time", filter.end_time)?;
        if through.is_some() && through < after {
            return Err(field::invalid("filter.end_time", "may not be before filter.start_time"));
        }
        Ok(Self { by, state, after, through })
    }

    pub fn is_of_deleted(&self) -> bool {
        self.state == "deleted"
    }
}
