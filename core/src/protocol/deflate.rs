//! permessage-deflate (RFC 7692), with no context kept between messages.
//!
//! That is what lets one compressed message serve every subscriber, and an idle connection own no window.

pub(crate) use codec::{compress, inflate};

/// The `Sec-WebSocket-Extensions` value that accepts the first offer we can honour.
pub(crate) fn negotiate<'a>(headers: impl Iterator<Item = &'a str>) -> Option<String> {
    headers.flat_map(|header| header.split(',')).find_map(accept)
}

fn accept(offer: &str) -> Option<String> {
    let mut parts = offer.split(';').map(str::trim);
    parts.next().filter(|name| cfg!(feature = "deflate") && name.eq_ignore_ascii_case("permessage-deflate"))?;
    let mut reply = String::from("permessage-deflate; server_no_context_takeover; client_no_context_takeover");
    let mut seen = Vec::new();
    for part in parts {
        let (name, value) = match part.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value.trim().trim_matches('"'))),
            None => (part, None),
        };
        match (name, value) {
            _ if seen.contains(&name) => return None,
            ("server_no_context_takeover" | "client_no_context_takeover" | "client_max_window_bits", None) => {}
            ("client_max_window_bits", Some("8" | "9" | "10" | "11" | "12" | "13" | "14" | "15")) => {}
            // A smaller window would need its own copy of each message.
            ("server_max_window_bits", Some("15")) => reply.push_str("; server_max_window_bits=15"),
            _ => return None,
        }
        seen.push(name);
    }
    Some(reply)
}

#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "deflate"), expect(dead_code))]
pub(crate) enum InflateError {
    TooLarge,
    Corrupt,
}

#[cfg(feature = "deflate")]
mod codec {
    use std::cell::RefCell;

    use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

    use super::InflateError;

    /// Below this, compressing costs more than it saves.
    const THRESHOLD: usize = 1024;
    /// Every flushed message ends with the first four of these bytes, so the wire leaves them out. The rest is an
    /// empty final block, which only reads as one if the message was not cut short.
    const ENDING: [u8; 9] = [0, 0, 0xff, 0xff, 1, 0, 0, 0xff, 0xff];
    /// A message may go on after a final block. Each time costs a reset, which two bytes can ask for.
    const MAX_STREAMS: usize = 64;

    thread_local! {
        static DEFLATER: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(2), false));
        static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(false));
    }

    /// The compressed message, unless it is small or does not shrink.
    pub(crate) fn compress(plain: &[u8]) -> Option<Vec<u8>> {
        if plain.len() < THRESHOLD {
            return None;
        }
        let mut packed = Vec::with_capacity(plain.len());
        DEFLATER.with_borrow_mut(|deflater| {
            deflater.reset();
            deflater.compress_vec(plain, &mut packed, FlushCompress::Sync).ok()
        })?;
        (packed.len() < plain.len()).then(|| {
            packed.truncate(packed.len() - 4);
            packed
        })
    }

    pub(crate) fn inflate(mut packed: &[u8], limit: usize) -> Result<Vec<u8>, InflateError> {
        INFLATER.with_borrow_mut(|inflater| {
            let mut plain = Vec::new();
            for _ in 0..MAX_STREAMS {
                // Senders differ on whether an empty block follows a final one.
                if matches!(packed, [] | [0]) {
                    return Ok(plain);
                }
                inflater.reset(false);
                if !feed(inflater, &mut packed, &mut plain, limit)? {
                    let (size, mut ending) = (plain.len(), &ENDING[..]);
                    let whole = feed(inflater, &mut ending, &mut plain, limit)? && ending.is_empty();
                    return (whole && plain.len() == size).then_some(plain).ok_or(InflateError::Corrupt);
                }
            }
            Err(InflateError::Corrupt)
        })
    }

    /// Inflates until `input` is used up or a final block ends, and tells whether one did.
    fn feed(
        inflater: &mut Decompress,
        input: &mut &[u8],
        plain: &mut Vec<u8>,
        limit: usize,
    ) -> Result<bool, InflateError> {
        loop {
            if plain.len() == plain.capacity() {
                let wanted = plain.len().max(input.len().saturating_mul(4)).max(256);
                plain.reserve_exact(wanted.min(limit.saturating_add(1) - plain.len()));
            }
            let before = inflater.total_in();
            let status = inflater.decompress_vec(input, plain, FlushDecompress::Sync);
            *input = &input[(inflater.total_in() - before) as usize..];
            match status.map_err(|_| InflateError::Corrupt)? {
                _ if plain.len() > limit => return Err(InflateError::TooLarge),
                Status::StreamEnd => return Ok(true),
                _ if plain.len() < plain.capacity() => return Ok(false),
                _ => {}
            }
        }
    }
}

/// Without the feature no offer is accepted, so neither of these is reached.
#[cfg(not(feature = "deflate"))]
mod codec {
    pub(crate) fn compress(_: &[u8]) -> Option<Vec<u8>> {
        None
    }

    pub(crate) fn inflate(_: &[u8], _: usize) -> Result<Vec<u8>, super::InflateError> {
        Err(super::InflateError::Corrupt)
    }
}
