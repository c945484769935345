//! A connection to Redis, and calls of the script over it.

use std::error::Error;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::io::tcp::TcpSettings;
use redis::{Client, Connection, FromRedisValue, IntoConnectionInfo, RedisError, Script, ToRedisArgs, Value};

use crate::config::ClusterSpec;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("script.lua")));

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Redis is taken to be away after this long without a byte.
const SILENCE: Duration = Duration::from_secs(3);
/// Catching up starts with one call that has a small operation for each lane. If that timed out it would only be made
/// again, so a call of more than `LONG_CALL` operations is given this much for each of them too.
const SILENCE_PER_OP: Duration = Duration::from_micros(250);
const LONG_CALL: u32 = 1000;

/// Where the cluster's keys are.
#[derive(Clone)]
pub(super) struct Endpoint {
    client: Client,
    pub prefix: String,
}

/// One operation of the script.
pub(super) struct Op {
    name: &'static str,
    args: Vec<Vec<u8>>,
}

/// An operation's result.
pub(super) struct Answer {
    /// How many entries this generation of the feed had afterwards.
    pub posts: u64,
    pub status: String,
    value: Value,
}

/// Why Redis cannot be used.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub why: String,
    /// Whether waiting may help, as it does not for a wrong password or certificate.
    pub passing: bool,
}

impl Endpoint {
    pub fn new(spec: &ClusterSpec) -> Result<Endpoint, String> {
        // The library's reasons may quote the URL, which holds the password.
        let invalid = |_| "cluster.redisUrl is not a valid Redis URL".to_owned();
        let info = spec.redis_url.expose().into_connection_info().map_err(invalid)?;
        #[cfg(feature = "tls")]
        if matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            // The library takes the process's provider, and panics if that is in doubt. One that is set stays.
            #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is the lighter build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))).map_err(invalid)?;
        Ok(Endpoint { client, prefix: spec.key_prefix.clone() })
    }

    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    pub fn connect(&self) -> Result<Connection, Fault> {
        let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(SILENCE))?;
        connection.set_write_timeout(Some(SILENCE))?;
        Ok(connection)
    }

    /// Carries out operations in order. There are fewer answers if one of them failed, and that one is the last.
    pub fn run<'a>(
        &self,
        connection: &mut Connection,
        (node, generation): (u64, u64),
        ops: impl IntoIterator<Item = &'a Op>,
    ) -> Result<Vec<Answer>, Fault> {
        let mut call = redis::cmd("EVALSHA");
        call.arg(SCRIPT.get_hash()).arg(0).arg(&self.prefix).arg(format!("{node:x}")).arg(generation);
        let mut count = 0;
        for op in ops {
            call.arg(op.name).arg(op.args.len()).arg(&op.args);
            count += 1;
        }
        if count > LONG_CALL {
            connection.set_read_timeout(Some(SILENCE + SILENCE_PER_OP * count))?;
        }
        let mut answers = call.query::<Vec<Value>>(connection);
        if answers.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            SCRIPT.load(connection)?;
            answers = call.query(connection);
        }
        if count > LONG_CALL {
            connection.set_read_timeout(Some(SILENCE))?;
        }
        let answer = |value| parse(value).map(|(posts, status, value)| Answer { posts, status, value });
        answers?.into_iter().map(answer).collect()
    }
}

impl Op {
    pub fn new(name: &'static str) -> Op {
        Op { name, args: Vec::new() }
    }

    pub fn arg(mut self, value: impl ToRedisArgs) -> Op {
        value.write_redis_args(&mut self.args);
        self
    }

    pub fn bytes(mut self, bytes: Vec<u8>) -> Op {
        self.args.push(bytes);
        self
    }

    pub fn size(&self) -> usize {
        self.args.iter().map(Vec::len).sum()
    }
}

impl Answer {
    /// The value, or the reason if the operation failed.
    pub fn value<T: FromRedisValue>(&mut self) -> Result<T, Fault> {
        let value = std::mem::take(&mut self.value);
        if self.status == "failed" { Err(Fault::passing(parse::<String>(value)?)) } else { parse(value) }
    }
}

pub(super) fn parse<T: FromRedisValue>(value: Value) -> Result<T, Fault> {
    // The library's reason would quote payloads.
    T::from_redis_value(value).map_err(|_| Fault::unreadable())
}

impl Fault {
    pub fn passing(why: impl Into<String>) -> Fault {
        Fault { why: why.into(), passing: true }
    }

    pub fn unreadable() -> Fault {
        Fault { why: "it holds something under cluster.keyPrefix that this version cannot read".into(), passing: false }
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Fault {
        let cause =
            error.source().and_then(|cause| cause.downcast_ref::<Arc<dyn Error + Send + Sync>>()?.downcast_ref());
        let bad_tls = cause.is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::InvalidData);
        let busy = matches!(error.code(), Some("LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "MISCONF"));
        let why = if error.is_timeout() { "it does not answer".into() } else { error.to_string() };
        Fault { why, passing: busy || (error.is_io_error() && !bad_tls) }
    }
}
