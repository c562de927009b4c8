use std::fs;

use crate::holder::Holder;
use crate::home::Home;

#[test]
fn the_server_is_durable_utf8_and_off_the_network_whatever_the_callers_variables() {
    for home in Home::of_each_user() {
        let mut command = home.command("create");
        command.env("PGDATA", home.path("elsewhere")).env("PGHOST", home.path("elsewhere"));
        command.envs([
            ("LC_ALL", "xx_XX.ISO-8859-1"),
            ("PGPORT", "1"),
            ("PGUSER", "someone"),
            ("PGDATABASE", "something"),
            ("PGSSLMODE", "require"),
            ("PGCLIENTENCODING", "LATIN1"),
        ]);
        let mut holder = Holder::start(&mut command);
        for (name, value) in [
            ("fsync", "on"),
            ("synchronous_commit", "on"),
            ("full_page_writes", "on"),
            ("listen_addresses", ""),
            ("server_encoding", "UTF8"),
            ("shared_buffers", "256MB"),
            ("max_wal_size", "2GB"),
        ] {
            assert_eq!(holder.query(&format!("SHOW {name}")), value, "{name}");
        }
        assert_eq!(holder.query("SELECT length('日本語')"), "3");
        assert!(!home.path("elsewhere").exists());
    }
}

#[test]
fn secrets_and_users_data_stay_out_of_the_servers_environment_and_log() {
    let home = Home::new();
    let mut holder = Holder::start(home.command("create").env("ONCEWARD_STRIPE_KEY", "sk_test_1"));
    holder.query("CREATE TABLE seen (line text); COPY seen FROM PROGRAM 'env'");
    let variables = holder.query("SELECT string_agg(line, ' ') FROM seen");
    assert!(variables.contains("PWD=") && !variables.contains("sk_test_1"), "{variables}");

    holder.try_query("SELECT 'buyer@example.com'::int").unwrap_err();
    drop(holder);
    let log = fs::read_to_string(home.path("data/postgres.log")).unwrap();
    assert!(log.contains("ready to accept") && !log.contains("example.com"), "{log}");
}

#[test]
fn the_owner_can_change_a_setting_for_good() {
    let home = Home::new();
    home.hold("create").query("ALTER SYSTEM SET shared_buffers = '32MB'");
    assert_eq!(home.hold("open").query("SHOW shared_buffers"), "32MB");
}

#[test]
fn the_default_folder_is_the_platforms_and_for_root_is_outside_its_home() {
    for home in Home::of_each_user() {
        let expected = match (home.is_root(), cfg!(target_os = "macos")) {
            (true, _) => "/var/lib/onceward".into(),
            (false, true) => home.path("Library/Application Support/onceward"),
            (false, false) => home.path(".local/share/onceward"),
        };
        assert_eq!(home.hold("default-dir").url, expected.to_str().unwrap());
    }
}
