//! A client's options.

use std::fmt;
use std::time::Duration;

use ureq::http::Uri;

use super::link::Endpoint;
use super::session::{Session, Settings};
use super::{Client, Error};

/// How a client's packets travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// One WebSocket connection.
    #[default]
    WebSocket,
    /// HTTP long-polling, for networks that block WebSocket. It costs two threads.
    Polling,
}

/// The options of a [`Client`], from [`Client::builder`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    url: String,
    path: String,
    transport: Transport,
    token: Option<String>,
    timeout: Duration,
    reconnect: bool,
    backoff: (Duration, Duration),
    receive_buffer: Option<usize>,
    #[cfg(feature = "tls")]
    ca_pem: Option<Vec<u8>>,
}

impl ClientBuilder {
    pub(super) fn new(url: String) -> ClientBuilder {
        ClientBuilder {
            url,
            path: "/socket.io/".into(),
            transport: Transport::default(),
            token: None,
            timeout: Duration::from_secs(20),
            reconnect: true,
            backoff: (Duration::from_millis(100), Duration::from_secs(5)),
            receive_buffer: None,
            #[cfg(feature = "tls")]
            ca_pem: None,
        }
    }

    /// The server's `path`. The default is `/socket.io/`.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self { path: path.into(), ..self }
    }

    /// The transport. The default is WebSocket, whatever the URL's scheme.
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// The token for the handshake.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// How long a step of connecting, a write or a request may take. The default is 20 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether a lost connection is made again, without end. The default is true.
    pub fn reconnect(self, reconnect: bool) -> Self {
        Self { reconnect, ..self }
    }

    /// The wait before reconnecting, which doubles from `first` up to `longest`: by default from 100 ms to 5 s.
    /// Each is cut by up to half at random, so that clients do not all return at once.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: (first, longest), ..self }
    }

    /// Fixes a WebSocket's `SO_RCVBUF`. The kernel otherwise buffers megabytes for a client that has stopped
    /// reading, and the server's policy acts only after those.
    pub fn receive_buffer(self, bytes: usize) -> Self {
        Self { receive_buffer: Some(bytes), ..self }
    }

    /// Trusts the CA certificates in this PEM text, and not the system's.
    #[cfg(feature = "tls")]
    pub fn ca_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_pem: Some(pem.into()), ..self }
    }

    /// Connects and joins the namespace. A first connection that fails is an error, and is not tried again.
    pub fn connect(self) -> Result<Client, Error> {
        let (endpoint, namespace) = self.endpoint()?;
        let backoff = self.reconnect.then_some(self.backoff);
        let settings = Settings { endpoint, namespace: namespace.into(), token: self.token, backoff };
        Session::open(settings).map(|session| Client { session })
    }

    /// No error repeats the URL, which may hold a token.
    fn endpoint(&self) -> Result<(Endpoint, String), Error> {
        let invalid = |why: &str| Error::Invalid(format!("{why}: a URL looks like http://127.0.0.1:9092/feed"));
        let uri: Uri = self.url.trim().parse().map_err(|_| invalid("the URL is malformed"))?;
        let secure = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("http" | "ws") => false,
            Some("https" | "wss") => true,
            _ => return Err(invalid("the scheme must be http, https, ws or wss")),
        };
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(|| invalid("the host is missing"))?;
        let port = match uri.authority().and_then(|authority| authority.as_str().strip_prefix(host)) {
            None => return Err(invalid("a user name has no use here")),
            Some("") => [80, 443][usize::from(secure)],
            Some(_) => uri.port_u16().ok_or_else(|| invalid("the port must be a number up to 65535"))?,
        };
        if secure && cfg!(not(feature = "tls")) {
            return Err(Error::Invalid("https and wss need the cargo feature `tls`".into()));
        }
        if self.timeout.is_zero() {
            return Err(Error::Invalid("the timeout must be more than zero".into()));
        }
        #[cfg(feature = "tls")]
        let trust = secure.then(|| super::link::Trust::new(self.ca_pem.as_deref())).transpose();
        let endpoint = Endpoint {
            transport: self.transport,
            host: host.to_owned(),
            port,
            path: format!("/{}/", self.path.trim_matches('/')).replace("//", "/"),
            query: uri.query().map(str::to_owned),
            timeout: self.timeout,
            receive_buffer: self.receive_buffer,
            #[cfg(feature = "tls")]
            trust: trust.map_err(Error::Invalid)?,
        };
        Ok((endpoint, format!("/{}", uri.path().trim_matches('/'))))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("transport", &self.transport).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_host_the_port_and_the_namespace() {
        for (url, host, port, namespace) in [
            ("http://127.0.0.1:9092/feed", "127.0.0.1", 9092, "/feed"),
            (" WS://localhost/a/b/?token=t\n", "localhost", 80, "/a/b"),
            ("ws://[::1]:1", "[::1]", 1, "/"),
        ] {
            let (endpoint, found) = Client::builder(url).endpoint().unwrap();
            assert_eq!((endpoint.host.as_str(), endpoint.port, found.as_str()), (host, port, namespace));
        }
    }

    #[test]
    fn a_bad_url_is_explained_and_not_repeated() {
        for (url, cause) in [
            ("localhost:9092", "scheme"),
            ("ftp://localhost/?token=secret", "scheme"),
            ("http://localhost:99999/?token=secret", "port"),
            ("http://me:secret@localhost/", "user name"),
            ("http://local host/?token=secret", "malformed"),
        ] {
            let message = Client::builder(url).endpoint().err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
