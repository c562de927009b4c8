//! The launcher against real PostgreSQL, from real processes.

mod binaries;
mod clusters;
mod crashes;
// Elsewhere `SSL_CERT_FILE` does not make the downloader trust the stand-in host.
#[cfg(target_os = "linux")]
mod download;
mod environment;
mod folders;
mod holder;
mod home;
#[cfg(target_os = "linux")]
mod release_host;
mod sharing;
mod test_databases;
