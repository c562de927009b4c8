//! What was purged or erased is nowhere in the database, and no other answer was erased.

use std::{collections::HashSet, sync::Arc};

use onceward_api::v1::{Order, Post};

use super::{Kind, Verdict, blog::Posts, orders::Orders};
use crate::faults::{
    facts::Facts,
    history::{Answer, Operation},
    write::Write,
};

pub fn check(
    history: &[Arc<Operation>],
    (posts, orders): (&Posts, &Orders),
    facts: &Facts,
    verdict: &mut Verdict,
) {
    let slugs = posts.iter().filter(|it| it.1.is_purged).map(|(id, post)| (id, &post.slug));
    let customers = orders.iter().filter(|it| it.1.is_erased).map(|(id, it)| (id, &it.customer));
    let (ids, names): (HashSet<_>, HashSet<_>) = slugs.chain(customers).unzip();
    for trace in facts.private_names.iter().filter(|(_, name)| names.contains(name)) {
        verdict.report(Kind::Lost, "erasure", trace);
    }

    let erased_keys = facts.keys.iter().filter(|stored| stored.is_erased);
    let erased_keys = HashSet::<_>::from_iter(erased_keys.map(|stored| stored.key()));
    for operation in history {
        if !erased_keys.contains(&operation.key) && !operation.has_heard(&Answer::Erased) {
            continue;
        }
        let id = match &operation.write {
            Write::CreatePost { .. } => operation.response::<Post>().map(|post| post.id),
            Write::CreateOrder { .. } => operation.response::<Order>().map(|order| order.id),
            write => write.target().cloned(),
        };
        if id.is_none_or(|id| !ids.contains(&id)) {
            verdict.report(Kind::Phantom, "erasure", operation);
        }
    }
}
