use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use nix::unistd::geteuid;

use crate::holder::Holder;
use crate::home::{BIN_DIR, Home, assert_says};

fn psql(url: &str) -> String {
    let mut psql = Command::new(BIN_DIR.join("psql"));
    let output = psql.current_dir("/").args(["-XAtc", "SELECT 'connected'", url]).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

#[test]
fn sqlx_and_psql_accept_the_url_whatever_the_folder_is_called() {
    let long = "long".repeat(60);
    for home in Home::of_each_user() {
        let mut previous = "my café 日本 '\"$x` ?#%41+&@:";
        drop(Holder::start(home.command("create").env("HOLDER_DIR", previous)));
        // The folder can also be moved while it is not in use.
        for relative in [previous, "one,two", &long] {
            fs::rename(home.path(previous), home.path(relative)).unwrap();
            previous = relative;

            let mut holder = Holder::start(home.command("open").env("HOLDER_DIR", relative));
            assert_eq!(holder.query("SELECT 1"), "1");
            assert_eq!(psql(&holder.url), "connected\n");
        }
    }
}

#[test]
fn only_the_owner_can_reach_the_socket_or_replace_a_file() {
    for home in Home::of_each_user() {
        let _holder = home.hold("create");
        assert_eq!(mode(&home.path("data")), if home.is_root() { 0o711 } else { 0o700 });
        assert_eq!(mode(&home.path("data/postgres")), 0o700);
        assert_eq!(mode(&home.path("data/postgres/.s.PGSQL.5432")), 0o700);

        let owner = |name| fs::metadata(home.path(name)).unwrap().uid();
        assert_eq!(owner("data"), owner(""));
        assert_ne!(owner("data/postgres"), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_is_closed_to_others_works_and_stays_closed() {
    for home in Home::of_each_user() {
        // As `mktemp -d` makes it, and as root's home is.
        let closed = home.folder("closed", 0o700);
        for dir in [closed.clone(), closed.join("below")] {
            let hold = |action| {
                Holder::start(home.command(action).env("HOLDER_DIR", &dir).current_dir(&closed))
            };
            hold("create").query("CREATE TABLE notes AS SELECT 'kept' AS note");
            let mut holder = hold("open");
            holder.query("SELECT pg_reload_conf(); CHECKPOINT");
            assert_eq!(holder.query("SELECT note FROM notes"), "kept");
            assert_eq!(mode(&closed), 0o700);
        }
    }
}

#[test]
fn a_folder_in_which_others_could_swap_files_is_refused_untouched() {
    let refusal =
        |home: &Home, dir: &Path| Holder::refusal(home.command("create").env("HOLDER_DIR", dir));
    for home in Home::of_each_user() {
        let open = home.folder("open", 0o777);
        assert_says(&refusal(&home, &open), &["every user may write", "--data-dir"]);
        assert_eq!(fs::read_dir(&open).unwrap().count(), 0);
        if home.is_root() {
            assert_says(&refusal(&home, &open.join("below")), &["could replace files"]);
        }
    }
    if geteuid().is_root() {
        let theirs = Home::ordinary();
        assert_says(&refusal(&Home::new(), &theirs.path("")), &["belongs to another user"]);
    }
}

#[test]
fn a_file_is_not_a_folder() {
    let home = Home::new();
    fs::write(home.path("data"), "notes").unwrap();
    assert_says(&Holder::refusal(&mut home.command("create")), &["not a folder", "--data-dir"]);
}
