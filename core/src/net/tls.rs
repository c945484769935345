//! TLS between a socket and the engine.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

use super::socket::{Wire, pour};
use crate::engine::Outbox;

pub(super) struct Tls(ServerConnection);

impl Tls {
    pub fn new(config: Arc<ServerConfig>) -> io::Result<Box<Tls>> {
        ServerConnection::new(config).map(|connection| Box::new(Tls(connection))).map_err(io::Error::other)
    }

    /// Replaces `plain` with what `input` completes.
    pub fn decrypt(&mut self, mut input: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        plain.clear();
        // It takes nothing after the peer's goodbye.
        while !input.is_empty() && self.0.read_tls(&mut input)? > 0 {
            self.0.process_new_packets().map_err(io::Error::other)?;
            match self.0.reader().read_to_end(plain) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes an outbox. It is not done while records wait here, so they count as backlog and the lanes stay shut.
    pub fn write(&mut self, outbox: &mut Outbox, wire: &mut Wire) -> io::Result<()> {
        self.flush(wire)?;
        while !outbox.is_empty() {
            if pour(outbox, &mut self.0.writer())? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            self.flush(wire)?;
        }
        Ok(())
    }

    pub fn flush(&mut self, wire: &mut Wire) -> io::Result<()> {
        while self.0.wants_write() {
            self.0.write_tls(wire)?;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.0.send_close_notify();
    }
}
