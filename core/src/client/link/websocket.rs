//! The WebSocket transport. It has no thread: what the caller does not ask for stays in the kernel.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::{Endpoint, Frame, Link, MAX_INCOMING, Terms, Waiter, closed, http_refusal, timed_out};

/// Small, since a process may hold thousands of clients.
const READ_BUFFER: usize = 8 * 1024;

pub(super) fn dial(endpoint: &Endpoint) -> io::Result<(Box<dyn Link>, Terms)> {
    let host = endpoint.host.trim_matches(['[', ']']);
    let mut attempts = (host, endpoint.port).to_socket_addrs()?.map(|address| connect(endpoint, address));
    let first = attempts.next().unwrap_or_else(|| Err(io::Error::other("the host has no address")));
    let socket = Arc::new(first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))?);
    let tcp = Tcp { socket, blocking: true, heard: Instant::now() };
    #[cfg(feature = "tls")]
    if let Some(trust) = &endpoint.trust {
        return handshake(endpoint, trust.wrap(host, tcp)?);
    }
    handshake(endpoint, tcp)
}

fn connect(endpoint: &Endpoint, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(bytes) = endpoint.receive_buffer {
        socket.set_recv_buffer_size(bytes)?;
    }
    socket.connect_timeout(&address.into(), endpoint.timeout)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_read_timeout(Some(endpoint.timeout))?;
    socket.set_write_timeout(Some(endpoint.timeout))?;
    Ok(socket.into())
}

fn handshake(endpoint: &Endpoint, stream: impl Stream) -> io::Result<(Box<dyn Link>, Terms)> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        // Only `flush` writes, so that queueing cannot block.
        .write_buffer_size(usize::MAX - 1)
        .max_frame_size(Some(MAX_INCOMING))
        .max_message_size(Some(MAX_INCOMING));
    let url = endpoint.url("ws", "websocket");
    let (mut socket, _) =
        tungstenite::client::client_with_config(url, stream, Some(config)).map_err(|error| match error {
            HandshakeError::Interrupted(_) => timed_out(),
            HandshakeError::Failure(error) => to_io(error),
        })?;
    let first = socket.read().map_err(to_io)?;
    let terms = Terms::parse(first.to_text().ok().map(|text| Frame::Text(text.to_owned())))?;
    Ok((Box::new(socket), terms))
}

impl<S: Stream> Link for WebSocket<S> {
    fn read(&mut self) -> io::Result<Option<Frame>> {
        self.get_mut().tcp_mut().set_blocking(false)?;
        loop {
            match WebSocket::read(self) {
                Ok(Message::Text(text)) => return Ok(Some(Frame::Text(text.as_str().to_owned()))),
                Ok(Message::Binary(bytes)) => return Ok(Some(Frame::Binary(bytes.into()))),
                Ok(Message::Close(_)) => return Err(closed()),
                Ok(_) => {}
                Err(error) if would_block(&error) => return Ok(None),
                Err(error) => return Err(to_io(error)),
            }
        }
    }

    fn queue(&mut self, frame: Frame) -> io::Result<()> {
        let message = match frame {
            Frame::Text(text) => Message::text(text),
            Frame::Binary(bytes) => Message::binary(bytes),
        };
        self.write(message).map_err(to_io)
    }

    fn weight(&self, attachment: usize) -> usize {
        attachment
    }

    fn flush(&mut self, block: bool) -> io::Result<bool> {
        self.get_mut().tcp_mut().set_blocking(block)?;
        match WebSocket::flush(self) {
            Err(error) if !block && would_block(&error) => Ok(false),
            outcome => outcome.map(|()| true).map_err(to_io),
        }
    }

    fn waiter(&mut self) -> Waiter {
        let tcp = self.get_mut().tcp_mut();
        // A failure here or below only ends the wait early, and the next read reports a broken socket.
        let _ = tcp.set_blocking(true);
        let socket = tcp.socket.clone();
        Box::new(move |time| drop(socket.set_read_timeout(Some(time)).and_then(|()| socket.peek(&mut [0]))))
    }

    fn heard(&self) -> Instant {
        self.get_ref().tcp().heard
    }

    fn close(&mut self, patience: Duration) -> io::Result<()> {
        let start = Instant::now();
        self.get_mut().tcp_mut().set_blocking(false)?;
        let _ = WebSocket::close(self, None);
        // Closing with input unread would reset the connection, and the server could miss the last acks.
        while let Some(left) = patience.checked_sub(start.elapsed()) {
            match Link::flush(self, false).and_then(|_| Link::read(self)) {
                Ok(Some(_)) => {}
                Ok(None) => self.waiter()(left),
                Err(_) => return Ok(()),
            }
        }
        Err(timed_out())
    }
}

fn would_block(error: &tungstenite::Error) -> bool {
    matches!(error, tungstenite::Error::Io(error) if error.kind() == ErrorKind::WouldBlock)
}

fn to_io(error: tungstenite::Error) -> io::Error {
    use tungstenite::Error::{AlreadyClosed, ConnectionClosed, Http, Io, Protocol};
    use tungstenite::error::ProtocolError::ResetWithoutClosingHandshake;
    match error {
        error if would_block(&error) => timed_out(),
        Io(error) => error,
        AlreadyClosed | ConnectionClosed | Protocol(ResetWithoutClosingHandshake) => closed(),
        Http(response) => http_refusal(response.status().as_u16(), response.body().as_deref().unwrap_or_default()),
        error => io::Error::other(error.to_string()),
    }
}

/// A TCP connection, bare or under TLS.
trait Stream: Read + Write + Send + 'static {
    fn tcp(&self) -> &Tcp;
    fn tcp_mut(&mut self) -> &mut Tcp;
}

/// The socket changes mode as needed, which spares each client a second descriptor for a selector.
struct Tcp {
    socket: Arc<TcpStream>,
    blocking: bool,
    heard: Instant,
}

impl Tcp {
    fn set_blocking(&mut self, blocking: bool) -> io::Result<()> {
        if self.blocking != blocking {
            self.socket.set_nonblocking(!blocking)?;
            self.blocking = blocking;
        }
        Ok(())
    }
}

impl Read for Tcp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        uninterrupted(|| (&*self.socket).read(buffer)).inspect(|_| self.heard = Instant::now())
    }
}

impl Write for Tcp {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        uninterrupted(|| (&*self.socket).write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A signal ends a call on a socket with a timeout, whatever its handler asks for.
fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

impl Stream for Tcp {
    fn tcp(&self) -> &Tcp {
        self
    }

    fn tcp_mut(&mut self) -> &mut Tcp {
        self
    }
}

#[cfg(feature = "tls")]
impl Stream for rustls::StreamOwned<rustls::ClientConnection, Tcp> {
    fn tcp(&self) -> &Tcp {
        &self.sock
    }

    fn tcp_mut(&mut self) -> &mut Tcp {
        &mut self.sock
    }
}
