//! A TCP proxy on loopback that misbehaves on request.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use socket2::SockRef;

/// Forwards connections to one server. Dropping it cuts them and closes its port.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    target: Mutex<SocketAddr>,
    pipes: Mutex<Vec<Weak<Pipe>>>,
    /// Blackholed connections stay open, even after one side has closed, until they are cut.
    holes: Mutex<Vec<Arc<Pipe>>>,
    refusing: AtomicBool,
    stopped: AtomicBool,
    bytes_per_second: AtomicU64,
}

#[derive(Debug)]
struct Pipe {
    client: TcpStream,
    server: TcpStream,
    blackholed: AtomicBool,
}

impl Proxy {
    /// Starts on a free port.
    pub fn start(target: SocketAddr) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            target: Mutex::new(target),
            pipes: Mutex::default(),
            holes: Mutex::default(),
            refusing: false.into(),
            stopped: false.into(),
            bytes_per_second: 0.into(),
        });
        let proxy = Proxy { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.stopped.load(SeqCst)).flatten() {
                shared.admit(client);
            }
        });
        proxy
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every open connection, and both sides notice.
    pub fn cut(&self) {
        for pipe in self.shared.open_pipes() {
            pipe.close();
        }
        self.shared.holes.lock().unwrap().clear();
    }

    /// Makes every open connection swallow all that it is given, so that neither side notices. New ones work.
    pub fn blackhole(&self) {
        let fresh = self.shared.open_pipes().into_iter().filter(|pipe| !pipe.blackholed.swap(true, SeqCst));
        self.shared.holes.lock().unwrap().extend(fresh);
    }

    /// While true, new connections are closed at once. With [`cut`](Self::cut), this keeps a client away.
    pub fn refuse(&self, refusing: bool) {
        self.shared.refusing.store(refusing, SeqCst);
    }

    /// Limits what each connection carries toward its client. Zero lifts the limit.
    pub fn throttle(&self, bytes_per_second: u64) {
        self.shared.bytes_per_second.store(bytes_per_second, SeqCst);
    }

    /// Sends new connections to another server, as after a restart on a new port.
    pub fn retarget(&self, target: SocketAddr) {
        *self.shared.target.lock().unwrap() = target;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.refuse(true);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
        self.cut();
    }
}

impl Shared {
    fn admit(self: &Arc<Self>, client: TcpStream) {
        // Held throughout, so that no connection slips in between a `refuse` and a `cut`.
        let mut pipes = self.pipes.lock().unwrap();
        if self.refusing.load(SeqCst) {
            return;
        }
        let Ok(server) = TcpStream::connect(*self.target.lock().unwrap()) else { return };
        // A small buffer lets a slow client's backlog reach the server.
        let _ = SockRef::from(&server).set_recv_buffer_size(64 * 1024);
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let pipe = Arc::new(Pipe { client, server, blackholed: false.into() });
        pipes.retain(|pipe| pipe.strong_count() > 0);
        pipes.push(Arc::downgrade(&pipe));
        for toward_client in [false, true] {
            let (shared, pipe) = (self.clone(), pipe.clone());
            thread::spawn(move || shared.pump(&pipe, toward_client));
        }
    }

    fn pump(&self, pipe: &Pipe, toward_client: bool) {
        let (mut from, mut to) =
            if toward_client { (&pipe.server, &pipe.client) } else { (&pipe.client, &pipe.server) };
        let mut buffer = [0; 16 * 1024];
        loop {
            let rate = if toward_client { self.bytes_per_second.load(SeqCst) } else { 0 };
            let chunk = if rate == 0 { buffer.len() } else { (rate as usize / 50).clamp(1, buffer.len()) };
            let count = from.read(&mut buffer[..chunk]).unwrap_or(0);
            match (count, pipe.blackholed.load(SeqCst)) {
                (0, true) => return,
                (_, true) => {}
                (0, false) => return drop(to.shutdown(Shutdown::Write)),
                (_, false) if to.write_all(&buffer[..count]).is_err() => return,
                (_, false) if rate > 0 => thread::sleep(Duration::from_secs_f64(count as f64 / rate as f64)),
                (_, false) => {}
            }
        }
    }

    fn open_pipes(&self) -> Vec<Arc<Pipe>> {
        self.pipes.lock().unwrap().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Pipe {
    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
