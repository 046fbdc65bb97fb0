//! Which network addresses a crawl may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// The kind of network that an IP address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Zone {
    Public,
    /// Private networks, and every other range that the internet does not route.
    Private,
    Loopback,
    /// Where clouds serve a machine's credentials.
    LinkLocal,
}

impl Zone {
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    /// The zone of a URL's host, if that is known without asking DNS.
    pub fn of_literal(url: &Url) -> Option<Self> {
        match url.host()? {
            Host::Ipv4(address) => Some(Self::of_v4(address)),
            Host::Ipv6(address) => Some(Self::of_v6(address)),
            Host::Domain(name) => is_under(name, "localhost").then_some(Self::Loopback),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [0 | 127, ..] => Self::Loopback,
            [169, 254, ..] => Self::LinkLocal,
            [10 | 224.., ..]
            | [100, 64..128, ..]
            | [172, 16..32, ..]
            | [192, 168, ..]
            | [192, 0, 0 | 2, _]
            | [198, 18 | 19, ..]
            | [198, 51, 100, _]
            | [203, 0, 113, _] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let embedded = |high: u16, low: u16| Self::of_v4((u32::from(high) << 16 | u32::from(low)).into());
        match address.segments() {
            // Mapped, compatible (which covers `::` and `::1`), NAT64 and 6to4 addresses lead to IPv4 ones.
            [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => embedded(high, low),
            [0xfe80..=0xfebf, ..] => Self::LinkLocal,
            [0x2001, 0 | 0xdb8, ..] | [..=0x1fff | 0x4000.., ..] => Self::Private,
            _ => Self::Public,
        }
    }
}

/// Whether `name` is the top-level domain `top`, or a name under it.
pub fn is_under(name: &str, top: &str) -> bool {
    name.trim_end_matches('.').rsplit('.').next() == Some(top)
}

/// The zones that requests to one host may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The crawl starts on the internet, and stays there.
    Public,
    /// The crawl starts wholly on private or loopback hosts, and may move among such.
    Local,
    /// The user allowed it, or named this very host.
    Anywhere,
}

impl Reach {
    pub fn admits(self, zone: Zone) -> bool {
        match self {
            Self::Public => zone == Zone::Public,
            Self::Local => zone != Zone::LinkLocal,
            Self::Anywhere => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zone(host: &str) -> Option<Zone> {
        Zone::of_literal(&Url::parse(&format!("http://{host}/")).unwrap())
    }

    #[test]
    fn every_spelling_of_an_inside_address_is_recognised() {
        let cases = [
            (
                Zone::Loopback,
                "127.0.0.1 2130706433 0x7f.1 0.0.0.0 [::1] [::] [::ffff:127.0.0.1] localhost. a.localhost",
            ),
            (Zone::LinkLocal, "169.254.0.1 [fe80::1] [::ffff:169.254.0.1] [64:ff9b::a9fe:1] [2002:a9fe:1::]"),
            (Zone::Private, "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 224.0.0.1 255.255.255.255 [fd00::1] [ff02::1]"),
            (Zone::Public, "1.1.1.1 172.32.0.1 100.128.0.1 [2606:4700::1] [::ffff:1.1.1.1] [64:ff9b::101:101]"),
        ];
        for (expected, hosts) in cases {
            for host in hosts.split(' ') {
                assert_eq!(zone(host), Some(expected), "{host}");
            }
        }
        assert_eq!(zone("localhost.example"), None);
    }

    #[test]
    fn a_local_crawl_is_still_kept_from_link_local_addresses() {
        assert!(Reach::Local.admits(Zone::Private));
        assert!(!Reach::Local.admits(Zone::LinkLocal));
        assert!(Reach::Public.admits(Zone::Public));
        assert!(!Reach::Public.admits(Zone::Loopback));
    }
}
