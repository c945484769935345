//! Who may use the routes that publish, remove or name clients.

use std::net::SocketAddr;

use subtle::ConstantTimeEq;
use tiny_http::Request;

use super::headers;
use super::reply::Reply;
use crate::auth::is_loopback_host;
use crate::config::{Secret, Spec};

#[derive(Debug)]
pub(super) enum Guard {
    Token(Secret),
    /// Programs on this machine, which may call it by the configured name too. A web page is kept out by its `Origin`,
    /// or by its `Host` if it has pointed its own name at this machine.
    Local {
        name: String,
    },
    /// The port can be reached from elsewhere, and there is no token to ask for.
    Closed,
}

impl Guard {
    pub fn new(spec: &Spec, addr: SocketAddr) -> Guard {
        match &spec.management_token {
            Some(token) => Guard::Token(token.clone()),
            None if addr.ip().to_canonical().is_loopback() => {
                Guard::Local { name: format!("{}:{}", spec.management_host, addr.port()) }
            }
            None => {
                log::warn!("the management port {addr} serves only metrics and health until managementToken is set");
                Guard::Closed
            }
        }
    }

    pub fn admit(&self, request: &Request) -> Result<(), Reply> {
        let forbidden = |why| Err(Reply::error(403, "FORBIDDEN", format_args!("set managementToken to allow {why}")));
        match self {
            Guard::Token(token) if bearer(request).is_some_and(|given| same(given, token.expose())) => Ok(()),
            Guard::Token(_) => {
                let reply = Reply::error(401, "AUTH_REJECTED", "send managementToken as `Authorization: Bearer TOKEN`");
                Err(reply.with_header("WWW-Authenticate", "Bearer"))
            }
            Guard::Local { .. } if headers(request, "Origin").next().is_some() => forbidden("a request with an Origin"),
            Guard::Local { name } => {
                let own = |host: &str| is_loopback_host(host) || host.eq_ignore_ascii_case(name);
                if headers(request, "Host").all(own) { Ok(()) } else { forbidden("a request with a foreign Host") }
            }
            Guard::Closed => forbidden("this request while managementHost is not loopback"),
        }
    }
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = headers(request, "Authorization").next()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim())
}

fn same(given: &str, token: &str) -> bool {
    given.as_bytes().ct_eq(token.as_bytes()).into()
}
