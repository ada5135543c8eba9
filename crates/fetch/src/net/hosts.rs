//! Lists of hosts, in the syntax that Go programs read from `NO_PROXY`.

use std::net::IpAddr;

use ipnet::IpNet;
use reqwest::Url;

use super::guard::literal_address;

#[derive(Default)]
pub(crate) struct Hosts {
    /// Each with the only port that it holds for.
    patterns: Vec<(Pattern, Option<u16>)>,
    /// The number of the first entry that means nothing, from 1.
    pub(crate) first_bad: Option<usize>,
}

enum Pattern {
    Any,
    Range(IpNet),
    /// The name, and all below it.
    Domain(String),
    /// Only the names below it.
    Below(String),
}

impl Hosts {
    /// Line breaks separate entries as commas do.
    pub(crate) fn parse(list: &str) -> Self {
        let entries = davit_yaml::without_bom(list).split([',', '\n']).map(str::trim).filter(|it| !it.is_empty());
        let read: Vec<_> = entries.map(|entry| pattern(&entry.to_lowercase())).collect();
        let first_bad = read.iter().position(Option::is_none).map(|index| index + 1);
        Self { patterns: read.into_iter().flatten().collect(), first_bad }
    }

    /// No name is resolved: a range covers only a URL that holds an address.
    pub(crate) fn has(&self, url: &Url) -> bool {
        let (address, name) = (literal_address(url).map(|it| it.to_canonical()), url.domain().unwrap_or_default());
        let is_below = |domain: &str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        let on_port = self.patterns.iter().filter(|(_, port)| port.is_none() || *port == url.port_or_known_default());
        on_port.into_iter().any(|(pattern, _)| match pattern {
            Pattern::Any => true,
            Pattern::Range(range) => address.is_some_and(|address| range.contains(&address)),
            Pattern::Domain(domain) => name == domain || is_below(domain),
            Pattern::Below(domain) => is_below(domain),
        })
    }
}

fn pattern(entry: &str) -> Option<(Pattern, Option<u16>)> {
    let address = |text: &str| Some(Pattern::Range(text.parse::<IpAddr>().ok()?.to_canonical().into()));
    if entry == "*" {
        return Some((Pattern::Any, None));
    }
    if let Some(range) = entry.parse().ok().map(Pattern::Range).or_else(|| address(entry)) {
        return Some((range, None));
    }
    let (host, port) = match entry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, "")) => (host, None),
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (entry, None),
    };
    if let Some(address) = address(host.trim_matches(['[', ']'])) {
        return Some((address, port));
    }
    let pattern = match host.strip_prefix("*.").or_else(|| host.strip_prefix('.')) {
        Some(below) => Pattern::Below(domain(below)?),
        None => Pattern::Domain(domain(host)?),
    };
    Some((pattern, port))
}

/// As a URL spells it, which is in Punycode.
fn domain(text: &str) -> Option<String> {
    let is_name = text.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    Some(Url::parse(&format!("http://{text}")).ok().filter(|_| is_name)?.domain()?.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn has(list: &str, url: &str) -> bool {
        Hosts::parse(list).has(&url.parse().unwrap())
    }

    #[test]
    fn entries_match_as_in_go() {
        for (list, covered, others) in [
            ("corp.example", &["corp.example", "a.b.corp.example:1"][..], &["notcorp.example", "corp.example.org"][..]),
            (".corp.example", &["a.corp.example"], &["corp.example", "acorp.example"]),
            ("*.corp.example", &["a.corp.example", "a.b.corp.example:5000"], &["corp.example"]),
            ("*.corp.example:5000", &["a.corp.example:5000"], &["a.corp.example", "corp.example:5000"]),
            ("host:5000", &["host:5000", "a.host:5000"], &["host", "host:5001"]),
            ("host:443", &["host"], &["host:80"]),
            ("10.1.2.3", &["10.1.2.3:1", "[::ffff:10.1.2.3]"], &["10.1.2.30", "110.1.2.3"]),
            ("10.1.2.3:5000", &["10.1.2.3:5000"], &["10.1.2.3"]),
            ("10.1.2.3/8", &["10.200.0.1:5000"], &["11.0.0.1", "ten.example"]),
            ("fd00::1", &["[fd00::1]:5000"], &["[fd00::2]"]),
            ("[fd00::1]:5000", &["[fd00:0::1]:5000"], &["[fd00::1]"]),
            ("fd00::/8", &["[fd12::1]"], &["[fc00::1]", "10.0.0.1"]),
            ("Bücher.Example", &["xn--bcher-kva.example", "a.bücher.example"], &["bucher.example"]),
            ("\u{feff} A.example ,,:80,\r\nb.example\r\n", &["a.EXAMPLE", "b.example"], &["c.example", "c:80"]),
            ("a.example, *", &["b.example", "10.0.0.1"], &[]),
            ("", &[], &["a.example"]),
        ] {
            for host in covered.iter().chain(others) {
                assert_eq!(has(list, &format!("https://{host}/v2/")), covered.contains(host), "{host} in {list:?}");
            }
        }
        assert!(has("host:80", "http://host") && !has("host:80", "https://host"));
    }

    #[test]
    fn an_entry_that_means_nothing_is_counted_and_covers_nothing() {
        for entry in ["http://a.example", "a.example/web", "a*.example", "a.example:http", "10.0.0.0/33", ".", "*."] {
            assert_eq!(Hosts::parse(&format!("b.example,{entry}")).first_bad, Some(2), "{entry}");
            assert!(!has(entry, "http://a.example") && !has(entry, "http://10.0.0.0"), "{entry}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

        #[test]
        fn no_entry_but_a_star_covers_a_stranger(list in "[a1é.:/*, \\[\\]]{0,14}") {
            prop_assert_eq!(has(&list, "https://z.example"), list.split(',').any(|entry| entry.trim() == "*"));
        }
    }
}
