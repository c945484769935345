//! The management port: metrics, health, lanes, consumers and publishing over HTTP.

mod guard;
mod publish;
mod reply;
mod routes;
mod workers;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use self::guard::Guard;
use self::routes::Api;
use self::workers::Workers;
use super::{Handle, StartError};
use crate::config::{ManagementPort, Spec};

/// How long a client may leave a reply unread, or stay silent before the system probes it.
const PATIENCE: Duration = Duration::from_secs(30);

/// Serves until it is dropped.
#[derive(Debug)]
pub(super) struct Management {
    addr: SocketAddr,
    _workers: Workers,
}

impl Management {
    /// Gives nothing if the port is off.
    pub fn start(spec: &Spec, handle: Handle) -> Result<Option<Management>, StartError> {
        let port = match spec.management_port {
            ManagementPort::Off => return Ok(None),
            ManagementPort::Auto => 0,
            ManagementPort::Fixed(port) => port,
        };
        let host = spec.management_host.as_str();
        let start = || {
            let listener = listen(host, port)?;
            let addr = listener.local_addr()?;
            let api = Api { guard: Guard::new(spec, addr), handle };
            let _workers = Workers::start(listener, move |request| api.answer(request))?;
            Ok(Some(Management { addr, _workers }))
        };
        start().map_err(|source| StartError::Bind { address: format!("{host}:{port} (managementPort)"), source })
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }
}

/// tiny_http never shows us the sockets that it accepts, so they inherit their options from the listener.
fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((host, port))?;
    let socket = SockRef::from(&listener);
    socket.set_tcp_nodelay(true)?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PATIENCE))?;
    Ok(listener)
}

/// The values of every header with this name.
fn headers<'a>(request: &'a tiny_http::Request, name: &'static str) -> impl Iterator<Item = &'a str> {
    request.headers().iter().filter(move |header| header.field.equiv(name)).map(|header| header.value.as_str())
}

/// Whether the client offers an upgrade, as Java's does by default. tiny_http then hands over the raw stream as the
/// body, and closes the connection after the reply.
fn offers_upgrade(request: &tiny_http::Request) -> bool {
    headers(request, "Connection").next().is_some_and(|value| value.to_ascii_lowercase().contains("upgrade"))
}
