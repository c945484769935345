//! Passwords and TLS.

use std::fs;

use streamfence_smoke::{Process, streamfence};

use crate::load::try_send;
use crate::redis::{Redis, home_at};
use crate::support::send;

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_wrong_password_stops_the_start_and_is_not_shown() {
    let redis = Redis::start(&["--requirepass", "open@sesame"]);
    let builder = |login| home_at(&format!("redis://{login}{}", redis.address())).builder(&["topic: news"]);
    for login in ["", ":guess@"] {
        let error = builder(login).start().unwrap_err().to_string();
        assert!(error.contains("cannot use Redis at 127.0.0.1") && !error.contains("guess"), "{error}");
    }
    assert_eq!(send(&builder(":open%40sesame@").start().unwrap(), "news", 0..1).len(), 1);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn tls_needs_a_certificate_that_is_trusted() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        let path = directory.path().join(name);
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let (certificate, key) = (write("own.pem", own.cert.pem()), write("key.pem", own.signing_key.serialize_pem()));
    let tls = ["--port", "0", "--tls-port", "PORT", "--tls-auth-clients", "no", "--requirepass", "sesame"];
    let redis = Redis::start(&[&tls[..], &["--tls-cert-file", &certificate, "--tls-key-file", &key]].concat());
    let config = write("node.yaml", home_at(&format!("rediss://:sesame@{}", redis.address())).yaml(&["topic: jobs"]));
    let serve = |trusted: &str| {
        let arguments = ["serve", "--config", &config, "--management-port", "auto"];
        Process::spawn(streamfence().args(arguments).env("SSL_CERT_FILE", trusted).env_remove("SSL_CERT_DIR"))
    };

    let node = serve(&certificate);
    assert!(try_send(node.wait_for_address("management"), 0..3));
    let mut refused = serve(&write("other.pem", other.cert.pem()));
    assert!(!refused.wait().success() && refused.stderr().contains("certificate"), "{}", refused.stderr());
}
