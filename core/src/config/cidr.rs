//! Blocks of IP addresses, for `trustedProxies`.

use std::net::IpAddr;
use std::str::FromStr;

/// One address, or a block such as `10.0.0.0/8`. An IPv4 address equals its IPv6-mapped form, which is how a
/// dual-stack listener sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cidr {
    network: u128,
    /// How many low bits are free.
    host_bits: u32,
}

impl Cidr {
    pub fn contains(&self, address: IpAddr) -> bool {
        (bits(address) ^ self.network).unbounded_shr(self.host_bits) == 0
    }
}

impl FromStr for Cidr {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
        let address: IpAddr = address.parse().map_err(|_| "is not an IP address or a block such as 10.0.0.0/8")?;
        let width: u32 = if address.is_ipv4() { 32 } else { 128 };
        let host_bits = prefix.map_or(Some(0), |prefix| width.checked_sub(prefix.parse().ok()?));
        let host_bits = host_bits.ok_or("needs a prefix length of at most 32, or 128 for IPv6")?;
        Ok(Cidr { network: bits(address), host_bits })
    }
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_holds_its_addresses_and_no_others() {
        for (block, inside, outside) in [
            ("10.0.0.0/8", "10.255.0.1", "11.0.0.0"),
            ("10.1.2.3/31", "::ffff:10.1.2.2", "10.1.2.4"),
            ("127.0.0.1", "127.0.0.1", "127.0.0.2"),
            ("0.0.0.0/0", "203.0.113.9", "::1"),
            ("fd00::/8", "fdab::1", "fe00::1"),
        ] {
            let block: Cidr = block.parse().unwrap();
            assert!(block.contains(inside.parse().unwrap()), "{inside}");
            assert!(!block.contains(outside.parse().unwrap()), "{outside}");
        }
        assert!("::/0".parse::<Cidr>().unwrap().contains("2001:db8::1".parse().unwrap()));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "proxy.internal", "10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/-1", "10.0.0.1:80"] {
            assert!(text.parse::<Cidr>().is_err(), "{text}");
        }
    }
}
