//! mio, sockets, TLS and write workers. This moves bytes for the engine and decides nothing.

mod kernel;
mod listener;
mod socket;
#[cfg(feature = "tls")]
mod tls;
mod workers;

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token, Waker};

pub(crate) use self::listener::Listener;
use self::socket::{Buffers, Socket};
use self::workers::Workers;
use crate::engine::{Engine, LOCAL_WAVE, Transport, WriteJob};

const LISTENER: Token = Token(usize::MAX - 1);
const WAKER: Token = Token(usize::MAX - 2);
const ACCEPTS_PER_TURN: usize = 256;

/// How each accepted connection is secured.
#[cfg(feature = "tls")]
pub(crate) type Security = Option<std::sync::Arc<rustls::ServerConfig>>;
#[cfg(not(feature = "tls"))]
pub(crate) type Security = Option<std::convert::Infallible>;

pub(crate) struct Net {
    poll: Poll,
    events: Events,
    listener: Option<Listener>,
    security: Security,
    /// By the engine's key for the connection.
    sockets: Vec<Option<Socket>>,
    /// Sockets that may have input. Readiness is told once, so one stays here until a read comes up short.
    readable: Vec<usize>,
    buffers: Buffers,
    workers: Option<Workers>,
}

impl Net {
    pub fn new(mut listener: Listener, security: Security, sender_threads: usize) -> io::Result<(Net, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        poll.registry().register(&mut listener.socket, LISTENER, Interest::READABLE)?;
        let net = Net {
            poll,
            events: Events::with_capacity(1024),
            listener: Some(listener),
            security,
            sockets: Vec::new(),
            readable: Vec::new(),
            buffers: Buffers::new(),
            workers: Workers::start(sender_threads)?,
        };
        Ok((net, waker))
    }

    /// Sleeps until a socket is ready, the waker is woken, or `timeout` has passed.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let accept =
            self.listener.as_ref().and_then(Listener::due).map(|at| at.saturating_duration_since(Instant::now()));
        let unread = (!self.readable.is_empty()).then_some(Duration::ZERO);
        match self.poll.poll(&mut self.events, [timeout, accept, unread].into_iter().flatten().min()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }

    /// Tells the engine what the sockets have. Each gets one read, so that none can keep the others waiting.
    pub fn read(&mut self, engine: &mut Engine) {
        for key in engine.take_runnable() {
            self.readable.extend(
                self.sockets.get(key).is_some_and(|it| it.as_ref().is_some_and(|it| it.readable)).then_some(key),
            );
        }
        for event in &self.events {
            let key = event.token().0;
            if let Some(Some(socket)) = self.sockets.get_mut(key) {
                socket.ending |= event.is_read_closed() || event.is_error();
                if (event.is_readable() || socket.ending) && !std::mem::replace(&mut socket.readable, true) {
                    self.readable.push(key);
                }
                if event.is_writable() || socket.ending {
                    socket.writable();
                    engine.writable(key);
                }
            } else if event.token() == LISTENER {
                self.listener.iter_mut().for_each(Listener::wake);
            }
        }
        self.readable.retain(|&key| {
            let Some(Some(socket)) = self.sockets.get_mut(key).filter(|_| engine.wants_input(key)) else {
                return false;
            };
            match socket.read(&mut self.buffers) {
                Ok([]) => {}
                Ok(bytes) => engine.receive(key, bytes),
                Err(_) => engine.hang_up(key),
            }
            socket.readable
        });
        self.listener.take_if(|_| !engine.is_accepting());
        self.accept(engine);
    }

    fn accept(&mut self, engine: &mut Engine) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some((stream, peer)) = self.listener.as_mut().and_then(Listener::accept) else { return };
            self.adopt(stream, peer, engine);
        }
    }

    fn adopt(&mut self, mut stream: mio::net::TcpStream, peer: SocketAddr, engine: &mut Engine) {
        let Some(key) = engine.accept(peer) else { return };
        self.sockets.resize_with(self.sockets.len().max(key + 1), || None);
        let registered =
            self.poll.registry().register(&mut stream, Token(key), Interest::READABLE | Interest::WRITABLE);
        match registered.and_then(|()| Socket::new(stream, &self.security)) {
            Ok(socket) => self.sockets[key] = Some(socket),
            Err(_) => engine.hang_up(key),
        }
    }

    fn socket(&mut self, key: usize) -> Option<&mut Socket> {
        self.sockets.get_mut(key)?.as_mut()
    }
}

impl Transport for Net {
    fn wave(&self) -> usize {
        if self.workers.is_some() { workers::WAVE } else { LOCAL_WAVE }
    }

    fn write(&mut self, jobs: &mut Vec<WriteJob>) {
        if let Some(workers) = self.workers.as_ref().filter(|_| jobs.len() >= workers::WORTHWHILE) {
            return workers.write(jobs, &mut self.sockets);
        }
        for job in jobs {
            Socket::perform(self.socket(job.connection), job);
        }
    }

    fn room(&mut self, connection: usize) -> usize {
        self.socket(connection).and_then(|socket| kernel::room(&socket.stream)).unwrap_or(0)
    }

    fn is_moving(&mut self, connection: usize) -> bool {
        self.socket(connection).is_some_and(Socket::is_moving)
    }

    fn finish(&mut self, connection: usize) {
        self.socket(connection).into_iter().for_each(Socket::finish);
    }

    fn close(&mut self, connection: usize) {
        // A child process may share the descriptor for a moment, and would keep it in the poll under a reused key.
        if let Some(mut socket) = self.sockets.get_mut(connection).and_then(Option::take) {
            let _ = self.poll.registry().deregister(&mut socket.stream);
        }
    }
}
