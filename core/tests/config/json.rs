//! JSON, which needs no feature, and files as such.

use std::fs;

use proptest::proptest;
use streamfence::ServerBuilder;

use crate::{effective, fault};

#[test]
fn an_error_has_its_line_key_and_fix() {
    for (text, expected) in [
        ("{\n\n\"prot\": 1}", "line 3: prot: unknown key; the nearest known key is port"),
        ("{\"tls\":\r\n {\"protocol\":\n \"SSL\"}}", "line 2: tls.protocol: needs one of TLSv1.2, TLSv1.3"),
        ("{\"port\": 1,\n\"port\": 2}", "line 2: port: is set twice; keep one"),
        ("{\"staticTokens\": {\"a\": \"x\",\n\"a\": \"y\"}}", "line 2: staticTokens.a: is set twice; keep one"),
        ("{\"port\":\n 70000}", "line 1: port: is too high; use at most 65535"),
        ("{\"managementToken\": \"hunter2\",\n}", "line 2: not valid JSON: key must be a string"),
        ("[]", "line 1: needs `key: value` pairs, not a list; remove the dashes or brackets"),
    ] {
        assert_eq!(fault(ServerBuilder::from_json(text)).to_string(), expected);
    }
}

#[test]
fn a_file_reads_as_its_text_does() {
    let text = "\u{feff}{\r\n\t\"port\":1,\r\n\t\"namespaces\": {\"\\/\\ud83d\\ude00\": {}},\r\n\t\"tls\": null\r\n}";
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("server.json");
    fs::write(&path, text).unwrap();
    let spec = effective(ServerBuilder::from_file(&path));
    assert_eq!(spec, effective(ServerBuilder::from_json(text)));
    assert!(spec["port"] == 1 && spec["namespaces"]["/😀"].is_object());

    fs::write(&path, "{\n\"maxConnections\": 0}").unwrap();
    let expected = format!("{}:2: maxConnections: 0 is too low; use at least 1", path.display());
    assert_eq!(fault(ServerBuilder::from_file(&path)).to_string(), expected);
}

#[test]
fn a_file_that_is_no_configuration_says_why() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("server.json");
    let message = || {
        let error = fault(ServerBuilder::from_file(&path));
        assert_eq!(error.file(), Some(&*path));
        error.message().to_owned()
    };
    assert!(message().starts_with("cannot read the file"));
    fs::write(&path, b"{\"host\": \"caf\xe9\"}").unwrap();
    assert_eq!(message(), "the file is not UTF-8 text; save it as UTF-8");
    fs::File::create(&path).unwrap().set_len(17 << 20).unwrap();
    assert_eq!(message(), "a configuration file has at most 16 MiB");
}

#[test]
fn deep_nesting_is_an_error() {
    let text = format!("{{\"origin\": {}{}}}", "[".repeat(20_000), "]".repeat(20_000));
    assert!(fault(ServerBuilder::from_json(&text)).message().contains("nested too deeply"));
    assert!(ServerBuilder::from_yaml(&text).is_err());
}

proptest! {
    #[test]
    fn no_text_panics(text in r#"(port|tls|origin|namespaces|topicPolicies|"path"|null|é|<<|[-:,"{}\[\]&*!$/ \n1a]|: |\n  ){0,24}"#) {
        for builder in [ServerBuilder::from_json(&text), ServerBuilder::from_yaml(&text)] {
            if let Err(error) = builder.and_then(|builder| builder.spec()) {
                assert_eq!(error.to_string().lines().count(), 1);
            }
        }
    }
}
