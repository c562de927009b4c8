use onceward_postgres::LocalDatabase;
use tokio::task::JoinSet;

use crate::holder::{Holder, query};
use crate::home::{Home, assert_says, eventually, is_gone};

#[test]
fn opening_a_missing_database_says_to_run_serve_and_creates_nothing() {
    let home = Home::new();
    assert_says(&Holder::refusal(&mut home.command("open")), &["run `onceward serve`"]);
    assert!(!home.path("data").exists());
}

#[test]
fn the_last_one_out_stops_the_server_and_the_data_stays() {
    for home in Home::of_each_user() {
        let mut first = home.hold("create");
        first.query("CREATE TABLE notes AS SELECT 'kept' AS note");
        let (run, postmaster) = (first.server_run(), home.postmaster());
        let mut second = home.hold("open");
        drop(first);
        assert_eq!(second.server_run(), run);
        drop(second);
        assert!(home.is_stopped());
        eventually(|| is_gone(postmaster));

        assert_eq!(home.hold("open").query("SELECT note FROM notes"), "kept");
    }
}

#[test]
fn simultaneous_first_starts_make_one_server() {
    for home in Home::of_each_user() {
        let racing: Vec<_> = (0..8).map(|_| Holder::spawn(&mut home.command("create"))).collect();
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
        assert!(home.is_stopped());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_is_handed_a_server_that_is_being_stopped() {
    let home = Home::new();
    let mut visitors = JoinSet::new();
    for _ in 0..3 {
        let dir = home.path("data");
        visitors.spawn(async move {
            for _ in 0..8 {
                let database = LocalDatabase::create_or_open(&dir).await.unwrap();
                assert_eq!(database.dir(), dir);
                assert_eq!(query(database.url(), "SELECT 1").await.unwrap(), "1");
            }
        });
    }
    visitors.join_all().await;
    assert!(home.is_stopped());
}

#[test]
fn a_cancelled_start_leaves_no_server() {
    let home = Home::new();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let dir = home.path("data");
    let start = runtime.spawn(async move { LocalDatabase::create_or_open(&dir).await.map(drop) });
    eventually(|| home.path("data").exists());
    start.abort();
    drop(runtime);
    assert!(home.path("data/postgres/PG_VERSION").exists());
    assert!(home.is_stopped());
}
