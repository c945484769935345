//! The files that users copy, and the manual's samples and tables.

use std::fs;
use std::process::Command;

use serde_json::Value;
use streamfence_smoke::{Serve, streamfence};

use crate::{SECRET, output, publish, publish_command, run, serving, subscribed, tail_command};

fn project_file(path: &str) -> String {
    fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn with_secrets(mut command: Command) -> Command {
    for name in ["STREAMFENCE_MANAGEMENT_TOKEN", "BACKEND_TOKEN", "JWT_SECRET"] {
        command.env(name, secret(name));
    }
    command
}

fn secret(name: &str) -> String {
    format!("{SECRET}-{name:-<32}")
}

/// What `check` prints for this text.
#[track_caller]
fn check(text: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let (code, printed, errors) = run(with_secrets(streamfence()).arg("check").arg(file.path()), "");
    assert!(code == 0 && !(errors.clone() + &printed).contains(SECRET), "{errors}{printed}");
    serde_json::from_str(&printed).unwrap()
}

/// Serves a sample on loopback, whatever hosts it names.
fn serve(path: &str) -> Serve {
    Serve::start(Some(&project_file(path).replace("0.0.0.0", "127.0.0.1")))
}

#[test]
fn the_feed_gives_a_late_subscriber_the_last_price_of_each_key() {
    let serve = serve("config/feed.yaml");
    for (key, price) in [("A", "1"), ("A", "2"), ("B", "3")] {
        assert_eq!(run(&mut publish_command(&serve, &["/feed", "prices", price, "--key", key]), "").0, 0);
    }
    let printed = output(subscribed(&mut tail_command(&serve, "/feed", &["prices", "--count", "2"])));
    assert!(matches!(&*printed, "2\n3\n" | "3\n2\n"), "{printed}");
}

#[test]
fn the_control_server_tells_the_outcome_of_a_command() {
    let serve = serve("config/control.yaml");
    let tail = |topic| subscribed(&mut tail_command(&serve, "/control", &[topic, "--count", "1"]));
    let (outcomes, commands) = (tail("outcomes"), tail("commands"));
    publish(&serve, "/control", "commands", "\"restart\"");
    assert_eq!(output(commands), "\"restart\"\n");
    assert!(output(outcomes).contains("\"ACKED\""));
}

#[test]
fn the_control_server_keeps_jobs_through_a_crash() {
    let serve = serve("config/control.yaml");
    publish(&serve, "/control", "jobs", "1\n2");
    let serve = serve.restart();
    assert!(run(&mut tail_command(&serve, "/control", &["jobs"]), "").2.contains("add --consumer"));
    let worker = subscribed(&mut tail_command(&serve, "/control", &["jobs", "--consumer", "w", "--count", "2"]));
    assert_eq!(output(worker), "1\n2\n");
}

#[test]
fn a_file_for_the_java_server_serves() {
    let serve = serve("fixtures/config/from-java.yaml");
    let tail = subscribed(&mut tail_command(&serve, "/weather", &["rain", "--count", "1"]));
    publish(&serve, "/weather", "rain", "true");
    assert_eq!(output(tail), "true\n");
}

#[test]
fn the_secured_server_needs_tokens_and_shows_none() {
    let directory = tempfile::tempdir().unwrap();
    let (chain, key) = (directory.path().join("tls/fullchain.pem"), directory.path().join("tls/privkey.pem"));
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::create_dir(directory.path().join("tls")).unwrap();
    fs::write(&chain, certified.cert.pem()).unwrap();
    fs::write(key, certified.signing_key.serialize_pem()).unwrap();
    fs::write(directory.path().join("secured.yaml"), project_file("config/secured.yaml")).unwrap();
    let arguments = "serve --config secured.yaml --host 127.0.0.1 --port 0 --management-port auto".split(' ');
    let mut serve = serving(with_secrets(streamfence()).args(arguments).env("RUST_LOG", "trace"), directory);
    let address = serve.address;

    let tail = |token: &str, topic| {
        let mut command = streamfence();
        command.args(["tail", &format!("https://{address}/app"), topic, "--count", "1", "--ca-file"]).arg(&chain);
        command.env("STREAMFENCE_TOKEN", token);
        command
    };
    let publish = || publish_command(&serve, &["/app", "inbox.backend", "1"]);
    let (right, wrong) = (secret("BACKEND_TOKEN"), secret("wrong"));
    for (code, _, error) in [
        run(&mut tail("", "news"), ""),
        run(&mut tail(&wrong, "news"), ""),
        run(&mut tail(&right, "inbox.alice"), ""),
        run(publish().env_remove("STREAMFENCE_MANAGEMENT_TOKEN"), ""),
        run(publish().env("STREAMFENCE_MANAGEMENT_TOKEN", &right), ""),
    ] {
        assert!(code == 1 && error.contains("TOKEN") && !error.contains(SECRET), "{error}");
    }
    let inbox = subscribed(&mut tail(&right, "inbox.backend"));
    assert_eq!(run(&mut with_secrets(publish()), "").0, 0);
    assert_eq!(output(inbox), "1\n");

    serve.process.kill();
    serve.process.wait();
    assert!(!(serve.process.stdout() + &serve.process.stderr()).contains(SECRET));
}

#[test]
fn what_check_prints_is_itself_a_configuration() {
    for path in ["config/feed.yaml", "config/control.yaml"] {
        let effective = check(&project_file(path));
        assert_eq!(check(&effective.to_string()), effective);
    }
}

#[test]
fn the_samples_of_the_manual_load() {
    let pages = ["configuration", "commands", "policies", "durable", "access"];
    let pages = pages.map(|page| project_file(&format!("docs/{page}.md"))).concat();
    let samples: Vec<_> = pages.split("```").filter_map(|block| block.strip_prefix("yaml\n")).map(check).collect();
    assert!(samples.len() >= 6 && samples.iter().all(|sample| sample["topicPolicies"][0].is_object()));
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    let page = project_file("docs/configuration.md");
    let every = check(&project_file("fixtures/config/every-key.json"));
    let defaults = check("topicPolicies: [{namespace: /a, topic: t}]");
    for section in ["", "/tls", "/jwt", "/cluster", "/namespaces/~1a", "/topicPolicies/0"] {
        for key in every.pointer(section).unwrap().as_object().unwrap().keys() {
            let default = match defaults.pointer(&format!("{section}/{key}")) {
                Some(Value::String(text)) if key != "namespace" => format!("`{text}` |"),
                Some(value @ (Value::Number(_) | Value::Bool(_))) => format!("`{value}` |"),
                _ => String::new(),
            };
            assert!(page.contains(&format!("| `{key}` | {default}")), "no row for {section}/{key} {default}");
        }
    }
}
