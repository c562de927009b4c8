//! A certificate for 127.0.0.1, from an authority of its own.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// In PEM. Each part is also in a file.
pub struct Certificate {
    pub authority: String,
    pub chain: String,
    pub key: String,
    dir: TempDir,
}

impl Certificate {
    pub fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (key, server) = (KeyPair::generate().unwrap(), ["127.0.0.1".to_owned()]);
        let chain = CertificateParams::new(server).unwrap().signed_by(&key, &issuer).unwrap();

        let (authority, chain, key) = (issuer.pem(), chain.pem(), key.serialize_pem());
        let dir = TempDir::new().unwrap();
        for (name, pem) in [("authority", &authority), ("chain", &chain), ("key", &key)] {
            std::fs::write(dir.path().join(name), pem).unwrap();
        }
        Self { authority, chain, key, dir }
    }

    /// The file of `authority`, `chain` or `key`.
    pub fn path(&self, part: &str) -> String {
        self.dir.path().join(part).display().to_string()
    }
}
