//! YAML, as people write it and as their editors save it.

use std::fs;

use serde_json::json;
use streamfence::ServerBuilder;

use crate::{effective, fault};

const CLEAN: &str = "\
port: 7000
topicPolicies:
  - namespace: /météo
    topics: [wind]
    overflowAction: DROP_OLDEST
    retain: true
";

#[test]
fn the_way_a_file_is_saved_or_typed_changes_nothing() {
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let as_json = format!("\u{feff}{:#}", effective(ServerBuilder::from_yaml(CLEAN)));
    let mut files = vec![
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        as_json.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (clean, typed) in [
        ("DROP_OLDEST", "drop_oldest"),
        ("DROP_OLDEST", "DropOldest"),
        ("DROP_OLDEST", "drop-oldest  # fresh data"),
        ("true", "Yes"),
        ("7000", "\"7000\""),
        ("7000", "7_000"),
        ("7000", "${STREAMFENCE_NO_SUCH_VARIABLE:-7000}"),
        ("topics: [wind]", "topic: wind"),
        ("port", "---\ntls:\nstaticTokens:\nnamespaces:\n  /météo:\nport"),
    ] {
        files.push(CLEAN.replace(clean, typed).into_bytes());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in files {
        fs::write(&file, &bytes).unwrap();
        let spec = effective(ServerBuilder::from_file(&file));
        assert_eq!(spec, effective(ServerBuilder::from_yaml(CLEAN)), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_damaged_file_names_the_cause() {
    for (text, cause) in [
        ("", "no settings"),
        ("# nothing yet\n", "no settings"),
        ("port:\u{a0}1\nhost: a", "no-break space"),
        ("tls:\n\tprotocol: TLSv1.3", "tabs"),
        ("port: 1\n---\nport: 2", "second document"),
    ] {
        assert!(fault(ServerBuilder::from_yaml(text)).message().contains(cause), "{text:?}");
    }
    assert_eq!(effective(ServerBuilder::from_yaml("{}")), effective(Ok(ServerBuilder::default())));
}

#[test]
fn text_that_looks_like_another_type_is_kept_as_written() {
    for text in ["007", "1.10", "1e999", "0x1F", "no", "True", "1_000", "123456789012345678901234567890123456789012"] {
        let yaml = format!("staticTokens:\n  {text}: {text}\ntopicPolicies: [{{namespace: /a, topics: [{text}]}}]");
        let spec = ServerBuilder::from_yaml(&yaml).unwrap().spec().unwrap();
        assert_eq!((spec.static_tokens[text].expose(), &*spec.topic_policies[0].topics[0]), (text, text));
    }
}

#[test]
fn policies_can_share_keys_through_anchors() {
    let yaml = "topicPolicies:\n  - &base {namespace: /a, topics: [t], maxRetries: 7}\n  - <<: *base\n    topics: [u]";
    let second = &effective(ServerBuilder::from_yaml(yaml))["topicPolicies"][1];
    assert_eq!((&second["topics"], &second["maxRetries"]), (&json!(["u"]), &json!(7)));
}

#[test]
fn a_string_reads_the_environment() {
    let spec = ServerBuilder::from_yaml("spillRootPath: ${PATH}/spill").unwrap().spec().unwrap();
    assert_eq!(spec.spill_root_path.to_str().unwrap(), std::env::var("PATH").unwrap() + "/spill");
}

#[cfg(feature = "tls")]
#[test]
fn the_tls_keys_of_the_java_server_load() {
    let yaml = "transportMode: WSS\ntls:\n  protocol: TLSv1.3\n  keyStorePassword: unused\n  privateKeyPassword:\n  \
                privateKeyPemPath: k.pem\n  certChainPemPath: c.pem\n";
    let tls = json!({
        "certChainPemPath": "c.pem", "privateKeyPemPath": "k.pem", "privateKeyPassword": null,
        "protocol": "TLSv1.3", "reloadIntervalMs": 5000,
    });
    assert_eq!(effective(ServerBuilder::from_yaml(yaml))["tls"], tls);
}

#[test]
fn a_slip_near_a_secret_is_an_error_that_does_not_show_it() {
    for yaml in [
        "managementToken: hunter2\nport: [",
        "managementToken: \"hunter2",
        "managementToken: hunter2\n  port: 1",
        "managementToken:hunter2",
        "managementToken: !hunter2",
        "managementToken: *hunter2",
        "managementToken: &hunter2",
        "managementToken: #hunter2",
        "managementToken: @hunter2",
        "managementToken: [hunter2]",
        "managementToken: {hunter2}",
        "managementToken: ${hunter2",
        "managementToken: !!int hunter2",
        "managementToken: hunter2\nmanagementToken: hunter2",
        "managmentToken: hunter2",
        "managementPort: hunter2",
        "authMode: hunter2",
        "staticTokens: hunter2",
        "staticTokens: [hunter2]",
        "staticTokens: {hunter2}",
        "staticTokens: {alice:hunter2}",
        "staticTokens:\n  alice:hunter2",
        "staticTokens:\n  alice: hunter2\n  bob: hunter2",
        "staticTokens:\n  alice: hunter2\n  authMode: TOKEN",
        "jwt: {secret:hunter2}",
        "jwt: {secret: a,hunter2}",
        "cluster: redis://:hunter2@db",
        "cluster: {redisUrl: \":hunter2@db\"}",
    ] {
        let error = fault(ServerBuilder::from_yaml(yaml));
        assert!(error.line().is_some() && !format!("{error} {error:?}").contains("hunter2"), "{yaml:?}: {error}");
    }
}
