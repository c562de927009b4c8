//! Tells this machine from others.

use std::net::IpAddr;

/// Whether a URL's host is `localhost` or a loopback address, so that plaintext sent to it stays on
/// this machine. An IPv6 address may have its brackets.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
