//! Against real servers.

use std::process::{Command, Output};
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;
use streamfence::client::{Client, Subscription};
use streamfence::config::ManagementPort;
use streamfence::{Namespace, Server};
use streamfence_top::top::{Source, Top};
use streamfence_top::{Screen, render, to_text};

const TOKEN: &str = "s3cret";

fn serve(management: ManagementPort) -> Server {
    let builder = Server::builder().port(0).management_port(management).management_token(TOKEN).shutdown_drain_ms(0);
    builder.namespace(Namespace::new("/feed").topic("t.*")).start().unwrap()
}

fn watch(server: &Server) -> Top {
    let addresses = [server.management_addr().unwrap().to_string().parse().unwrap()];
    Top::new(&addresses).reading_from(Source::start(&addresses, Some(TOKEN), Duration::from_millis(20)))
}

fn connect(server: &Server) -> Client {
    Client::connect(format!("http://{}/feed", server.local_addr())).unwrap()
}

fn see(top: &mut Top, text: &str) {
    let start = Instant::now();
    loop {
        top.update();
        let frame = to_text(&render(top, 120, 36));
        if frame.contains(text) {
            return;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "never saw {text:?} in:\n{frame}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn it_shows_a_lost_server_as_lost_and_carries_on_when_it_returns() {
    let server = serve(ManagementPort::Auto);
    let (mut top, port) = (watch(&server), server.management_addr().unwrap().port());
    let mut client = connect(&server);
    client.subscribe(Subscription::new("t.a").window(1)).unwrap();
    (0..3).for_each(|number| drop(server.publish("/feed", "t.a", &number).unwrap()));
    see(&mut top, "1 of 1 lane is behind.");
    drop(server);
    see(&mut top, "was lost");
    let _again = serve(ManagementPort::Fixed(port));
    see(&mut top, "No client is subscribed.");
}

#[test]
fn it_fetches_the_worst_lanes_until_a_filter_needs_the_rest() {
    let server = serve(ManagementPort::Auto);
    let (mut top, mut client) = (watch(&server), connect(&server));
    for number in 0..300 {
        client.subscribe(format!("t.{number}")).unwrap();
    }
    see(&mut top, "the worst 200 of 300");
    for key in "/t.299".chars() {
        assert!(top.key(KeyCode::Char(key).into()).is_continue());
    }
    see(&mut top, "1 of 300 lanes");
}

#[test]
fn with_no_terminal_it_prints_one_screen_and_names_what_is_wrong() {
    let server = serve(ManagementPort::Auto);
    let (management, clients) = (server.management_addr().unwrap(), server.local_addr());
    for (address, token, succeeds, says) in [
        (management, TOKEN, true, "/feed t.*"),
        (management, "", false, "it needs a token"),
        (management, "wrong", false, "it refuses the token"),
        (clients, "", false, "not a StreamFence management port"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamfence-top"));
        command.args([&address.to_string(), "--interval-ms=100"]).env("STREAMFENCE_MANAGEMENT_TOKEN", token);
        let Output { status, stdout, .. } = command.output().unwrap();
        let screen = String::from_utf8(stdout).unwrap();
        assert!(status.success() == succeeds && screen.contains(says), "{screen}");
    }
}
