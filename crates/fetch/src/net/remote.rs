//! A user's HTTP URL, with the password that belongs to it.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;
use reqwest::{Response, StatusCode, Url};

use super::{PlainHttp, Request, host_of, throttle_delay};
use crate::error::Cause;

/// Part of every cache key, so that content is shared only between callers who could each read it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    /// Never holds a user or password.
    pub(crate) url: Url,
    pub(crate) authorization: Option<HeaderValue>,
}

impl Remote {
    /// `login` wins over one that is written in the URL.
    pub(crate) fn parse(text: &str, login: Option<(&str, &str)>) -> Result<Self, Cause> {
        let mut url: Url = text.trim().parse().map_err(|error| Cause::Invalid(format!("not a valid URL: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Cause::Invalid("the URL must start with http:// or https://".into()));
        }
        let pair = match (login, url.username(), url.password()) {
            (Some((username, password)), ..) => Some(format!("{username}:{password}").into_bytes()),
            (None, "", None) => None,
            (None, username, password) => {
                Some(percent_decode_str(&format!("{username}:{}", password.unwrap_or_default())).collect())
            }
        };
        let mut authorization =
            pair.and_then(|pair| HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok());
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        remove_login(&mut url);
        Ok(Self { url, authorization })
    }

    /// A URL that this one's server named. The password goes along only to the same scheme, host and port.
    pub(crate) fn follow(&self, text: &str) -> Result<Self, Cause> {
        let mut other = Self::parse(text, None)?;
        if other.url.origin() == self.url.origin() && self.authorization.is_some() {
            other.authorization.clone_from(&self.authorization);
        }
        Ok(other)
    }

    /// Resolves `reference` with this URL as a directory. A relative one inherits the query, which may hold a token.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, Cause> {
        let mut base = self.url.clone();
        base.set_path(&format!("{}/", self.url.path().trim_end_matches('/')));
        let mut url = base.join(reference).map_err(|error| Cause::Invalid(format!("not a valid URL: {error}")))?;
        if Url::parse(reference).is_err() && url.origin() == base.origin() && url.query().is_none() {
            url.set_query(base.query());
        }
        self.follow(url.as_str())
    }

    /// What starts with TLS may not be redirected to plain HTTP.
    pub(crate) fn get(&self) -> Request<'static> {
        let plain_http = if self.url.scheme() == "http" { PlainHttp::Anywhere } else { PlainHttp::Never };
        Request { authorization: self.authorization.clone(), ..Request::get(self.url.clone(), plain_http) }
    }
}

fn remove_login(url: &mut Url) {
    let _ = (url.set_username(""), url.set_password(None));
}

/// Whether what parses as the host may be part of an unescaped password, which a later `@` ends.
pub(crate) fn is_ambiguous(text: &str) -> bool {
    let Some((_, rest)) = text.split_once("://") else { return false };
    let (authority, after) = rest.split_at(rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len()));
    authority.contains(':') && after.contains('@')
}

/// A URL for messages: without the login and query, where secrets are put.
pub(crate) fn shown(text: &str) -> String {
    match Url::parse(text.trim()) {
        Ok(_) if is_ambiguous(text) => "(a URL that may hold an unescaped password)".to_owned(),
        Ok(mut url) if url.has_host() => {
            remove_login(&mut url);
            url.set_query(None);
            url.into()
        }
        // The `?` may be in a password, or the `@` in a query, so no part is safe to show.
        _ if text.split_once('?').is_some_and(|(_, rest)| rest.contains('@')) => "(an invalid URL)".to_owned(),
        _ => text.split('?').next().unwrap_or_default().rsplit('@').next().unwrap_or_default().to_owned(),
    }
}

/// The body of a refusal is not shown: it may repeat the credentials.
pub(crate) fn expect_ok(response: Response, what: &str) -> Result<Response, Cause> {
    let (host, status) = (host_of(response.url()), response.status());
    if let Some(wait) = throttle_delay(&response) {
        return Err(Cause::Throttled { host, wait });
    }
    match status {
        StatusCode::OK => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Cause::Denied(format!("{host} answered {status}"))),
        StatusCode::NOT_FOUND | StatusCode::GONE => {
            Err(Cause::NotFound(format!("{what} not found ({host} answered {status})")))
        }
        _ => Err(Cause::Status { host, answer: status.to_string() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_stays_with_its_origin() {
        let base = Remote::parse("https://u:p%40@a.example/charts?sig=1", None).unwrap();
        assert_eq!(base.authorization.as_ref().unwrap(), "Basic dTpwQA==");
        for (reference, url, has_password) in [
            ("web.tgz", "https://a.example/charts/web.tgz?sig=1", true),
            ("../web.tgz", "https://a.example/web.tgz?sig=1", true),
            ("https://a.example/web.tgz", "https://a.example/web.tgz", true),
            ("//b.example/web.tgz", "https://b.example/web.tgz", false),
            ("http://a.example/web.tgz", "http://a.example/web.tgz", false),
            ("https://a.example:444/web.tgz", "https://a.example:444/web.tgz", false),
        ] {
            let joined = base.join(reference).unwrap();
            assert_eq!((joined.url.as_str(), joined.authorization.is_some()), (url, has_password));
        }
    }

    #[test]
    fn messages_show_no_login_or_query() {
        for url in
            ["https://u:hunter2@a.example/x?t=hunter2", "https://u:hunter2/@a.example/x", "u:hunter2@a.example/x"]
        {
            assert!(shown(url).ends_with("a.example/x") && !shown(url).contains("hunter2"), "{}", shown(url));
        }
        assert_eq!(shown("https://u:hunter2?x@a.example/x"), "(an invalid URL)");
    }

    #[test]
    fn a_password_that_parses_as_a_host_is_not_shown() {
        for url in ["https://u:p@ss?x@a.example", "https://u:p@ss/x@a.example", "https://u:12#x@a.example"] {
            assert_eq!(shown(url), "(a URL that may hold an unescaped password)");
        }
        assert_eq!(shown("https://a.example/web@1/x"), "https://a.example/web@1/x");
    }
}
