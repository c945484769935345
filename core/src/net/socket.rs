//! One connection's reads and writes.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;
use socket2::SockRef;

use super::{Security, kernel};
use crate::engine::{Outbox, WriteJob, Wrote};

/// The most that one connection is read in a turn.
const READ_SIZE: usize = 512 << 10;
/// Systems take at least this many slices in one write.
const MAX_SLICES: usize = 1024;

/// What all connections read through, so that an idle one owns no buffer.
pub(super) struct Buffers {
    raw: Vec<u8>,
    #[cfg(feature = "tls")]
    plain: Vec<u8>,
}

impl Buffers {
    pub fn new() -> Buffers {
        Buffers {
            raw: vec![0; READ_SIZE],
            #[cfg(feature = "tls")]
            plain: Vec::new(),
        }
    }
}

pub(super) struct Socket {
    pub stream: TcpStream,
    /// It may have input that has not been read.
    pub readable: bool,
    /// The peer's end or an error waits behind the input, so a short read is not the last.
    pub ending: bool,
    written: u64,
    /// The last write told the kernel that another would follow.
    corked: bool,
    /// How much the peer had acknowledged at the last look, if the kernel then held more for it.
    acknowledged: Option<u64>,
    #[cfg(feature = "tls")]
    tls: Option<Box<super::tls::Tls>>,
}

/// The stream as a writer that never raises `SIGPIPE`, which would end a host program that does not ignore it.
pub(super) struct Wire<'a> {
    stream: &'a TcpStream,
    more: bool,
    written: &'a mut u64,
}

impl Socket {
    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub fn new(stream: TcpStream, security: &Security) -> io::Result<Socket> {
        Ok(Socket {
            stream,
            readable: false,
            ending: false,
            written: 0,
            corked: false,
            acknowledged: None,
            #[cfg(feature = "tls")]
            tls: security.clone().map(super::tls::Tls::new).transpose()?,
        })
    }

    /// Reads once. The end of the stream is an error, and no bytes are not.
    pub fn read<'a>(&mut self, buffers: &'a mut Buffers) -> io::Result<&'a mut [u8]> {
        let count = match self.stream.read(&mut buffers.raw) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(&mut []),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            result => result,
        };
        // epoll tells of any input that comes after a short read, which saves the read that would say there is none.
        let short_is_last = cfg!(target_os = "linux") && !self.ending;
        self.readable = count.as_ref().is_ok_and(|count| *count == READ_SIZE || (*count > 0 && !short_is_last));
        let input = &mut buffers.raw[..count?];
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            let result = tls.decrypt(input, &mut buffers.plain);
            self.writable();
            return result.map(|()| &mut buffers.plain[..]);
        }
        Ok(input)
    }

    /// Sends what TLS has of its own to send. A failure shows in the next read or write.
    pub fn writable(&mut self) {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            let _ = tls.flush(&mut Wire { stream: &self.stream, more: false, written: &mut self.written });
        }
    }

    pub fn perform(socket: Option<&mut Socket>, job: &mut WriteJob) {
        let Some(socket) = socket else { return job.result = Wrote::Failed };
        let before = socket.written;
        if std::mem::replace(&mut socket.corked, job.more) && job.outbox.is_empty() {
            // Setting this again sends what the kernel holds back.
            let _ = socket.stream.set_nodelay(true);
        }
        job.result = match socket.write(&mut job.outbox, job.more) {
            Ok(()) => Wrote::All,
            Err(error) if error.kind() != ErrorKind::WouldBlock => Wrote::Failed,
            Err(_) if socket.written > before => Wrote::Some,
            Err(_) => Wrote::Nothing,
        };
    }

    pub fn finish(&mut self) {
        #[cfg(feature = "tls")]
        self.tls.iter_mut().for_each(|tls| tls.close());
        self.writable();
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    pub fn is_moving(&mut self) -> bool {
        let Some(unacknowledged) = kernel::unacknowledged(&self.stream) else { return false };
        let acknowledged = self.written.saturating_sub(unacknowledged);
        // Our own pings are no backlog.
        let before = std::mem::replace(&mut self.acknowledged, (unacknowledged > 256).then_some(acknowledged));
        before.is_some_and(|before| acknowledged > before)
    }

    fn write(&mut self, outbox: &mut Outbox, more: bool) -> io::Result<()> {
        let mut wire = Wire { stream: &self.stream, more, written: &mut self.written };
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.write(outbox, &mut wire);
        }
        while !outbox.is_empty() {
            pour(outbox, &mut wire)?;
        }
        Ok(())
    }
}

/// Makes one write from the front of an outbox, and tells how much it took.
pub(super) fn pour(outbox: &mut Outbox, sink: &mut impl Write) -> io::Result<usize> {
    let count = match outbox.slices().next().filter(|_| outbox.slices().len() == 1) {
        Some(only) => sink.write(only),
        None => sink.write_vectored(&outbox.slices().take(MAX_SLICES).map(IoSlice::new).collect::<Vec<_>>()),
    }?;
    outbox.consume(count);
    Ok(count)
}

impl Wire<'_> {
    fn send(&mut self, send: impl Fn(&socket2::Socket, i32) -> io::Result<usize>) -> io::Result<usize> {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        let flags = libc::MSG_NOSIGNAL | if self.more { libc::MSG_MORE } else { 0 };
        // Apple's sockets inherit SO_NOSIGPIPE from the listener, and Windows has no such signal.
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        let (flags, _) = (0, self.more);
        loop {
            match self.stream.try_io(|| send(&SockRef::from(self.stream), flags)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                result => return result.inspect(|count| *self.written += *count as u64),
            }
        }
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(|socket, flags| socket.send_with_flags(bytes, flags))
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(|socket, flags| socket.send_vectored_with_flags(slices, flags))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
