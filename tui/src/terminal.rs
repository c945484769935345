//! Runs a screen on the terminal, and gives the terminal back however the program ends.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use crossterm::{cursor, execute, terminal};
use ratatui::prelude::*;
use ratatui::widgets::{Paragraph, Wrap};

use crate::theme;

const TICK: Duration = Duration::from_millis(50);
const SMALLEST: Size = Size::new(60, 16);

/// The messages of panics that happened while the screen was up. `None` when it is not.
static PANICS: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// A full-screen program.
pub trait Screen {
    /// Takes in whatever is new, and says whether the picture changed. It is called about 20 times a second.
    fn update(&mut self) -> bool;

    /// Handles a key. `Break` ends the program.
    fn key(&mut self, key: KeyEvent) -> ControlFlow<()>;

    /// Draws the current state.
    fn draw(&self, area: Rect, buffer: &mut Buffer);

    /// Whether the program has ended by itself.
    fn is_over(&self) -> bool {
        false
    }
}

/// Notes a request to stop, so that the program can clean up before it ends.
#[derive(Debug)]
pub struct Signals(Arc<AtomicBool>);

impl Signals {
    /// Catches SIGINT, SIGTERM, SIGQUIT and SIGHUP from now on.
    pub fn catch() -> io::Result<Signals> {
        let raised = Arc::new(AtomicBool::new(false));
        for signal in signal_hook::consts::TERM_SIGNALS {
            signal_hook::flag::register(*signal, raised.clone())?;
        }
        #[cfg(unix)]
        signal_hook::flag::register(signal_hook::consts::SIGHUP, raised.clone())?;
        Ok(Signals(raised))
    }

    /// Whether one has arrived.
    pub fn raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Shows `screen` until it breaks or is over, Ctrl-C is pressed, a signal arrives or any thread panics.
pub fn run(screen: &mut impl Screen, signals: &Signals) -> io::Result<()> {
    let _guard = Guard::take_terminal()?;
    let mut terminal = Terminal::new(CrosstermBackend::new(io::BufWriter::new(io::stdout())))?;
    let input = Input::start();
    let colour = theme::wants_colour();
    let mut touched = true;
    while !signals.raised() && !screen.is_over() {
        if with_panics(|panics| panics.as_ref().is_some_and(|panics| !panics.is_empty())) {
            return Err(io::Error::other("a thread panicked"));
        }
        if screen.update() || touched {
            terminal.draw(|frame| paint(screen, frame.buffer_mut(), colour))?;
        }
        touched = match input.events.recv_timeout(TICK) {
            Ok(event) => match event? {
                Event::Key(key) if key.kind == KeyEventKind::Release => false,
                Event::Key(key) if interrupts(key) || screen.key(key).is_break() => break,
                _ => true,
            },
            Err(RecvTimeoutError::Timeout) => false,
            Err(RecvTimeoutError::Disconnected) => break,
        };
    }
    Ok(())
}

/// One frame of `screen`, as a terminal of this size would show it.
pub fn render(screen: &impl Screen, width: u16, height: u16) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    paint(screen, &mut buffer, true);
    buffer
}

/// A frame's characters, line by line.
pub fn to_text(buffer: &Buffer) -> String {
    let mut text = String::new();
    for row in buffer.content.chunks(usize::from(buffer.area.width).max(1)) {
        let mut line = String::new();
        let mut cells = row.iter();
        while let Some(cell) = cells.next() {
            line += cell.symbol();
            // A wide character covers the next cell too.
            if Span::raw(cell.symbol()).width() > 1 {
                cells.next();
            }
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

fn paint(screen: &impl Screen, buffer: &mut Buffer, colour: bool) {
    let area = buffer.area;
    if area.width < SMALLEST.width || area.height < SMALLEST.height {
        let advice = format!("Make the window at least {}×{}, or press q.", SMALLEST.width, SMALLEST.height);
        Paragraph::new(advice).wrap(Wrap { trim: true }).render(area, buffer);
    } else {
        screen.draw(area, buffer);
    }
    if !colour {
        theme::remove_colour(buffer);
    }
}

fn interrupts(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

fn with_panics<T>(action: impl FnOnce(&mut Option<Vec<String>>) -> T) -> T {
    action(&mut PANICS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Holds the terminal. Panic messages wait until it is dropped, since the alternate screen would swallow them.
struct Guard;

impl Guard {
    fn take_terminal() -> io::Result<Guard> {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info: &PanicHookInfo| {
            if with_panics(|panics| panics.as_mut().map(|panics| panics.push(info.to_string()))).is_none() {
                usual(info);
            }
        }));
        terminal::enable_raw_mode()?;
        with_panics(|panics| *panics = Some(Vec::new()));
        let guard = Guard;
        execute!(io::stdout(), terminal::EnterAlternateScreen)?;
        Ok(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // These fail only if the terminal has gone, and then nobody is left to tell.
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
        for message in with_panics(Option::take).unwrap_or_default() {
            let _ = writeln!(io::stderr(), "{message}");
        }
    }
}

/// Reads events on a thread of its own, because a read of a terminal that has hung up may never return.
struct Input {
    events: Receiver<io::Result<Event>>,
    /// The thread ends when this is dropped.
    _wanted: Arc<()>,
}

impl Input {
    fn start() -> Input {
        let (sender, events) = mpsc::channel();
        let input = Input { events, _wanted: Arc::new(()) };
        let wanted = Arc::downgrade(&input._wanted);
        thread::spawn(move || {
            while wanted.strong_count() > 0 {
                let event = event::poll(TICK).and_then(|ready| ready.then(event::read).transpose());
                if event.transpose().is_some_and(|event| sender.send(event).is_err()) {
                    break;
                }
            }
        });
        input
    }
}
