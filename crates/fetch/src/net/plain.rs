//! Where a request and its redirects may go without TLS.

use std::net::IpAddr;

use reqwest::Url;

use super::guard::{is_loopback, literal_address};
use super::host_of;
use super::hosts::Hosts;
use crate::error::{Cause, one_line};

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum PlainHttp {
    Never,
    /// To the hosts in `plainHTTPRegistries`.
    Listed,
    /// To those, and to loopback.
    Loopback,
    Anywhere,
}

impl PlainHttp {
    /// For the requests to a registry that answers at `origin`.
    pub(super) fn of_registry(origin: &Url, listed: &Hosts) -> Self {
        if is_loopback(origin) {
            Self::Loopback
        } else if origin.scheme() == "http" && listed.has(origin) {
            Self::Listed
        } else {
            Self::Never
        }
    }

    pub(super) fn check(self, url: &Url, listed: &Hosts) -> Result<(), Cause> {
        match (url.scheme(), self) {
            ("https", _) | ("http", Self::Anywhere) => Ok(()),
            ("http", Self::Loopback) if is_loopback(url) => Ok(()),
            ("http", Self::Listed | Self::Loopback) if listed.has(url) => Ok(()),
            (scheme, _) => Err(Cause::Refused(format!(
                "refused to use {}://{}: this request needs TLS",
                one_line(scheme),
                host_of(url)
            ))),
        }
    }
}

/// Whether Carvel's tools take the host for one that may have no TLS.
pub(crate) fn looks_internal(url: &Url) -> bool {
    url.domain().is_some_and(|name| name.ends_with(".local") || name.ends_with(".localhost"))
        || matches!(literal_address(url), Some(IpAddr::V4(address)) if address.is_private())
}

/// The registry of `image`, if kapp-controller would reach it without TLS and davit, given the hosts in `listed`, not.
pub fn unlisted_plain_registry(image: &str, listed: &str) -> Option<String> {
    let repository = crate::Reference::parse(image.trim()).ok()?.repository();
    let url = format!("http://{repository}").parse().ok()?;
    let is_refused = PlainHttp::of_registry(&url, &Hosts::parse(listed)) == PlainHttp::Never;
    (looks_internal(&url) && is_refused).then(|| host_of(&url))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTED: &str = "*.svc.cluster.local, 10.0.0.0/8, registry.example:5000";

    #[test]
    fn plain_http_goes_only_where_allowed() {
        let allowed = |policy: PlainHttp, url: &str| policy.check(&url.parse().unwrap(), &Hosts::parse(LISTED)).is_ok();
        assert!(allowed(PlainHttp::Never, "https://registry.example"));
        assert!(allowed(PlainHttp::Loopback, "http://127.0.0.1:5000"));
        assert!(!allowed(PlainHttp::Never, "http://127.0.0.1:5000"));
        assert!(!allowed(PlainHttp::Loopback, "http://registry.example"));
        assert!(allowed(PlainHttp::Anywhere, "http://files.example"));
        assert!(!allowed(PlainHttp::Anywhere, "file:///x"));
        assert!(allowed(PlainHttp::Listed, "http://storage.data.svc.cluster.local:9000"));
        assert!(!allowed(PlainHttp::Never, "http://storage.data.svc.cluster.local:9000"));
        assert!(!allowed(PlainHttp::Listed, "http://127.0.0.1:5000"));
        assert!(!allowed(PlainHttp::Listed, "http://registry.example"));
    }

    #[test]
    fn a_registry_may_lack_tls_only_if_it_is_listed_or_on_loopback() {
        for (origin, policy) in [
            ("http://r.ns.svc.cluster.local:5000", PlainHttp::Listed),
            ("http://10.1.2.3", PlainHttp::Listed),
            ("http://registry.example:5000", PlainHttp::Listed),
            ("https://registry.example:5000", PlainHttp::Never),
            ("http://192.168.0.1", PlainHttp::Never),
            ("http://localhost:5000", PlainHttp::Loopback),
        ] {
            assert_eq!(PlainHttp::of_registry(&origin.parse().unwrap(), &Hosts::parse(LISTED)), policy, "{origin}");
        }
    }

    #[test]
    fn the_registries_that_only_kapp_controller_reaches_are_found() {
        for host in ["r.ns.svc.cluster.local:5000", "kind.localhost", "10.1.2.3", "172.31.0.1:5000", "192.168.0.1"] {
            assert_eq!(unlisted_plain_registry(&format!("{host}/web:1"), "").as_deref(), Some(host));
            assert_eq!(unlisted_plain_registry(&format!("{host}/web:1"), host), None);
        }
        for image in ["web", "local/web", "r.local.example/web", "172.32.0.1/web", "127.0.0.1:5000/web", "", "a b"] {
            assert_eq!(unlisted_plain_registry(image, ""), None, "{image}");
        }
    }
}
