//! The threads that answer tiny_http's requests.
//!
//! Idle threads take turns to receive. One that gets a request makes sure that another is left to receive, and then
//! serves that request's connection alone. So a waiting publish or a stuck client holds up its own connection only, and
//! pipelined requests are handled in the order in which they were sent.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use tiny_http::{Request, Server};

use super::reply::Reply;

/// A thread that finds this many others idle ends.
const MAX_IDLE: usize = 16;
/// The pause before each attempt to accept again.
const ACCEPT_RETRY: Duration = Duration::from_millis(250);
/// A server that no longer accepts still serves the connections that it has, until they have all been silent this long.
const RETIREMENT: Duration = Duration::from_secs(120);
/// How long a stop waits for threads. One that a client holds for longer ends when that client goes.
const GRACE: Duration = Duration::from_secs(1);

/// Stops its threads when dropped.
pub(super) struct Workers {
    shared: Arc<Shared>,
    addr: SocketAddr,
}

struct Shared {
    answer: Box<dyn Fn(&mut Request) -> Reply + Send + Sync>,
    /// Nothing, once stopped.
    running: Mutex<Option<Running>>,
}

struct Running {
    listener: TcpListener,
    /// An accept error ends a server's accepting for good, so each error adds one. The last is the one that accepts.
    servers: Vec<Arc<Server>>,
    threads: Vec<JoinHandle<()>>,
}

/// The threads of one server.
struct Pool {
    shared: Arc<Shared>,
    /// Held by the thread that receives.
    server: Mutex<Weak<Server>>,
    idle: AtomicUsize,
    /// For each connection that a thread is serving, the requests that have come since.
    busy: Mutex<HashMap<Option<SocketAddr>, VecDeque<Request>>>,
}

impl Workers {
    pub fn start(
        listener: TcpListener,
        answer: impl Fn(&mut Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Workers> {
        let addr = listener.local_addr()?;
        let running = Mutex::new(Some(Running { listener, servers: Vec::new(), threads: Vec::new() }));
        let workers = Workers { shared: Arc::new(Shared { answer: Box::new(answer), running }), addr };
        workers.shared.add_server()?;
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let Some(Running { listener, servers, threads }) = lock(&self.shared.running).take() else { return };
        servers.into_iter().for_each(|server| server.unblock());
        drop(listener);
        // tiny_http's own thread closes the port, and a successor may want it at once.
        let done = || threads.iter().all(JoinHandle::is_finished) && TcpListener::bind(self.addr).is_ok();
        let deadline = Instant::now() + GRACE;
        while !done() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        threads.into_iter().filter(JoinHandle::is_finished).for_each(|thread| drop(thread.join()));
    }
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers").finish_non_exhaustive()
    }
}

impl Shared {
    fn add_server(self: &Arc<Self>) -> io::Result<()> {
        let Some(running) = &mut *lock(&self.running) else { return Ok(()) };
        // A connection takes two descriptors and the next accept a third. With fewer, the server would fail at once.
        let spare = (0..3).map(|_| running.listener.try_clone()).collect::<io::Result<Vec<_>>>()?;
        let listener = running.listener.try_clone()?;
        drop(spare);
        let server = Arc::new(Server::from_listener(listener, None).map_err(io::Error::other)?);
        let (shared, weak) = (self.clone(), Mutex::new(Arc::downgrade(&server)));
        running.spawn(Arc::new(Pool { shared, server: weak, idle: AtomicUsize::new(0), busy: Mutex::default() }))?;
        running.servers.push(server);
        Ok(())
    }

    /// Lets go of a server that has been replaced.
    fn retire(&self, server: &Arc<Server>) {
        if let Some(Running { servers, .. }) = &mut *lock(&self.running)
            && let Some(index) = servers.iter().position(|other| Arc::ptr_eq(other, server))
            && index + 1 < servers.len()
        {
            servers.remove(index);
        }
    }
}

impl Running {
    fn spawn(&mut self, pool: Arc<Pool>) -> io::Result<()> {
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().name("streamfence-http".into()).spawn(move || pool.work())?);
        Ok(())
    }
}

impl Pool {
    fn work(self: Arc<Self>) {
        while self.idle.fetch_add(1, SeqCst) < MAX_IDLE {
            let Some(received) = self.receive() else { break };
            if self.idle.fetch_sub(1, SeqCst) == 1
                && let Some(running) = &mut *lock(&self.shared.running)
                && let Err(error) = running.spawn(self.clone())
            {
                log::warn!("management requests must wait, since no thread can be started: {error}");
            }
            match received {
                Ok(request) => self.serve_connection(request),
                Err(_) => self.accept_again(),
            }
        }
        self.idle.fetch_sub(1, SeqCst);
    }

    /// The next request of a connection that no thread is serving, or an accept error. Nothing means stop.
    fn receive(&self) -> Option<io::Result<Request>> {
        let mut turn = lock(&self.server);
        loop {
            let server = turn.upgrade()?;
            match server.recv_timeout(RETIREMENT) {
                Ok(Some(request)) => match lock(&self.busy).entry(request.remote_addr().copied()) {
                    Entry::Occupied(mut later) => later.get_mut().push_back(request),
                    Entry::Vacant(connection) => {
                        connection.insert(VecDeque::new());
                        return Some(Ok(request));
                    }
                },
                Ok(None) if lock(&self.shared.running).is_none() => drop(mem::take(&mut *turn)),
                Ok(None) => self.shared.retire(&server),
                Err(error) => return Some(Err(error)),
            }
        }
    }

    fn serve_connection(&self, first: Request) {
        let peer = first.remote_addr().copied();
        let (mut next, mut reading) = (Some(first), true);
        while let Some(mut request) = next {
            if reading {
                reading = (self.shared.answer)(&mut request).send(request).is_ok();
            } else {
                // Dropping the request itself would try to write a reply, and time out again.
                drop(request.into_writer());
            }
            let mut busy = lock(&self.busy);
            next = busy.get_mut(&peer).and_then(VecDeque::pop_front);
            if next.is_none() {
                busy.remove(&peer);
            }
        }
    }

    /// The listener stays open meanwhile, so new clients wait in its backlog.
    fn accept_again(&self) {
        thread::sleep(ACCEPT_RETRY);
        while self.shared.add_server().is_err() {
            thread::sleep(ACCEPT_RETRY);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpStream;

    use super::*;

    fn ask(connection: &mut BufReader<TcpStream>) {
        connection.get_mut().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        assert!(connection.lines().any(|line| line.unwrap() == "hello"));
    }

    #[test]
    fn old_and_new_connections_are_served_after_an_accept_error() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (addr, same_socket) = (listener.local_addr().unwrap(), listener.try_clone().unwrap());
        let connect = || {
            let stream = TcpStream::connect(addr).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            BufReader::new(stream)
        };
        let mut old = connect();
        // The first accept finds that connection, and the second fails.
        listener.set_nonblocking(true).unwrap();
        let workers = Workers::start(listener, |_| Reply::text(200, "text/plain", "hello\n")).unwrap();
        let deadline = Instant::now() + Duration::from_secs(30);
        while lock(&workers.shared.running).as_ref().unwrap().servers.len() < 2 {
            assert!(Instant::now() < deadline, "no second server");
            thread::sleep(Duration::from_millis(5));
        }
        same_socket.set_nonblocking(false).unwrap();
        drop(same_socket);
        ask(&mut connect());
        ask(&mut old);

        let shared = Arc::downgrade(&workers.shared);
        drop(workers);
        assert!(shared.upgrade().is_none(), "a thread is left");
    }
}
