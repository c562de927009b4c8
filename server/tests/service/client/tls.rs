//! The client and the commands over TLS.

use std::fs;

use onceward_client::{Client, Code};
use rcgen::generate_simple_self_signed;

use crate::harness::{Deployment, PATIENCE, basket, command, run};

#[tokio::test]
async fn only_a_trusted_certificate_gets_the_token() {
    let certify = || generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (ours, other) = (certify(), certify());
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name).display().to_string();
    let (certificate, key) = (path("certificate.pem"), path("key.pem"));
    fs::write(&certificate, ours.cert.pem()).unwrap();
    fs::write(&key, ours.signing_key.serialize_pem()).unwrap();
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--tls-cert", &certificate, "--tls-key", &key]).await;

    // A client that retried the certificate's error would outlast the test's patience.
    let order = async |pem: String| {
        let client = Client::builder(&server.url).token(&deployment.token).deadline(PATIENCE * 2);
        let order = client.ca_certificate(pem).build().unwrap().create_order(basket(&[("mug", 1)]));
        tokio::time::timeout(PATIENCE, order).await.unwrap().unwrap_err()
    };
    assert_eq!(order(ours.cert.pem()).await.code(), Code::NotFound);
    let error = order(other.cert.pem()).await;
    assert!(error.to_string().contains("certificate") && !error.outcome_unknown(), "{error}");

    let flags = ["--server", &server.url, "--token", &deployment.token, "--tls-ca", &certificate];
    let exported = run(command().args(["export", &path("posts")]).args(flags)).await;
    assert_eq!(exported.success(), "0 exported, 0 failed\n");
}
