use std::fs;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::holder::Holder;
use crate::home::{BIN_DIR, Home, assert_says};
use crate::release_host::ReleaseHost;

/// An archive laid out like the real one, whose programs hand over to the installed ones.
fn archive() -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let mut add = |path: &str, kind, contents: String| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(contents.len() as u64);
        tar.append_data(&mut header, format!("postgresql/{path}"), contents.as_bytes()).unwrap();
    };
    add("bin", tar::EntryType::Directory, String::new());
    for program in ["initdb", "postgres"] {
        let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", BIN_DIR.join(program).display());
        add(&format!("bin/{program}"), tar::EntryType::Regular, script);
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn checksum(archive: &[u8]) -> Option<String> {
    Some(hex::encode(Sha256::digest(archive)))
}

fn downloading(home: &Home, host: &ReleaseHost) -> Command {
    let trusted = home.path(format!("{}.pem", host.address.port()));
    if !trusted.exists() {
        fs::write(&trusted, &host.certificate).unwrap();
        home.own(&trusted, 0o644);
    }
    let mut command = home.command("create");
    command.env("HTTPS_PROXY", format!("http://{}", host.address)).env("SSL_CERT_FILE", trusted);
    command.env("ONCEWARD_POSTGRES_BIN", "download");
    command.env("ONCEWARD_POSTGRES_CACHE", home.path("cache"));
    command
}

#[test]
fn the_pinned_version_is_downloaded_once_for_every_database() {
    for home in Home::of_each_user() {
        let host = ReleaseHost::start(archive(), checksum(&archive()));
        let racing = ["one", "two"]
            .map(|dir| Holder::spawn(downloading(&home, &host).env("HOLDER_DIR", dir)));
        for holder in racing {
            assert_eq!(holder.ready().query("SELECT 1"), "1");
        }
        assert_eq!(host.downloads(), 1);
    }
}

#[test]
fn an_archive_that_cannot_be_verified_is_not_kept_and_the_error_says_how_to_install() {
    let home = Home::new();
    for (checksum, reason) in
        [(checksum(b"another archive"), "does not match"), (None, "no published checksum")]
    {
        let host = ReleaseHost::start(archive(), checksum);
        let refusal = Holder::refusal(&mut downloading(&home, &host));
        assert_says(&refusal, &[reason, "sudo apt install postgresql", "brew install"]);
        let kept =
            fs::read_dir(home.path("cache")).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(kept.collect::<Vec<_>>(), ["download.lock"]);
    }

    let host = ReleaseHost::start(archive(), checksum(&archive()));
    assert_eq!(Holder::start(&mut downloading(&home, &host)).query("SELECT 1"), "1");
}
