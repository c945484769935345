//! Whole conversations, kept as snapshots. In them `>` is from the client and `<` from the server.

use insta::assert_snapshot;
use serde_json::json;
use streamfence::{DeliveryMode, Message, Namespace, OverflowAction, WireFormat};
use streamfence_smoke::Peer;

use crate::session::{POLLING, Session, VARIANTS, WEBSOCKET};
use crate::{builder, feed, message, publish, serve};

fn reliable() -> Namespace {
    feed().delivery_mode(DeliveryMode::AtLeastOnce).max_in_flight(2).max_retries(1).ack_timeout_ms(60_000)
}

#[test]
fn each_version_on_each_transport() {
    for variant in VARIANTS {
        let server = serve(feed());
        let mut session = Session::open(&server, variant);
        if variant.version == 3 {
            session.note("In this version the client pings.");
            session.ask("2");
        }
        session.note("A namespace that does not exist, and one that does.");
        session.ask("40/nowhere,");
        session.ask("40/feed,");
        session.note("A request with a callback gets its answer both ways.");
        session.ask(r#"42/feed,1["subscribe",{"topic":"t"}]"#);
        session.recv();
        session.note("The application publishes text, and then bytes.");
        publish(&server, [message(r#""é😀""#)]);
        session.recv();
        publish(&server, [Message::bytes("/feed", "t", vec![1, 2, 3])]);
        session.take(2);
        session.note("The client publishes bytes, and is a subscriber itself.");
        session.send(r#"451-/feed,["publish",{"topic":"t","payload":{"_placeholder":true,"num":0}}]"#);
        session.send_binary(&[0xfe, 0xff]);
        session.take(2);
        session.note("It leaves.");
        session.ask(r#"42/feed,["unsubscribe",{"topic":"t"}]"#);
        session.send("41/feed,");
        session.send("1");
        session.recv_to_end();
        assert_snapshot!(format!("engine_io_{}_{}", variant.version, variant.transport), session.transcript());
    }
}

#[test]
fn upgrade() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, POLLING);
    let socket = session.probe();
    session.note("A noop ends the poll, so that the client can switch.");
    session.recv_raw();
    session.note("A message that is published now waits for the WebSocket.");
    publish(&server, [message(1)]);
    session.upgrade(socket);
    session.recv();
    assert_snapshot!(session.transcript());
}

#[test]
fn each_policy() {
    use OverflowAction::{Coalesce, Disconnect, DropOldest, RejectNew, SnapshotOnly, SpillToDisk};
    for (name, action, packets) in [
        ("reject_new", RejectNew, 3),
        ("drop_oldest", DropOldest, 3),
        ("coalesce", Coalesce, 2),
        ("snapshot_only", SnapshotOnly, 1),
        ("spill_to_disk", SpillToDisk, 4),
        ("disconnect", Disconnect, 1),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let namespace = feed().overflow_action(action).max_queued_messages_per_client(2);
        let server = builder().spill_root_path(directory.path()).namespace(namespace).start().unwrap();
        let mut session = Session::subscribed(&server, WEBSOCKET);
        session.note("The lane holds two messages. A pause puts it behind, as a full socket would.");
        session.ask(r#"42/feed,["control",{"topic":"t","action":"pause"}]"#);
        session.note("The application publishes 1 to 4, with the keys a, b, a, a.");
        publish(&server, (1..).zip(["a", "b", "a", "a"]).map(|(number, key)| message(number).key(key)));
        if action == Disconnect {
            assert_eq!(session.recv_to_end().len(), packets);
        } else {
            session.ask(r#"42/feed,["control",{"topic":"t","action":"resume"}]"#);
            session.take(packets);
            session.expect_nothing_more();
        }
        assert_snapshot!(format!("policy_{name}"), session.transcript());
    }
}

#[test]
fn formats_with_ack_events() {
    for (name, format) in [("envelope", WireFormat::Envelope), ("topic_event", WireFormat::TopicEvent)] {
        let server = serve(reliable().wire_format(format));
        let mut session = Session::open(&server, WEBSOCKET);
        session.join("/feed");
        session.ask(r#"42/feed,["subscribe",{"topic":"t"}]"#);
        session.note("Three reliable messages are published, and the window is two.");
        publish(&server, (1..=3).map(|price| message(json!({ "price": price }))));
        session.recv();
        let second = session.recv_json();
        session.expect_nothing_more();
        session.note("One cumulative ack makes room for the third.");
        let id = second.pointer("/1/metadata/messageId").or(second.pointer("/2/messageId"));
        session.ask(&format!(r#"42/feed,["ack",{{"topic":"t","messageId":{},"cumulative":true}}]"#, id.unwrap()));
        session.note("The client asks again for what it has not acknowledged.");
        session.ask(r#"42/feed,["control",{"topic":"t","action":"retransmit"}]"#);
        session.recv();
        session.note("Errors.");
        session.ask(r#"42/feed,["subscribe",{"topic":"other"}]"#);
        session.ask(r#"42/feed,["subscribe",{}]"#);
        session.expect_nothing_more();
        assert_snapshot!(format!("format_{name}"), session.transcript());
    }
}

#[test]
fn format_socket_io_queue() {
    let server = serve(reliable().wire_format(WireFormat::SocketIoQueue));
    let mut session = Session::open(&server, WEBSOCKET);
    session.note("Joining subscribes.");
    session.join("/feed");
    session.note("Three messages are published, and the window is two. The last of a window carries a callback.");
    publish(&server, (1..=3).map(message));
    let callback = |packet: &str| packet["42/feed,".len()..packet.find('[').unwrap()].to_owned();
    let mut callbacks = vec![callback(&session.take(2)[1])];
    session.expect_nothing_more();
    callbacks.push(callback(&session.ask(&format!("43/feed,{}[]", callbacks[0]))));
    session.note("Controls: set the window, retransmit, pause, resume, and one that does not exist.");
    session.ask(r#"42/feed,["control",{"control":1,"control_id":1,"control_parameters":{"size":5}}]"#);
    session.ask(r#"42/feed,["control",{"control":4,"control_id":2}]"#);
    callbacks.push(callback(&session.recv()));
    for (id, control) in (3..).zip([2, 3, 9]) {
        session.ask(&format!(r#"42/feed,["control",{{"control":{control},"control_id":{id}}}]"#));
    }
    // The ids of callbacks start at a random number.
    let renumber = |text: String, (number, id)| text.replace(&format!(",{id}["), &format!(",{number}["));
    assert_snapshot!((1..).zip(callbacks).fold(session.transcript(), renumber));
}

#[test]
fn retries_run_out() {
    let server = serve(reliable().ack_timeout_ms(20));
    let mut session = Session::subscribed(&server, WEBSOCKET);
    session.note("The client never acknowledges. The message is given up once a pong shows the client to be alive.");
    publish(&server, [message(1)]);
    session.take(3);
    assert_snapshot!(session.transcript());
}
