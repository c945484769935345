//! The demo as a person meets it.

use std::ops::ControlFlow;
use std::{env, thread};

use clap::Parser;
use crossterm::event::{KeyCode, KeyEvent};
use portable_pty::CommandBuilder;
use ratatui::prelude::*;
use streamfence::client::{Client, Event};
use streamfence_demo::{Demo, Options};
use streamfence_top::{Screen, Signals};

use crate::pty::Session;
use crate::{FREE_PORTS, PROGRAM};

fn command() -> CommandBuilder {
    let mut command = CommandBuilder::new(PROGRAM);
    command.args(FREE_PORTS);
    command.env_remove("NO_COLOR");
    command
}

/// Starts the default scenario, and waits until it has spill files to leave behind.
fn spilling(command: CommandBuilder) -> Session {
    let session = Session::start(command);
    session.see(" on disk");
    assert_eq!(session.directory.path().read_dir().unwrap().count(), 1);
    session
}

/// The servers are threads of the program, so its end closes their ports.
fn ends_cleanly(session: &mut Session) -> bool {
    let success = session.end();
    assert_eq!(session.directory.path().read_dir().unwrap().count(), 0, "files are left");
    success
}

fn is_coloured(screen: &vt100::Screen) -> bool {
    let mut cells = (0..24).flat_map(|row| (0..80).filter_map(move |column| screen.cell(row, column)));
    cells.any(|cell| cell.fgcolor() != vt100::Color::Default)
}

#[test]
fn it_survives_any_size_and_q_leaves_a_summary() {
    let mut session = spilling(command());
    assert!(is_coloured(&session.screen()));
    session.resize(1, 1);
    session.wait("a single cell", |screen| screen.contents().trim().len() <= 1);
    session.resize(50, 10);
    session.see("Make the window at least");
    session.resize(80, 24);
    session.see("Same feed, five policies");
    session.press("q");
    assert!(ends_cleanly(&mut session));
    session.see("each ledger matches its client's own count");
}

#[test]
fn ctrl_c_ends_it_and_no_color_is_obeyed() {
    let mut plain = command();
    plain.env("NO_COLOR", "1");
    let mut session = spilling(plain);
    assert!(!is_coloured(&session.screen()));
    session.press("\x03");
    assert!(ends_cleanly(&mut session));
}

#[test]
fn sigterm_ends_it() {
    let mut session = spilling(command());
    session.signal("TERM");
    assert!(ends_cleanly(&mut session));
}

#[test]
fn keys_reach_the_clients_and_the_ledgers_still_balance() {
    let mut session = Session::start(command());
    session.see("Same feed");
    session.press("4");
    session.see("A lane outlives its connection");
    for (keys, effect) in [("+++a", "4 unacked"), ("c", " away"), ("ac", " resent"), ("\x1b[B\x1b[Bs", " full")] {
        session.press(keys);
        session.see(effect);
    }
    session.press("q");
    assert!(ends_cleanly(&mut session), "{}", session.screen().contents());
}

#[test]
fn an_outside_client_can_join_as_the_screen_says() {
    let mut session = Session::start(command());
    let screen = session.see("q quit");
    let words: Vec<_> = screen.split_once("streamfence tail").unwrap().1.split_whitespace().collect();
    let mut client = Client::connect(words[0]).unwrap();
    client.subscribe(words[1]).unwrap();
    assert!(matches!(client.recv().unwrap(), Event::Message(message) if message.payload.json.contains("price")));
    session.see("1 joined");
    session.press("q");
    assert!(ends_cleanly(&mut session));
}

/// The demo, with keys that panic.
struct Fragile(Demo);

impl Screen for Fragile {
    fn update(&mut self) -> bool {
        self.0.update()
    }

    fn key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        assert_ne!(key.code, KeyCode::Char('m'), "on purpose");
        assert!(thread::spawn(|| panic!("on purpose")).join().is_err());
        ControlFlow::Continue(())
    }

    fn draw(&self, area: Rect, buffer: &mut Buffer) {
        self.0.draw(area, buffer);
    }
}

/// The program has no way to make it panic, so this test runs itself in the terminal, as a demo that has.
#[test]
fn a_panic_on_any_thread_ends_it_and_is_shown() {
    const INSIDE: &str = "STREAMFENCE_TEST_INSIDE_TERMINAL";
    if env::var_os(INSIDE).is_some() {
        let demo = Demo::start(Options::parse_from([PROGRAM].into_iter().chain(FREE_PORTS))).unwrap();
        let outcome = streamfence_top::run(&mut Fragile(demo), &Signals::catch().unwrap());
        return assert!(outcome.is_ok());
    }
    for key in ["m", "t"] {
        let mut command = CommandBuilder::new(env::current_exe().unwrap());
        command.args(["--exact", "terminal::a_panic_on_any_thread_ends_it_and_is_shown", "--nocapture"]);
        command.env(INSIDE, "1");
        command.env("RUST_BACKTRACE", "0");
        let mut session = spilling(command);
        session.press(key);
        assert!(!ends_cleanly(&mut session));
        session.see("on purpose");
    }
}
