//! StreamPosts against `COPY` of the same rows and columns.

use std::time::Instant;

use futures_util::TryStreamExt;
use onceward::post_columns;
use onceward_api::v1::{PostView, StreamPostsRequest};
use sqlx::postgres::PgPoolCopyExt;

use crate::{
    load::peak_memory,
    report::{self, ratio, spread},
    stage::Stage,
};

macro_rules! copy {
    ($content:literal) => {
        concat!(
            "COPY (SELECT ",
            post_columns!($content),
            " FROM onceward.posts WHERE is_published AND published_at <= now()
              ORDER BY published_at DESC, id DESC) TO STDOUT"
        )
    };
}

pub async fn table(stage: &Stage) {
    let posts = stage.options.posts / 2;
    stage.ensure_posts(posts).await;
    report::header(&[
        "Stream",
        "Onceward rows /s",
        "COPY rows /s",
        "Ratio",
        "MiB after a tenth / all",
    ]);
    for (view, copy) in [(PostView::Basic, copy!("''")), (PostView::Full, copy!("content"))] {
        let server = stage.deployment.serve().await;
        let (mut ours, mut theirs, mut early_memory) = (Vec::new(), Vec::new(), None);
        for _ in 0..stage.options.rounds {
            let request = StreamPostsRequest { view: view.into(), ..Default::default() };
            let (start, mut count) = (Instant::now(), 0);
            let mut batches = server.api().blog().stream_posts(request).await.unwrap().into_inner();
            while let Some(batch) = batches.message().await.unwrap() {
                count += batch.posts.len() as u32;
                if count >= posts / 10 {
                    early_memory.get_or_insert_with(|| peak_memory(server.pid()));
                }
            }
            ours.push(f64::from(count) / start.elapsed().as_secs_f64());

            let start = Instant::now();
            let rows = stage.deployment.pool.copy_out_raw(copy).await.unwrap();
            let copied = rows.try_fold(0, async |count, _| Ok(count + 1)).await.unwrap();
            theirs.push(f64::from(copied) / start.elapsed().as_secs_f64());
            assert_eq!([count, copied], [posts, posts]);
        }
        report::row(&[
            format!("{posts} posts, {}", view.as_str_name()),
            spread(&ours),
            spread(&theirs),
            ratio(&ours, &theirs),
            format!("{:.0} / {:.0}", early_memory.unwrap(), peak_memory(server.pid())),
        ]);
    }
}
