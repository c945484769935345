//! What Linux tells of a socket's sending. Other systems give no answer, and the server does without.

use mio::net::TcpStream;

/// How many written bytes the kernel holds that the peer has not acknowledged.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no dependency wraps SIOCOUTQ, and nothing else shows a slow link to be moving")]
pub(super) fn unacknowledged(stream: &TcpStream) -> Option<u64> {
    use std::os::fd::AsRawFd;
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open while `stream` is borrowed, and this request writes one int through the pointer.
    let result = unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    u64::try_from(bytes).ok().filter(|_| result == 0)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn unacknowledged(_: &TcpStream) -> Option<u64> {
    None
}

/// How many more bytes both the peer's window and the congestion window allow.
#[cfg(all(target_os = "linux", any(target_env = "gnu", target_env = "musl")))]
#[expect(unsafe_code, reason = "no dependency wraps TCP_INFO, and nothing else shows what a socket would take")]
pub(super) fn room(stream: &TcpStream) -> Option<usize> {
    use std::os::fd::AsRawFd;
    let mut size = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the struct is all integers, so zeros are valid, and the call writes at most `size` bytes of it. The
    // descriptor is open while `stream` is borrowed.
    let (result, info) = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let pointer = (&raw mut info).cast();
        (libc::getsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, pointer, &raw mut size), info)
    };
    let bytes = |segments: u32| segments.saturating_mul(info.tcpi_snd_mss);
    // A kernel that does not report the peer's window leaves it at zero.
    let allowed = info.tcpi_snd_wnd.min(bytes(info.tcpi_snd_cwnd));
    let used = bytes(info.tcpi_unacked).saturating_add(info.tcpi_notsent_bytes);
    (result == 0).then_some(allowed.saturating_sub(used) as usize)
}

#[cfg(not(all(target_os = "linux", any(target_env = "gnu", target_env = "musl"))))]
pub(super) fn room(_: &TcpStream) -> Option<usize> {
    None
}
