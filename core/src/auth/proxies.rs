//! A client's address behind trusted proxies.

use std::net::{IpAddr, SocketAddr};

use crate::config::{Cidr, Spec};

/// The blocks of `trustedProxies`.
#[derive(Debug)]
pub(crate) struct Proxies(Vec<Cidr>);

impl Proxies {
    pub fn new(spec: &Spec) -> Proxies {
        Proxies(spec.trusted_proxies.iter().filter_map(|block| block.parse().ok()).collect())
    }

    /// Walks the `X-Forwarded-For` headers back from the peer, as far as trusted proxies wrote them. What stands further
    /// left is the client's own text.
    pub fn client_ip<'a>(&self, peer: IpAddr, forwarded_for: impl DoubleEndedIterator<Item = &'a str>) -> IpAddr {
        let mut hops = forwarded_for.rev().flat_map(|header| header.rsplit(','));
        let mut client = peer.to_canonical();
        while self.0.iter().any(|block| block.contains(client))
            && let Some(hop) = hops.next().and_then(parse_hop)
        {
            client = hop.to_canonical();
        }
        client
    }
}

/// Some proxies write the port too.
fn parse_hop(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    text.trim_matches(['[', ']']).parse().or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_nearest_hop_that_is_not_trusted() {
        let proxies =
            Proxies::new(&Spec { trusted_proxies: vec!["10.0.0.0/8".into(), "::1".into()], ..Spec::default() });
        let cases: [(&str, &[&str], &str); 8] = [
            ("192.0.2.1", &["198.51.100.1"], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["198.51.100.1, 192.0.2.1"], "192.0.2.1"),
            ("10.0.0.1", &["198.51.100.1", "192.0.2.1,10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["198.51.100.1, unknown"], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["192.0.2.1:5000"], "192.0.2.1"),
            ("::1", &["[2001:db8::1]:5000"], "2001:db8::1"),
            ("::1", &["2001:db8::1"], "2001:db8::1"),
        ];
        for (peer, headers, client) in cases {
            assert_eq!(proxies.client_ip(peer.parse().unwrap(), headers.iter().copied()).to_string(), client);
        }
    }
}
