//! An answer must not run ahead of a synchronous standby.

use std::time::SystemTime;

use futures_util::future::try_join_all;
use onceward_postgres::testing::Cluster;

use crate::rig::{Batch, Database, Replica};

#[tokio::test]
async fn an_outcome_that_the_standby_lacks_is_not_replayed_until_it_has_it() {
    let cluster = Cluster::new().await;
    let db = Database::at(cluster.url()).await;
    let replica = Replica::grouping(db.builder(), &Batch::default()).await;
    let replica = replica.without_background_work().await;
    for key in ["plain", "announced", "looked up", "settled"] {
        replica.write(key, "hello").await.assert_executed();
    }
    replica.batch("grouped", "hello").await.assert_executed();

    // Commits that are visible and on no standby, as after a restart in mid-commit.
    db.execute("ALTER SYSTEM SET synchronous_standby_names = 'standby'").await;
    cluster.crash().await;
    cluster.start().await;

    let replays = [
        replica.write("plain", "hello").spawn(),
        replica.write("announced", "hello").announced().spawn(),
        replica.batch("grouped", "hello").spawn(),
    ];
    let layer = replica.layer.clone();
    let asking = tokio::spawn(async move {
        let settling = layer.settle("ann", "settled", SystemTime::now());
        tokio::try_join!(layer.look_up("ann", "looked up"), settling)
    });
    db.until("SELECT count(*) = 5 FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
    assert!(!asking.is_finished() && !replays.iter().any(|replay| replay.is_finished()));

    let _standby = cluster.standby().await;
    assert!(try_join_all(replays).await.unwrap().iter().all(|answer| answer.replayed));
    asking.await.unwrap().unwrap();
}
