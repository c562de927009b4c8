use std::path::Path;

use onceward_postgres::testing::TestDatabase;
use sqlx::{Connection, PgConnection};

use crate::holder::{Holder, query};
use crate::home::{Home, eventually, is_gone, postmaster};

fn sees(holder: &mut Holder, database: &str) -> bool {
    holder.query(&format!("SELECT count(*) FROM pg_database WHERE datname = '{database}'")) == "1"
}

#[test]
fn each_is_private_and_is_removed_on_drop_even_while_connected() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (one, two) =
        runtime.block_on(async { tokio::join!(TestDatabase::new(), TestDatabase::new()) });
    let ask =
        |database: &TestDatabase, sql: &str| runtime.block_on(query(database.url(), sql)).unwrap();
    ask(&one, "CREATE TABLE notes ()");
    assert_eq!(ask(&two, "SELECT to_regclass('notes') IS NULL"), "t");
    assert_eq!(ask(&two, "SHOW fsync"), "on");
    assert_eq!(ask(&two, "SHOW max_connections"), "400");

    let name = ask(&one, "SELECT current_database()");
    let count = format!("SELECT count(*) FROM pg_database WHERE datname = '{name}'");
    assert_eq!(ask(&two, &count), "1");
    let _connected = runtime.block_on(PgConnection::connect(one.url())).unwrap();
    drop(one);
    eventually(|| ask(&two, &count) == "0");
}

#[test]
fn processes_share_one_cluster_and_leave_nothing_behind_even_if_one_is_killed() {
    for home in Home::of_each_user() {
        let [mut killed, mut second] = [(); 2].map(|()| home.hold("test-database"));
        assert_eq!(killed.server_run(), second.server_run());
        let cluster = second.query("SHOW data_directory");
        let postmaster = postmaster(Path::new(&cluster));
        let orphan = killed.query("SELECT current_database()");
        killed.kill();

        let mut third = home.hold("test-database");
        eventually(|| !sees(&mut third, &orphan));
        let living = second.query("SELECT current_database()");
        assert!(sees(&mut third, &living));
        drop(second);
        assert!(!sees(&mut third, &living));

        drop(third);
        assert!(!Path::new(&cluster).exists());
        eventually(|| is_gone(postmaster));
    }
}
