use onceward_postgres::LocalDatabase;
use tokio::task::JoinSet;

use crate::holder::{Holder, query};
use crate::site::{Site, assert_says, eventually, is_gone};

#[test]
fn opening_a_missing_database_says_to_run_serve_and_creates_nothing() {
    let site = Site::new();
    assert_says(&Holder::refusal(&mut site.command("open")), &["run `onceward serve`"]);
    assert!(!site.path("data").exists());
}

#[test]
fn the_last_one_out_stops_the_server_and_the_data_stays() {
    for site in Site::of_each_user() {
        let mut first = site.hold("create");
        first.query("CREATE TABLE notes AS SELECT 'kept' AS note");
        let (run, postmaster) = (first.server_run(), site.postmaster());
        let mut second = site.hold("open");
        drop(first);
        assert_eq!(second.server_run(), run);
        drop(second);
        assert!(site.is_stopped());
        eventually(|| is_gone(postmaster));

        assert_eq!(site.hold("open").query("SELECT note FROM notes"), "kept");
    }
}

#[test]
fn simultaneous_first_starts_make_one_server() {
    for site in Site::of_each_user() {
        let racing: Vec<_> = (0..8).map(|_| Holder::spawn(&mut site.command("create"))).collect();
        let mut holders: Vec<_> = racing.into_iter().map(Holder::ready).collect();
        let mut runs: Vec<_> = holders.iter_mut().map(Holder::server_run).collect();
        runs.dedup();
        assert_eq!(runs.len(), 1);

        // Simultaneous leavers must not each take another for the last.
        std::thread::scope(|scope| {
            for holder in holders {
                scope.spawn(|| drop(holder));
            }
        });
        assert!(site.is_stopped());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_is_handed_a_server_that_is_being_stopped() {
    let site = Site::new();
    let mut visitors = JoinSet::new();
    for _ in 0..3 {
        let dir = site.path("data");
        visitors.spawn(async move {
            for _ in 0..8 {
                let database = LocalDatabase::create_or_open(&dir).await.unwrap();
                assert_eq!(database.dir(), dir);
                assert_eq!(query(database.url(), "SELECT 1").await.unwrap(), "1");
            }
        });
    }
    visitors.join_all().await;
    assert!(site.is_stopped());
}

#[test]
fn a_cancelled_start_leaves_no_server() {
    let site = Site::new();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let dir = site.path("data");
    let start = runtime.spawn(async move { LocalDatabase::create_or_open(&dir).await.map(drop) });
    eventually(|| site.path("data").exists());
    start.abort();
    drop(runtime);
    assert!(site.path("data/postgres/PG_VERSION").exists());
    assert!(site.is_stopped());
}
