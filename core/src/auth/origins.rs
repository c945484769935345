//! Which web pages may connect.

use std::net::IpAddr;

use crate::config::Spec;

/// The server's own host, and what `origin` lists.
#[derive(Debug)]
pub(crate) struct Origins {
    listed: Vec<String>,
}

impl Origins {
    pub fn new(spec: &Spec) -> Origins {
        Origins { listed: spec.origin.iter().map(|origin| as_browsers_send(origin)).collect() }
    }

    /// Judges a request by its `Origin` and `Host` headers.
    pub fn allows(&self, origin: &str, host: Option<&str>) -> bool {
        let origin = as_browsers_send(origin);
        let same_host = |((_scheme, page), server): ((&str, &str), &str)| {
            (!page.is_empty() && host_name(page).eq_ignore_ascii_case(host_name(server)))
                || (is_loopback_host(page) && is_loopback_host(server))
        };
        self.listed.iter().any(|listed| listed == "*" || *listed == origin)
            || origin.split_once("://").zip(host).is_some_and(same_host)
    }
}

/// Whether a `Host` header names this machine in a way that no DNS answer can change.
pub(crate) fn is_loopback_host(authority: &str) -> bool {
    let name = host_name(authority);
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

fn host_name(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => authority,
    }
}

/// In lower case, with no trailing slash and no default port.
fn as_browsers_send(origin: &str) -> String {
    let origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
    let default_port = if origin.starts_with("https://") { ":443" } else { ":80" };
    origin.strip_suffix(default_port).unwrap_or(&origin).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(listed: &[&str]) -> Origins {
        Origins::new(&Spec { origin: listed.iter().map(|origin| (*origin).into()).collect(), ..Spec::default() })
    }

    #[test]
    fn the_servers_own_host_is_allowed_on_any_port() {
        let cases = [
            ("https://example.com", "Example.com:9092", true),
            ("http://example.com:3000", "example.com", true),
            ("http://[2001:db8::1]:3000", "[2001:db8::1]", true),
            ("http://localhost:5173", "127.0.0.1:9092", true),
            ("http://[::1]", "localhost:9092", true),
            ("http://localhost:5173", "example.com", false),
            ("http://[2001:db8::2]", "[2001:db8::1]", false),
            ("https://example.com.evil.test", "example.com", false),
            ("https://example.com:1@evil.test", "example.com", false),
            ("https://app.example.com", "example.com", false),
            ("http://localhost.evil.test", "localhost", false),
            ("null", "null", false),
            ("file://", "", false),
        ];
        for (origin, host, allowed) in cases {
            assert_eq!(origins(&[]).allows(origin, Some(host)), allowed, "{origin} at {host}");
        }
        assert!(!origins(&[]).allows("http://localhost", None));
    }

    #[test]
    fn a_listed_origin_must_match_in_scheme_host_and_port() {
        let listed = origins(&["HTTPS://App.Example.com:443/", "null"]);
        assert!(listed.allows("https://app.example.com", None) && listed.allows("null", None));
        assert!(!listed.allows("http://app.example.com", None) && !listed.allows("https://app.example.com:8443", None));
        assert!(origins(&["*"]).allows("https://any.test", None));
    }
}
