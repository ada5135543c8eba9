//! Which proxies there are, and which hosts bypass them.

use reqwest::{Proxy, Url};

use super::guard::is_loopback;
use super::hosts::Hosts;
use crate::error::Cause;
use crate::settings::Settings;

pub(super) struct Proxies {
    pub(super) all: Vec<Proxy>,
    exceptions: Hosts,
}

impl Proxies {
    /// The environment is read here and not by reqwest, which knows neither ports nor `*.` in `NO_PROXY`.
    pub(super) fn new(settings: &Settings, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Cause> {
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let inherited = |name: &str| given(variable(name)).or_else(|| given(variable(&name.to_lowercase())));
        let (http, https) = (given(settings.http_proxy.clone()), given(settings.https_proxy.clone()));
        let mut exceptions = given(settings.no_proxy.clone());
        let all = if http.is_some() || https.is_some() {
            // The URL is not quoted: it can hold a password.
            let invalid = |name| Cause::Invalid(format!("the {name} proxy is not a valid URL"));
            let http = http.map(Proxy::http).transpose().map_err(|_| invalid("HTTP"))?;
            let https = https.map(Proxy::https).transpose().map_err(|_| invalid("HTTPS"))?;
            http.into_iter().chain(https).collect()
        } else {
            exceptions = Some([exceptions, inherited("NO_PROXY")].map(Option::unwrap_or_default).join(","));
            let url = |name| inherited(name).or_else(|| inherited("ALL_PROXY"));
            let proxies = [url("HTTP_PROXY").map(Proxy::http), url("HTTPS_PROXY").map(Proxy::https)];
            proxies.into_iter().flatten().filter_map(Result::ok).collect()
        };
        Ok(Self { all, exceptions: Hosts::parse(&exceptions.unwrap_or_default()) })
    }

    pub(super) fn are_bypassed_for(&self, url: &Url) -> bool {
        is_loopback(url) || self.exceptions.has(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many proxies there are, and which of some hosts bypass them.
    fn routes(settings: &Settings) -> (usize, Vec<&'static str>) {
        let variable = |name: &str| match name {
            "HTTP_PROXY" | "https_proxy" => Some("proxy.example:3128".to_owned()),
            "NO_PROXY" => Some(String::new()),
            "no_proxy" => Some("*.inherited.example".to_owned()),
            _ => None,
        };
        let proxies = Proxies::new(settings, variable).unwrap();
        let hosts = ["localhost", "a.inherited.example", "a.corp.example", "host:5000", "host"].into_iter();
        let is_direct = |host: &&str| proxies.are_bypassed_for(&format!("https://{host}").parse().unwrap());
        (proxies.all.len(), hosts.filter(is_direct).collect())
    }

    #[test]
    fn the_environment_counts_until_a_proxy_is_configured() {
        let mut settings = Settings::default();
        assert_eq!(routes(&settings), (2, vec!["localhost", "a.inherited.example"]));
        settings.no_proxy = Some("*.corp.example,host:5000".into());
        assert_eq!(routes(&settings), (2, vec!["localhost", "a.inherited.example", "a.corp.example", "host:5000"]));
        settings.https_proxy = Some("http://other.example".into());
        assert_eq!(routes(&settings), (1, vec!["localhost", "a.corp.example", "host:5000"]));
    }
}
