//! `streamfence publish`.

use std::io::Write;

use serde_json::{Value, json};
use streamfence_smoke::{Peer, Process, Serve, WsPeer, free_port, streamfence};

use crate::{numbers, output, publish, publish_command, run, subscribe, subscribed, tail_command};

/// Reliable lanes of four messages, and bodies so small that a batch must be split.
const NARROW: &str = "
maxHttpContentLength: 4096
topicPolicies:
  - {namespace: /a, topic: t, deliveryMode: AT_LEAST_ONCE, maxRetries: 9, ackTimeoutMs: 60000,
     maxQueuedMessagesPerClient: 4, maxQueuedBytesPerClient: 100}
";

#[test]
fn one_message_arrives_with_its_key_and_the_id_of_its_receipt() {
    let serve = Serve::start(None);
    let mut peer = subscribe(WsPeer::connect(serve.address), "/feed", "prices");
    let (code, receipt, _) = run(&mut publish_command(&serve, &["/feed", "prices", "-1.5", "--key", "ACME"]), "");
    let message = peer.recv_json()[1].take();
    assert_eq!((code, &message["payload"], &message["metadata"]["key"]), (0, &json!(-1.5), &json!("ACME")));
    let expected = json!({ "messageId": message["metadata"]["messageId"], "admitted": 1, "refused": [] });
    assert_eq!(serde_json::from_str::<Value>(&receipt).unwrap(), expected);
}

#[test]
fn a_long_input_reaches_a_reading_client_whole_and_in_order() {
    for (yaml, namespace, count) in [(None, "/feed", 5000), (None, "/control", 1500), (Some(NARROW), "/a", 300)] {
        let serve = Serve::start(yaml);
        let tail = subscribed(&mut tail_command(&serve, namespace, &["t", "--count", &count.to_string()]));
        let (code, totals, _) = run(&mut publish_command(&serve, &[namespace, "t"]), numbers(0..count));
        assert_eq!((code, totals), (0, format!("{{\"published\":{count},\"admitted\":{count},\"refused\":0}}\n")));
        assert_eq!(output(tail), numbers(0..count));
    }
}

#[test]
fn a_line_does_not_wait_for_the_next() {
    let serve = Serve::start(None);
    let mut peer = subscribe(WsPeer::connect(serve.address), "/feed", "t");
    let mut process = Process::spawn(&mut publish_command(&serve, &["/feed", "t"]));
    let mut input = process.stdin();
    for (text, payload) in [("1\n\n", 1), ("2\n3", 2), ("4\n", 34)] {
        input.write_all(text.as_bytes()).unwrap();
        assert_eq!(peer.recv_json()[1]["payload"], payload);
    }
}

#[test]
fn input_from_windows_reads_like_any_other() {
    let serve = Serve::start(None);
    let tail = subscribed(&mut tail_command(&serve, "/feed", &["t", "--count", "2"]));
    publish(&serve, "/feed", "t", "\u{feff}1\r\n\r\n \"é\" ");
    assert_eq!(output(tail), "1\n\"é\"\n");
}

#[test]
fn it_stops_at_a_bad_line_and_names_it() {
    let serve = Serve::start(Some(NARROW));
    let (too_large, too_long) = (format!("\"{}\"", "x".repeat(200)), format!("\"{}\"", "x".repeat(5000)));
    for (bad, why) in [
        (&b"oops"[..], "not one JSON value"),
        (b"\"caf\xe9\"", "UTF-8"),
        (too_large.as_bytes(), "maxQueuedBytesPerClient"),
        (too_long.as_bytes(), "maxHttpContentLength"),
    ] {
        let tail = subscribed(&mut tail_command(&serve, "/a", &["t", "--count", "3"]));
        let (code, _, error) = run(&mut publish_command(&serve, &["/a", "t"]), [b"1\n\n2\n", bad, b"\n5\n"].concat());
        assert_eq!(code, 1);
        assert!(error.contains("line 4 and all after it were not published") && error.contains(why), "{error}");
        publish(&serve, "/a", "t", "6");
        assert_eq!(output(tail), "1\n2\n6\n");
    }
}

#[test]
fn it_fails_at_the_first_line_that_no_lane_takes() {
    let serve = Serve::start(Some(NARROW));
    let _never_acks = subscribe(WsPeer::connect(serve.address), "/a", "t");
    let (code, totals, error) = run(&mut publish_command(&serve, &["/a", "t", "--wait-ms", "50"]), numbers(1..10));
    assert_eq!((code, &*totals), (1, "{\"published\":4,\"admitted\":4,\"refused\":0}\n"));
    assert!(error.contains("line 5 and all after it were not published: every lane is full"), "{error}");
}

#[test]
fn a_refusal_by_some_lanes_has_its_own_exit_code() {
    let serve = Serve::start(Some(NARROW));
    let _full = subscribe(WsPeer::connect(serve.address), "/a", "t");
    publish(&serve, "/a", "t", &numbers(0..4));
    let mut empty = subscribe(WsPeer::connect(serve.address), "/a", "t");
    let (code, totals, errors) = run(&mut publish_command(&serve, &["/a", "t", "--wait-ms", "50"]), "4\n5\n");
    assert_eq!((code, &*totals), (3, "{\"published\":2,\"admitted\":2,\"refused\":2}\n"));
    assert!(errors.contains("a client is not keeping up") && errors.contains("refused 2"), "{errors}");
    assert_eq!(empty.recv_json()[1]["payload"], 4);
}

#[test]
fn a_wrong_target_says_what_to_change() {
    let serve = Serve::start(None);
    let at = |url: String| run(streamfence().args(["publish", "/feed", "t", "1", "--url", &url]), "");
    for ((code, printed, error), words) in [
        (run(&mut publish_command(&serve, &["/nowhere", "t", "1"]), ""), "no policy declares"),
        (at(serve.address.to_string()), "not as a management port"),
        (at(format!("http://127.0.0.1:{}", free_port())), "nothing listens"),
    ] {
        assert!(code == 1 && printed.is_empty() && error.contains(words), "{error}");
    }
}
