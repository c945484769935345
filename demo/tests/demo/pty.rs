//! A program in a pseudo-terminal, whose screen a terminal emulator keeps.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(60);

pub struct Session {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    emulator: Arc<Mutex<vt100::Parser>>,
    first_modes: String,
    /// The program's working and temporary directory.
    pub directory: TempDir,
}

impl Session {
    pub fn start(mut command: CommandBuilder) -> Session {
        let directory = tempfile::tempdir().unwrap();
        command.env("TMPDIR", directory.path());
        command.cwd(directory.path());
        let pair = portable_pty::native_pty_system().openpty(PtySize::default()).unwrap();
        let first_modes = format!("{:?}", pair.master.get_termios());
        let child = pair.slave.spawn_command(command).unwrap();
        let emulator = Arc::new(Mutex::new(vt100::Parser::default()));
        let (mut output, screen) = (pair.master.try_clone_reader().unwrap(), emulator.clone());
        thread::spawn(move || {
            let mut bytes = [0; 8192];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().process(&bytes[..count]);
            }
        });
        Session {
            child,
            keyboard: pair.master.take_writer().unwrap(),
            master: pair.master,
            emulator,
            first_modes,
            directory,
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.process_id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// The emulator never shrinks, so it holds whatever was drawn for the size before.
    pub fn resize(&self, cols: u16, rows: u16) {
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.emulator.lock().unwrap().screen().clone()
    }

    /// Waits until the screen holds `text`, and returns all that it holds.
    pub fn see(&self, text: &str) -> String {
        self.wait(text, |screen| screen.contents().contains(text)).contents()
    }

    pub fn wait(&self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) -> vt100::Screen {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(start.elapsed() < DEADLINE, "never saw {what:?} in:\n{}", screen.contents());
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits for the end, checks that the terminal is as it was found, and says whether the program succeeded.
    pub fn end(&mut self) -> bool {
        self.wait("the terminal restored", |screen| !screen.alternate_screen() && !screen.hide_cursor());
        let success = self.child.wait().unwrap().success();
        assert_eq!(format!("{:?}", self.master.get_termios()), self.first_modes);
        success
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
