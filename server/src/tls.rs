//! The one provider of cryptography behind every TLS connection.

/// Must run before the first HTTP client is built.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
pub fn install_provider() {
    rustls::crypto::ring::default_provider().install_default().ok();
}
