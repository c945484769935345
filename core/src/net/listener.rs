//! The listening socket, and the options that its connections get.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use socket2::{Domain, SockRef, Socket, Type};

/// Deep enough for thousands of clients that reconnect at once. The system may cap it.
const BACKLOG: i32 = 16_384;
const RETRY: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(60);
/// Descriptors that clients cannot take, so that health checks, spill files and reloads work when the rest are gone.
const RESERVE: usize = 16;
/// Linux hands a listener's options down, which spares two system calls for each connection.
const INHERITED: bool = cfg!(any(target_os = "linux", target_os = "android"));

#[derive(Debug)]
pub(crate) struct Listener {
    pub(super) socket: TcpListener,
    /// When to accept next. Readiness is told once, so after an error only a timer can bring us back.
    due: Option<Instant>,
    warned: Option<Instant>,
    /// Held while accepting, and given up at an error. Accepting starts again only when it can be had whole.
    reserve: Vec<Socket>,
}

impl Listener {
    /// Binds the first of the host's addresses that can be bound.
    pub fn bind(host: &str, port: u16) -> io::Result<Listener> {
        let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            result = listen(address);
            if !result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AddrInUse) {
                break;
            }
        }
        let socket = TcpListener::from_std(result?.into());
        let mut listener = Listener { socket, due: None, warned: None, reserve: Vec::new() };
        listener.fill_reserve().map(|()| listener)
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn wake(&mut self) {
        self.due.get_or_insert_with(Instant::now);
    }

    pub(super) fn accept(&mut self) -> Option<(TcpStream, SocketAddr)> {
        use io::ErrorKind::{ConnectionAborted, Interrupted, WouldBlock};
        let now = self.due.map(|due| (due, Instant::now())).filter(|(due, now)| due <= now)?.1;
        match self.fill_reserve().and_then(|()| self.socket.accept()) {
            Ok(accepted) if INHERITED || tune(&SockRef::from(&accepted.0)).is_ok() => return Some(accepted),
            Ok(_) => {}
            Err(error) if matches!(error.kind(), ConnectionAborted | Interrupted) => {}
            Err(error) if error.kind() == WouldBlock => self.due = None,
            Err(error) => {
                self.reserve.clear();
                self.due = Some(now + RETRY);
                if self.warned.is_none_or(|warned| now - warned >= WARN_EVERY) {
                    self.warned = Some(now);
                    log::warn!(
                        "new clients must wait: {error}; raise the limit on open files, or lower maxConnections"
                    );
                }
            }
        }
        None
    }

    fn fill_reserve(&mut self) -> io::Result<()> {
        while self.reserve.len() < RESERVE {
            self.reserve.push(SockRef::from(&self.socket).try_clone()?);
        }
        Ok(())
    }
}

fn listen(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this would let another program take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    tune(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Keeps the kernel's unsent backlog small. Otherwise megabytes queue there before a lane's policy can act.
fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if socket.set_tcp_notsent_lowat(32 << 10).is_ok() {
        return Ok(());
    }
    socket.set_send_buffer_size(64 << 10)
}
