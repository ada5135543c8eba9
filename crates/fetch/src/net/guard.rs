//! Which addresses a tenant's URL may lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::error::Cause;

/// Link-local ranges in any spelling, and the IPv6 addresses that clouds use for the same metadata services.
fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => match v6.segments() {
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0, 0, 0, 0, 0, 0, high, low] => {
                Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).is_link_local()
            }
            [0xfd00, 0xec2, 0, 0, 0, 0, 0, _] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => true,
            _ => Ipv6Addr::is_unicast_link_local(&v6),
        },
    }
}

/// `Url` has already turned decimal, octal and hex spellings of an address into the usual one.
pub(super) fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || literal_address(url).is_some_and(|ip| ip.to_canonical().is_loopback())
}

/// Covers addresses written in a URL, which never reach the resolver.
pub(super) fn check_literal(url: &Url) -> Result<(), Cause> {
    match literal_address(url) {
        Some(address) if is_link_local(address) => {
            Err(Cause::Refused(format!("{address} is a link-local address, which is not allowed")))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_resolved(host: &str, addresses: &[SocketAddr]) -> Result<(), Cause> {
    match addresses.iter().map(SocketAddr::ip).find(|ip| is_link_local(*ip)) {
        Some(ip) => {
            Err(Cause::Refused(format!("{host} resolves to the link-local address {ip}, which is not allowed")))
        }
        None => Ok(()),
    }
}

/// For a client that has its own resolver, and so can be given another answer later.
pub async fn leads_to_link_local(url: &str) -> bool {
    let Ok(url) = url.parse::<Url>() else { return false };
    match url.domain() {
        Some(name) => {
            tokio::net::lookup_host((name, 0)).await.is_ok_and(|mut all| all.any(|it| is_link_local(it.ip())))
        }
        None => check_literal(&url).is_err(),
    }
}

/// Checks the very addresses that are then connected to, so a name cannot change in between.
pub(super) struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            check_resolved(name.as_str(), &addresses)?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(host: &str) -> Url {
        format!("https://{host}/v2/").parse().unwrap()
    }

    #[test]
    fn link_local_literals_are_refused_in_every_spelling() {
        let v4 = ["169.254.1.2", "2851995906", "0xa9fe0102", "0251.0376.1.2"];
        let v6 = ["[fe80::1]", "[::ffff:169.254.1.2]", "[64:ff9b::a9fe:102]", "[fd00:ec2::1]"];
        for host in v4.into_iter().chain(v6) {
            assert!(check_literal(&url(host)).is_err(), "{host}");
        }
        for host in ["10.0.0.1", "127.0.0.1:5000", "[::1]", "[fd00::1]", "169.255.0.1", "registry.example"] {
            assert_eq!(check_literal(&url(host)), Ok(()), "{host}");
        }
    }

    #[test]
    fn one_link_local_answer_refuses_the_name() {
        let addresses = ["10.0.0.1:0".parse().unwrap(), "169.254.1.2:0".parse().unwrap()];
        assert_eq!(check_resolved("registry.example", &addresses[..1]), Ok(()));
        let refusal = check_resolved("registry.example", &addresses).unwrap_err().to_string();
        assert!(refusal.contains("registry.example resolves to the link-local address"), "{refusal}");
    }

    #[test]
    fn loopback_is_told_by_address_and_not_by_prefix() {
        for host in ["localhost:5000", "127.0.0.1", "127.1.2.3:1", "[::1]:5000"] {
            assert!(is_loopback(&url(host)), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example", "10.0.0.1", "registry.local"] {
            assert!(!is_loopback(&url(host)), "{host}");
        }
    }
}
