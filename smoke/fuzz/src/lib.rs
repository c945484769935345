//! The fuzz targets. The parsers are private to the server, so their modules are compiled into this crate too.

#[path = "../../../core/src/protocol/tests/laws.rs"]
mod laws;
#[allow(dead_code, unused_imports, reason = "the parsers need only a part of it")]
#[path = "../../../core/src/model/mod.rs"]
mod model;
#[allow(dead_code, reason = "only the parsers are fuzzed")]
#[path = "../../../core/src/protocol/mod.rs"]
mod protocol;
#[allow(dead_code, reason = "only the parsers are fuzzed")]
#[path = "../../../core/src/store/record.rs"]
mod record;

/// Request heads, queries and bodies.
pub fn http(input: &[u8]) {
    laws::http(input, piece(input));
}

/// Frames, fragments and compression.
pub fn websocket(input: &[u8]) {
    laws::websocket(input, piece(input));
    laws::compression(input);
}

/// Engine.IO payloads, Socket.IO packets, requests and the limits on JSON.
pub fn packets(input: &[u8]) {
    laws::payload(input);
    laws::packet(&String::from_utf8_lossy(input));
}

/// The records of a log file. A batch that decodes must encode to the same bytes.
pub fn records(input: &[u8]) {
    if let Some(content) = record::Reader(input).record() {
        let mut again = Vec::new();
        record::put_record(&mut again, |out| out.extend_from_slice(content.0));
        assert!(input.starts_with(&again));
    }
    // A fuzzer seldom hits a checksum, so the input also stands for a record's content.
    let Some(stored) = record::Reader(input).batch() else { return };
    let middle = stored.first_seq + u64::from(stored.count / 2);
    let second_half = stored.decode(middle..u64::MAX);
    let Some(batch) = stored.decode(0..u64::MAX) else { return };
    let mut again = Vec::new();
    record::put_batch(&mut again, &batch);
    assert!(input.starts_with(&again));
    assert_eq!(model::record_size(&batch), (record::FRAME_SIZE + again.len()) as u64);
    assert_eq!(second_half, Some(batch.slice(batch.len() / 2..batch.len())));
}

/// How many bytes arrive at a time. Long inputs get long pieces, or reading them would take quadratic time.
fn piece(input: &[u8]) -> usize {
    1 + input.len() / 64 + input.len() % 3
}
