//! Sockets in memory, with bounded buffers.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;

use crate::engine::{Engine, Transport, WriteJob, Wrote};

#[derive(Default)]
pub(super) struct Network {
    /// Every socket that there has been. Its index is its client's port.
    pub sockets: Vec<Socket>,
    /// How many writes the engine prepares at once, beyond one.
    pub extra_writers: usize,
    /// Input reaches the engine in pieces of any size.
    pub splits_input: bool,
    /// The open sockets, by the engine's key.
    open: BTreeMap<usize, usize>,
    accepted: usize,
}

#[derive(Default)]
pub(super) struct Socket {
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    /// The server has ended its direction.
    pub finished: bool,
    capacity: usize,
    reset: bool,
    full: bool,
    moved: bool,
}

impl Socket {
    pub fn read(&mut self, most: usize) -> Vec<u8> {
        let count = most.min(self.to_client.len());
        self.moved |= count > 0 && count < self.to_client.len();
        self.to_client.drain(..count).collect()
    }

    /// Breaks the stream, and loses what was on its way to the client.
    pub fn reset(&mut self) {
        self.reset = true;
        self.to_client.clear();
    }
}

impl Network {
    /// Opens a socket that holds `capacity` bytes which its client has not read.
    pub fn dial(&mut self, capacity: usize) -> usize {
        self.sockets.push(Socket { capacity, ..Socket::default() });
        self.sockets.len() - 1
    }

    /// Ends the server's side of every socket, as the end of its process does.
    pub fn close_all(&mut self) {
        self.sockets.iter_mut().for_each(|socket| socket.finished = true);
        self.accepted = self.sockets.len();
        self.open.clear();
    }

    pub fn open_sockets(&self) -> usize {
        self.open.len()
    }

    /// Tells the engine what the sockets have, and whether that was anything.
    pub fn deliver(&mut self, engine: &mut Engine, rng: &mut Rng) -> bool {
        let mut busy = !engine.take_runnable().is_empty();
        let mut ready: Vec<_> = self.open.iter().collect();
        rng.shuffle(&mut ready);
        for (&key, &index) in ready {
            let socket = &mut self.sockets[index];
            if socket.full && socket.to_client.len() < socket.capacity {
                (socket.full, busy) = (false, true);
                engine.writable(key);
            }
            if !engine.wants_input(key) {
                continue;
            }
            let length = socket.to_server.len().min(64 << 10);
            if length > 0 {
                let count = if self.splits_input && rng.u8(..4) == 0 { rng.usize(1..=length) } else { length };
                engine.receive(key, &mut socket.to_server.drain(..count).collect::<Vec<_>>());
            } else if socket.reset {
                engine.hang_up(key);
            }
            busy |= length > 0 || socket.reset;
        }
        for index in self.accepted..self.sockets.len() {
            match engine.accept(SocketAddr::from(([127, 0, 0, 1], index as u16))) {
                Some(key) => assert!(self.open.insert(key, index).is_none(), "the key {key} is in use"),
                None => self.sockets[index].finished = true,
            }
            (self.accepted, busy) = (index + 1, true);
        }
        busy
    }

    fn socket(&mut self, key: usize) -> &mut Socket {
        &mut self.sockets[self.open[&key]]
    }
}

impl Transport for Network {
    fn wave(&self) -> usize {
        1 + self.extra_writers
    }

    fn write(&mut self, jobs: &mut Vec<WriteJob>) {
        for job in jobs {
            let socket = self.socket(job.connection);
            assert!(!socket.finished || job.outbox.is_empty(), "a write follows the end of the stream");
            let before = socket.to_client.len();
            for slice in job.outbox.slices() {
                socket.to_client.extend_from_slice(&slice[..slice.len().min(socket.capacity - socket.to_client.len())]);
            }
            let written = socket.to_client.len() - before;
            job.outbox.consume(written);
            socket.full = !job.outbox.is_empty();
            job.result = match (socket.reset, socket.full) {
                (true, _) => Wrote::Failed,
                (_, false) => Wrote::All,
                _ if written > 0 => Wrote::Some,
                _ => Wrote::Nothing,
            };
        }
    }

    fn room(&mut self, connection: usize) -> usize {
        let socket = self.socket(connection);
        socket.capacity - socket.to_client.len()
    }

    fn is_moving(&mut self, connection: usize) -> bool {
        std::mem::take(&mut self.socket(connection).moved)
    }

    fn finish(&mut self, connection: usize) {
        self.socket(connection).finished = true;
    }

    fn close(&mut self, connection: usize) {
        self.finish(connection);
        self.open.remove(&connection);
    }
}
