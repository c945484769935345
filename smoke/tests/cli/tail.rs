//! `streamfence tail`.

use std::process::Stdio;

use streamfence::{Message, Namespace, Server};
use streamfence_smoke::{Serve, streamfence, wait_for, wait_until};

use crate::{lanes, numbers, output, publish, publish_command, run, subscribed, tail_command};

#[test]
fn each_payload_is_one_line_with_its_value_unchanged() {
    let server = Server::builder().port(0).namespace(Namespace::new("/a").topic("t")).start().unwrap();
    let url = format!("http://{}/a", server.local_addr());
    let tail = subscribed(streamfence().args(["tail", &url, "t", "--count", "3"]));
    for json in ["{\r\n\t\"z\": 123456789012345678901234567890,\n\"a\": \"\\ud800\\n\"}", "\"\u{9b}2J\""] {
        server.publish_message(&Message::raw_json("/a", "t", json).unwrap()).unwrap();
    }
    server.publish_message(&Message::bytes("/a", "t", b"hi".to_vec())).unwrap();
    let expected = [
        r#"{"z": 123456789012345678901234567890,"a": "\ud800\n"}"#,
        r#""\u009b2J""#,
        r#"{"json":{"_placeholder":true,"num":0},"base64":["aGk="]}"#,
    ];
    assert_eq!(output(tail).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_consumer_goes_on_at_the_first_message_that_was_not_printed() {
    let yaml = "topicPolicies: [{namespace: /a, topic: t, deliveryMode: AT_LEAST_ONCE, maxRetries: 9, maxInFlight: 8}]";
    let serve = Serve::start(Some(yaml));
    let worker = |count| tail_command(&serve, "/a", &["t", "--consumer", "worker", "--count", count]);
    assert_eq!(output(subscribed(&mut worker("0"))), "");
    publish(&serve, "/a", "t", &numbers(0..10));
    assert_eq!(output(subscribed(&mut worker("3"))), numbers(0..3));

    // Nobody reads this one's output, so it ends quietly and acknowledges nothing.
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = worker("7").stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    assert!(wait_for("tail to end", || unread.try_wait().unwrap()).success());
    assert_eq!(unread.wait_with_output().unwrap().stderr, b"subscribed to t\n");

    assert_eq!(output(subscribed(&mut worker("7"))), numbers(3..10));
}

#[test]
fn a_gap_goes_to_standard_error() {
    let yaml = "topicPolicies: [{namespace: /a, topic: t, overflowAction: DROP_OLDEST, maxQueuedMessagesPerClient: 2}]";
    let serve = Serve::start(Some(yaml));
    let worker = |count| tail_command(&serve, "/a", &["t", "--consumer", "worker", "--count", count]);
    output(subscribed(&mut worker("0")));
    assert_eq!(run(&mut publish_command(&serve, &["/a", "t", "--wait-ms", "0"]), numbers(0..5)).0, 0);
    let (code, printed, errors) = run(&mut worker("2"), "");
    assert_eq!((code, printed), (0, numbers(3..5)));
    assert!(errors.contains("gap: 3 messages of \"t\" were lost (DROPPED)"), "{errors}");
}

#[test]
fn a_refusal_ends_it_with_an_error() {
    let serve = Serve::start(None);
    let (code, _, error) = run(&mut tail_command(&serve, "/feed", &["orders.*"]), "");
    assert!(code == 1 && error.contains("UNKNOWN_TOPIC"), "{error}");
    let (code, _, error) = run(&mut tail_command(&serve, "", &["t"]), "");
    assert!(code == 1 && error.contains("and a namespace"), "{error}");

    let worker = || subscribed(&mut tail_command(&serve, "/control", &["t", "--consumer", "worker"]));
    let (mut older, _newer) = (worker(), worker());
    assert_eq!(older.wait().code(), Some(1));
    assert!(older.stderr().contains("CONSUMER_REPLACED"));
}

#[cfg(unix)]
#[test]
fn a_signal_ends_it_and_its_lane() {
    let serve = Serve::start(None);
    let tail = subscribed(&mut tail_command(&serve, "/control", &["t"]));
    publish(&serve, "/control", "t", "1");
    wait_until("the message", || tail.stdout() == "1\n");
    assert_eq!(lanes(&serve).len(), 1);
    tail.signal("INT");
    assert_eq!(output(tail), "1\n");
    wait_until("the lane to end", || lanes(&serve).is_empty());
}
