//! Asks management ports for snapshots, each on a thread of its own, so that a dead server never holds up the screen.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use streamfence::Snapshot;
use ureq::http::Uri;

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

/// What one request brought.
#[derive(Debug)]
pub struct Reading {
    /// Which server, by its place among the addresses.
    pub server: usize,
    /// When, in milliseconds since the dashboard started.
    pub at_ms: u64,
    /// The snapshot, or why there is none.
    pub result: Result<Snapshot, String>,
}

/// The address of a management port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl std::str::FromStr for Address {
    type Err = String;

    /// Takes `http://host:port`, `host:port` or a port on this machine.
    fn from_str(text: &str) -> Result<Address, String> {
        let rest = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest.to_owned(),
            Some(_) => return Err("a management port speaks plain HTTP, so the URL must start with http://".into()),
            None if text.parse::<u16>().is_ok() => format!("127.0.0.1:{text}"),
            None => text.to_owned(),
        };
        let uri: Uri = format!("http://{rest}").parse().map_err(|error| format!("not a URL: {error}"))?;
        if uri.query().is_some() || rest.contains(['@', '#']) {
            return Err(
                "give only the host, the port and any path; the token goes in STREAMFENCE_MANAGEMENT_TOKEN".into()
            );
        }
        Ok(Address(rest.trim_end_matches('/').to_owned()))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A stream of readings. Its threads end after it is dropped.
#[derive(Debug)]
pub struct Source {
    pub(super) readings: Receiver<Reading>,
    lane_limit: Arc<AtomicUsize>,
}

impl Source {
    /// Starts to ask each address, once every `interval`.
    pub fn start(addresses: &[Address], token: Option<&str>, interval: Duration) -> Source {
        let (sender, readings) = mpsc::sync_channel(addresses.len());
        let lane_limit = Arc::new(AtomicUsize::new(super::WORST_LANES));
        // No proxy and no redirect: the token goes to the named server alone.
        let agent = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).proxy(None).max_redirects(0);
        let agent = agent.http_status_as_error(false).build().new_agent();
        let start = Instant::now();
        for (server, address) in addresses.iter().cloned().enumerate() {
            let (sender, lane_limit, agent) = (sender.clone(), lane_limit.clone(), agent.clone());
            let token = token.map(str::to_owned);
            thread::spawn(move || {
                loop {
                    let asked = Instant::now();
                    let result = fetch(&agent, &address, token.as_deref(), lane_limit.load(Ordering::Relaxed));
                    if sender.send(Reading { server, at_ms: start.elapsed().as_millis() as u64, result }).is_err() {
                        break;
                    }
                    thread::sleep(interval.saturating_sub(asked.elapsed()));
                }
            });
        }
        Source { readings, lane_limit }
    }

    /// Waits for the next reading.
    pub fn wait(&self) -> Option<Reading> {
        self.readings.recv().ok()
    }

    pub(super) fn set_lane_limit(&self, limit: usize) {
        self.lane_limit.store(limit, Ordering::Relaxed);
    }
}

fn fetch(agent: &ureq::Agent, address: &Address, token: Option<&str>, limit: usize) -> Result<Snapshot, String> {
    const NOT_OURS: &str = "this is not a StreamFence management port";
    let mut request = agent.get(format!("http://{address}/snapshot?limit={limit}"));
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let mut response = request.call().map_err(describe)?;
    match response.status().as_u16() {
        200 => {}
        401 if token.is_some() => return Err("it refuses the token in STREAMFENCE_MANAGEMENT_TOKEN".into()),
        401 => return Err("it needs a token: set STREAMFENCE_MANAGEMENT_TOKEN".into()),
        403 => return Err("it needs a managementToken before it answers at this address".into()),
        503 => return Err("it is stopping or overloaded".into()),
        status => return Err(format!("{NOT_OURS} (HTTP {status})")),
    }
    let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(describe)?;
    // Every field has a default, so any JSON object would parse.
    serde_json::from_slice(&body).ok().filter(|snapshot| *snapshot != Snapshot::default()).ok_or(NOT_OURS.into())
}

fn describe(error: ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => format!("no answer within {} s", TIMEOUT.as_secs()),
        ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => "nothing listens there".into(),
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Http(_) => "STREAMFENCE_MANAGEMENT_TOKEN holds a character that a header cannot".into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for text in ["9093", "127.0.0.1:9093", "http://127.0.0.1:9093/", "HTTP://127.0.0.1:9093"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), "127.0.0.1:9093");
        }
        for text in ["", "https://host", "ws://host", "a b", "user:secret@host", "host/?limit=1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
