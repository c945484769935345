//! Plain Socket.IO events, handlers and the listener.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use streamfence::OverflowAction::RejectNew;
use streamfence::client::{Client, Error, Event, PlainEvent};
use streamfence::{Args, EmitError, ErrorCode, Listener, PublishEvent, Server, ServerBuilder};
use streamfence_smoke::{PATIENCE, wait_until};

use crate::support::*;

fn server() -> ServerBuilder {
    Server::builder().namespace(reliable(8))
}

fn one(value: u64) -> Args {
    Args::new().json(&value).unwrap()
}

fn plain(client: &mut Client) -> PlainEvent {
    match client.event() {
        Event::Plain(event) => event,
        other => panic!("expected a plain event, got {other:?}"),
    }
}

#[test]
fn callbacks_work_both_ways_with_binary_arguments() {
    for transport in TRANSPORTS {
        let rig = Rig::with(server().on_event(NS, "echo", |_, event| {
            let args = event.args.clone();
            event.reply(args).unwrap();
        }));
        let mut client = rig.dialer().transport(transport).connect().unwrap();
        let args = Args::new().bytes([1, 2]).raw_json(r#"{"b":1.0,"a":"\udc00"}"#).unwrap().bytes([]);
        assert_eq!(client.emit_with_ack("echo", &args).unwrap(), args);
        assert_eq!(client.emit_with_ack("echo", &Args::new()).unwrap(), Args::new());

        let id = client.id().to_owned();
        thread::scope(|scope| {
            let asking = scope.spawn(|| rig.emit_with_ack(&id, "question", args.clone(), PATIENCE));
            let question = plain(&mut client);
            assert_eq!((question.name.as_str(), &question.args), ("question", &args));
            question.callback.unwrap().reply(&Args::new().bytes([9])).unwrap();
            assert_eq!(asking.join().unwrap().unwrap().as_bytes(0), Some(&[9][..]));
        });
    }
}

#[test]
fn one_client_s_handlers_run_in_order() {
    let log = Log::default();
    let [on_connect, on_event, on_disconnect] = [(); 3].map(|()| log.clone());
    let rig = Rig::with(
        server()
            .on_connect(NS, move |_, auth| on_connect.note(auth.json.clone()))
            .on_event(NS, "n", move |_, event| on_event.note(event.args.raw(0).unwrap()))
            .on_disconnect(NS, move |_, reason| on_disconnect.note(format!("{reason:?}"))),
    );
    let mut client = rig.client();
    (0..50).for_each(|number| client.emit("n", &one(number)).unwrap());
    client.close().unwrap();
    log.wait("ClientLeft");
    let expected =
        ["{}".into()].into_iter().chain((0..50).map(|number| number.to_string())).chain(["ClientLeft".into()]);
    assert_eq!(log.lines(""), expected.collect::<Vec<String>>());
}

#[test]
fn a_blocked_handler_fills_its_own_queue_and_delays_nothing_else() {
    let gate = Arc::new(Mutex::new(()));
    let passing = gate.clone();
    let builder = server().on_event(NS, "block", move |_, _| drop(passing.lock()));
    let rig = Rig::with(builder.on_event(NS, "ask", |_, event| event.reply(one(1)).unwrap()));
    let closed = gate.lock().unwrap();
    let (mut blocked, mut other) = (rig.subscriber(TOPIC), rig.client());
    let refused = (0..100_000).find_map(|_| {
        blocked.emit("block", &Args::new()).unwrap();
        blocked.recv_timeout(Duration::ZERO).unwrap()
    });
    assert!(matches!(&refused, Some(Event::Error(it)) if it.code == Some(ErrorCode::LimitExceeded)), "{refused:?}");

    assert_eq!(other.emit_with_ack("ask", &Args::new()).unwrap(), one(1));
    rig.send(0..1);
    blocked.messages().find_map(Result::ok).unwrap().done();
    assert_eq!(rig.settled(), [1, 0, 0]);
    drop(closed);
}

#[test]
fn a_handler_may_publish_panic_and_stop_the_server() {
    let rig = Rig::with(
        server()
            .on_event(NS, "panic", |_, _| panic!("a handler's own fault"))
            .on_event(NS, "announce", |socket, _| drop(socket.server().publish(NS, TOPIC, &(5, "")).unwrap()))
            .on_event(NS, "stop", |socket, _| socket.server().stop()),
    );
    let mut client = rig.subscriber(TOPIC);
    for event in ["panic", "unhandled", "announce"] {
        client.emit(event, &Args::new()).unwrap();
    }
    client.expect(&[Got(5)]);
    client.emit("stop", &Args::new()).unwrap();
    rig.server.wait();
    assert!(matches!(client.event(), Event::Disconnected(_)));
}

#[test]
fn an_emit_fails_when_it_cannot_arrive() {
    let rig = Rig::with(server());
    let mut client = subscribe(rig.dialer().receive_buffer(16 * 1024), TOPIC);
    let id = client.id().to_owned();
    assert_eq!(rig.emit("nobody", "e", Args::new()), Err(EmitError::Away));
    assert!(matches!(rig.emit(&id, "connect", Args::new()), Err(EmitError::Invalid(_))));
    let eleven = (0..11).fold(Args::new(), |args, _| args.bytes([0]));
    assert!(matches!(rig.emit(&id, "e", eleven), Err(EmitError::Invalid(_))));
    assert_eq!(rig.emit_with_ack(&id, "e", Args::new(), Duration::from_millis(20)), Err(EmitError::Timeout));
    plain(&mut client).callback.unwrap().reply(&Args::new()).unwrap();

    let large = Args::new().bytes(vec![0; 64 * 1024]);
    let accepted = (0..10_000).take_while(|_| rig.emit(&id, "e", large.clone()).is_ok()).count();
    assert_eq!(rig.emit(&id, "e", large.clone()), Err(EmitError::Full), "after {accepted}");
    (0..accepted).for_each(|_| assert_eq!(plain(&mut client).args, large));

    rig.lose(&mut client);
    assert_eq!(rig.emit(&id, "e", Args::new()), Err(EmitError::Away));
}

#[test]
fn a_question_fails_when_its_client_goes() {
    let rig = Rig::with(server());
    let mut client = rig.client();
    let (handle, id) = (rig.handle(), client.id().to_owned());
    let asking = thread::spawn(move || handle.emit_with_ack(&id, "question", Args::new(), Duration::MAX));
    let callback = plain(&mut client).callback.unwrap();
    client.drop_connection();
    assert_eq!(asking.join().unwrap(), Err(EmitError::Away));
    assert!(callback.reply(&Args::new()).is_err());
}

#[test]
fn a_client_that_is_sent_away_stays_away() {
    let rig = Rig::with(server());
    let mut client = rig.subscriber(TOPIC);
    assert_eq!([(); 2].map(|()| rig.disconnect(client.id()).unwrap()), [true, false]);
    assert!(matches!(client.recv_timeout(PATIENCE), Err(Error::Closed)));
    assert_eq!((client.messages().count(), rig.stats().lanes), (0, 0));
}

#[test]
fn the_listener_hears_a_client_s_life_in_order() {
    let rig = Rig::with(server());
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..2);
    client.hold(0..2)[1].done_cumulative();
    client.pause(TOPIC).unwrap();
    client.unsubscribe(TOPIC).unwrap();
    client.close().unwrap();
    rig.log.wait("disconnect");
    rig.server.shutdown();
    let expected = [
        "started",
        "connect recovered=false",
        "subscribe t",
        "publish 2",
        "ack 2",
        "control Pause",
        "unsubscribe t",
        "disconnect ClientLeft",
        "stopped 0",
    ];
    assert_eq!(rig.log.lines(""), expected);
}

#[test]
fn a_stuck_or_panicking_listener_does_not_touch_delivery() {
    struct Troubled(mpsc::Receiver<()>);
    impl Listener for Troubled {
        fn on_started(&mut self, _: std::net::SocketAddr) {
            panic!("a listener's own fault");
        }

        fn on_publish(&mut self, _: &PublishEvent) {
            let _ = self.0.recv();
        }
    }
    let (release, stuck) = mpsc::channel();
    let rig = Rig::with(Server::builder().namespace(best_effort(RejectNew, 64).topic("u.*")).listener(Troubled(stuck)));
    // Declared after the server, so that a failing test releases the listener before the server waits for it.
    let release = release;
    let mut client = rig.subscriber(TOPIC);
    let flood: Vec<_> = (0..5000).map(|number| numbered(&format!("u.{number}"), 0, 0)).collect();
    wait_until("events to be dropped", || {
        rig.publish_batch(&flood, Duration::ZERO).unwrap();
        rig.snapshot(0).unwrap().listener_events_dropped > 0
    });
    rig.send(0..10);
    client.expect_run(0..10);
    drop(release);
    rig.log.wait("publish");
}
