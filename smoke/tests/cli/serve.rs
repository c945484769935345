//! `streamfence serve`: starting, stopping, and running out of descriptors.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use streamfence_smoke::{Peer, PollingPeer, Process, Serve, WsPeer, http, streamfence, wait_until};

use crate::{lanes, publish, publish_command, run, serving, subscribe};

fn draining_for(milliseconds: u32) -> Serve {
    Serve::start(Some(&format!(
        "shutdownDrainMs: {milliseconds}\n\
         topicPolicies: [{{namespace: /a, topic: '*', maxQueuedMessagesPerClient: 1000, maxQueuedBytesPerClient: 9999999}}]"
    )))
}

/// Publishes more than a narrow socket takes.
fn fill(serve: &Serve) {
    publish(serve, "/a", "t", &(0..100).map(|n| format!("[{n},\"{}\"]\n", "x".repeat(8000))).collect::<String>());
}

/// `serve` with no file, after `ulimit` with these arguments.
fn limited(ulimit: &str) -> Serve {
    let script = format!("ulimit {ulimit} && exec \"$0\" serve --port 0 --management-port auto");
    serving(Command::new("sh").args(["-c", &script]).arg(streamfence().get_program()), tempfile::tempdir().unwrap())
}

#[test]
fn an_idle_server_ends_well_on_either_signal() {
    for signal in ["INT", "TERM"] {
        let mut serve = draining_for(600_000);
        serve.process.signal(signal);
        assert!(serve.process.wait().success());
        let expected = format!("listening on http://{}\nmanagement on http://{}\n", serve.address, serve.management);
        assert_eq!(serve.process.stdout(), expected);
    }
}

#[test]
fn a_shutdown_gives_a_reader_everything_and_gives_up_on_a_stalled_client() {
    let mut serve = draining_for(2000);
    let mut reader = subscribe(WsPeer::connect_narrow(serve.address), "/a", "t");
    let _stalled = subscribe(WsPeer::connect_narrow(serve.address), "/a", "t");
    let poller = subscribe(PollingPeer::connect(serve.address), "/a", "quiet");
    let poll = thread::spawn(move || http("GET", &poller.url, &[], "").0);
    fill(&serve);
    assert_eq!(lanes(&serve).iter().filter(|lane| lane["queued"].as_u64() > Some(0)).count(), 2);

    let start = Instant::now();
    serve.process.signal("TERM");
    serve.process.wait_for_line("draining");
    for n in 0..100 {
        assert_eq!(reader.recv_json()[1]["payload"][0], n);
    }
    // A Socket.IO disconnect or an Engine.IO close would stop a stock client from finding our successor.
    assert_eq!(reader.recv_to_end(), [""; 0]);
    assert_eq!(poll.join().unwrap(), 400);
    assert!(serve.process.wait().success());
    assert!(start.elapsed() < Duration::from_secs(2 + 3), "it took {:?}", start.elapsed());
    assert!(serve.process.stderr().contains("undelivered messages in 1 lane"));
}

#[test]
fn a_second_signal_ends_a_drain_at_once() {
    let mut serve = draining_for(600_000);
    let _stalled = subscribe(WsPeer::connect_narrow(serve.address), "/a", "t");
    fill(&serve);
    serve.process.signal("TERM");
    serve.process.wait_for_line("draining");
    serve.process.signal("INT");
    assert_eq!(serve.process.wait().signal(), Some(2));
}

#[test]
fn a_port_in_use_is_an_error_that_names_it() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for ports in [[&*port, "0"], ["0", &*port]] {
        let (code, printed, error) =
            run(streamfence().args(["serve", "-p", ports[0], "--management-port", ports[1]]), "");
        assert!(code == 1 && printed.is_empty(), "{printed}");
        assert!(error.contains("error: cannot listen on") && error.contains(&port), "{error}");
    }
}

#[test]
fn it_raises_its_soft_limit_on_open_files() {
    let serve = limited("-S -n 40");
    let _peers: Vec<_> = (0..60).map(|_| subscribe(WsPeer::connect(serve.address), "/feed", "t")).collect();
    assert_eq!(lanes(&serve).len(), 60);
}

#[test]
fn it_serves_on_without_descriptors_and_accepts_again_afterwards() {
    let serve = limited("-n 48");
    let mut healthy = subscribe(WsPeer::connect(serve.address), "/feed", "t");
    let mut publisher = Process::spawn(&mut publish_command(&serve, &["/feed", "t"]));
    let mut input = publisher.stdin();
    let mut deliver = |n: u32| {
        input.write_all(format!("{n}\n").as_bytes()).unwrap();
        assert_eq!(healthy.recv_json()[1]["payload"], n);
    };
    deliver(0);

    let mut crowd: Vec<_> = (0..100).map(|_| TcpStream::connect(serve.address).unwrap()).collect();
    serve.process.wait_for_line("Too many open files");
    let opens = |url: String| ureq::get(url).config().proxy(None).build().call().is_ok();
    wait_until("a health check in the crowd", || opens(format!("http://{}/healthz", serve.management)));
    crowd.extend(TcpStream::connect(serve.management));
    (1..20).for_each(&mut deliver);

    drop(crowd);
    wait_until("a new client", || opens(format!("http://{}/socket.io/?EIO=4&transport=polling", serve.address)));
    wait_until("the management port", || opens(format!("http://{}/healthz", serve.management)));
    deliver(20);
    assert!(serve.process.stderr().lines().count() < 20, "the log is flooded");
}
