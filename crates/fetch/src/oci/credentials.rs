//! Registry credentials from a Secret, in each of its forms.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use reqwest::header::HeaderValue;
use serde::Deserialize;

use super::reference::{DOCKER_HUB, Repository};
use crate::error::Cause;
use crate::identity::Login;

const KEYS: [&str; 5] = ["username", "password", "token", "hostname", "identity-token"];

/// Part of every cache key, so that content is shared only between callers who could each read it.
#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Credentials {
    Anonymous,
    Basic {
        username: String,
        password: String,
    },
    /// Sent to the registry as it is.
    Bearer(String),
    /// An OAuth refresh token, traded for registry tokens.
    Identity(String),
    /// One that came with a login, for a token service that has no OAuth.
    IdentityOrBasic {
        token: String,
        username: String,
        password: String,
    },
    /// A service account's identity in the registry's cloud. [`Self::current`] gives what is sent.
    Workload(Login),
}

impl Credentials {
    /// What the Secret's `data` holds for `repository`. An empty Secret, or one for other registries, is anonymous.
    pub(super) fn from_secret(
        name: &str,
        data: &BTreeMap<&str, &[u8]>,
        repository: &Repository,
    ) -> Result<Self, Cause> {
        let credentials = match (data.get(".dockerconfigjson"), data.get(".dockercfg")) {
            (Some(json), _) => parse_json::<DockerConfig>(".dockerconfigjson", json)
                .and_then(|config| best_entry(config.auths.unwrap_or_default(), repository)),
            (None, Some(json)) => parse_json(".dockercfg", json).and_then(|auths| best_entry(auths, repository)),
            (None, None) => from_keys(data, repository),
        };
        credentials.map_err(|why| Cause::Invalid(format!("Secret {name:?}: {why}")))
    }

    /// A workload identity that gets no token is anonymous, since the content may be public.
    pub(super) async fn current(&self) -> Cow<'_, Self> {
        let Self::Workload(login) = self else { return Cow::Borrowed(self) };
        Cow::Owned(match login.token().await {
            Ok(token) => Self::Basic { username: token.name.clone(), password: token.secret.clone() },
            Err(_) => Self::Anonymous,
        })
    }

    /// The header that presents these credentials directly.
    pub(super) fn header(&self) -> Option<HeaderValue> {
        match self {
            Self::Anonymous | Self::Identity(_) | Self::IdentityOrBasic { .. } | Self::Workload(_) => None,
            Self::Basic { username, password } => basic_header(username, password),
            Self::Bearer(token) => authorization("Bearer", token),
        }
    }

    pub(super) fn refresh_token(&self) -> Option<&str> {
        match self {
            Self::Identity(token) | Self::IdentityOrBasic { token, .. } => Some(token),
            _ => None,
        }
    }

    /// Where there is no password, a refresh token stands for one.
    pub(super) fn header_without_oauth(&self) -> Option<HeaderValue> {
        match self {
            Self::Identity(token) => basic_header("<token>", token),
            Self::IdentityOrBasic { token, username, password } => {
                basic_header(username, if password.is_empty() { token } else { password })
            }
            _ => self.header(),
        }
    }

    pub(super) fn footprint(&self) -> usize {
        match self {
            Self::Anonymous | Self::Workload(_) => 0,
            Self::Basic { username, password } => username.len() + password.len(),
            Self::Bearer(token) | Self::Identity(token) => token.len(),
            Self::IdentityOrBasic { token, username, password } => token.len() + username.len() + password.len(),
        }
    }
}

fn basic_header(username: &str, password: &str) -> Option<HeaderValue> {
    authorization("Basic", &BASE64_STANDARD.encode(format!("{username}:{password}")))
}

pub(crate) fn authorization(scheme: &str, value: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {value}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

#[derive(Default, Deserialize)]
struct DockerConfig {
    auths: Option<BTreeMap<String, Entry>>,
}

#[derive(Default, Deserialize)]
struct Entry {
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password")]
    password: Option<String>,
    auth: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl Entry {
    fn into_credentials(self) -> Result<Credentials, String> {
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        if let Some(token) = given(self.registrytoken) {
            authorization("Bearer", &token).ok_or("the token holds characters that a header cannot carry")?;
            return Ok(Credentials::Bearer(token));
        }
        if let Some(token) = given(self.identitytoken) {
            return Ok(match (Self { identitytoken: None, registrytoken: None, ..self }).into_credentials() {
                Ok(Credentials::Basic { username, password }) => {
                    Credentials::IdentityOrBasic { token, username, password }
                }
                _ => Credentials::Identity(token),
            });
        }
        if let Some(auth) = given(self.auth) {
            let decoded = BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('='));
            let pair = decoded.ok().and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
            let (username, password) =
                without_line_end(&pair).split_once(':').ok_or("\"auth\" is not base64 of username:password")?;
            return Ok(Credentials::Basic { username: username.to_owned(), password: password.to_owned() });
        }
        Ok(match (given(self.username), given(self.password)) {
            (None, None) => Credentials::Anonymous,
            (username, password) => {
                Credentials::Basic { username: username.unwrap_or_default(), password: password.unwrap_or_default() }
            }
        })
    }
}

/// A Secret made from a file keeps the file's last line break, which is never part of a credential.
fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

fn text<'a>(key: &str, value: &'a [u8]) -> Result<&'a str, String> {
    let text = str::from_utf8(value).map_err(|_| format!("key {key:?} is not UTF-8 text"))?;
    Ok(without_line_end(davit_yaml::without_bom(text)))
}

fn parse_json<T: Default + serde::de::DeserializeOwned>(key: &str, json: &[u8]) -> Result<T, String> {
    let json = text(key, json)?;
    if json.is_empty() {
        return Ok(T::default());
    }
    // serde's own message can quote a value.
    serde_json::from_str(json)
        .map_err(|e| format!("key {key:?} is not a Docker config (line {}, column {})", e.line(), e.column()))
}

fn from_keys(data: &BTreeMap<&str, &[u8]>, repository: &Repository) -> Result<Credentials, String> {
    if let Some(unknown) = data.keys().find(|key| !KEYS.contains(key)) {
        return Err(format!("unknown key {unknown:?}; expected .dockerconfigjson or any of {}", KEYS.join(", ")));
    }
    let [username, password, registrytoken, hostname, identitytoken] =
        KEYS.map(|key| data.get(key).map(|value| text(key, value).map(str::to_owned)).transpose());
    if hostname?.is_some_and(|host| !host.is_empty() && specificity(&host, repository).is_none()) {
        return Ok(Credentials::Anonymous);
    }
    let (registrytoken, identitytoken) = (registrytoken?, identitytoken?);
    Entry { username: username?, password: password?, auth: None, identitytoken, registrytoken }.into_credentials()
}

fn best_entry(auths: BTreeMap<String, Entry>, repository: &Repository) -> Result<Credentials, String> {
    let matching = auths.into_iter().filter_map(|(key, entry)| Some((specificity(&key, repository)?, entry)));
    matching.max_by_key(|(rank, _)| *rank).map_or(Ok(Credentials::Anonymous), |(_, entry)| entry.into_credentials())
}

/// Matches as the kubelet does: an optional scheme, a host with `*` for one label, and a path prefix. A longer path
/// ranks higher, then an exact host.
fn specificity(key: &str, repository: &Repository) -> Option<(usize, bool)> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim().trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = match path.split_once('/').unwrap_or((path, "")) {
        ("v1" | "v2", rest) => rest,
        _ => path,
    };
    let within = |rest: &str| path.is_empty() || rest.is_empty() || rest.starts_with('/');
    let ((pattern, port), (actual, actual_port)) = (host_and_port(host), host_and_port(&repository.registry));
    let same_host = pattern.split('.').count() == actual.split('.').count()
        && pattern.split('.').zip(actual.split('.')).all(|(pattern, label)| label_matches(pattern, label));
    (same_host && port == actual_port && repository.name.strip_prefix(path).is_some_and(within))
        .then_some((path.len(), pattern == actual))
}

fn host_and_port(authority: &str) -> (String, &str) {
    let (host, port) = authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((authority, "443"));
    let host = host.to_lowercase();
    (if matches!(host.as_str(), "docker.io" | "registry-1.docker.io") { DOCKER_HUB.to_owned() } else { host }, port)
}

fn label_matches(pattern: &str, label: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::Reference;

    fn read(image: &str, data: &[(&str, &str)]) -> Result<Credentials, String> {
        let data = data.iter().map(|(key, value)| (*key, value.as_bytes())).collect();
        Credentials::from_secret("pull", &data, &Reference::parse(image).unwrap().repository).map_err(|e| e.to_string())
    }

    fn basic(username: &str) -> Result<Credentials, String> {
        Ok(Credentials::Basic { username: username.into(), password: "p:w".into() })
    }

    #[test]
    fn a_docker_config_is_matched_by_host_and_path() {
        let keys = ["https://index.docker.io/v1/", "r.example", "r.example/team", "*.example", "r.example:5000"];
        let auths: BTreeMap<_, _> =
            keys.map(|key| (key, BTreeMap::from([("username", key), ("password", "p:w")]))).into();
        let config = format!("\u{feff}{}\r\n", serde_json::json!({ "auths": auths }));
        let chosen = |image| read(image, &[(".dockerconfigjson", &config)]);
        assert_eq!(chosen("web"), basic(keys[0]));
        assert_eq!(chosen("r.example/teamster/web"), basic(keys[1]));
        assert_eq!(chosen("r.example/team/web"), basic(keys[2]));
        assert_eq!(chosen("other.example/web"), basic(keys[3]));
        assert_eq!(chosen("r.example:5000/web"), basic(keys[4]));
        for stranger in ["a.b.example/web", "r.example.org/web", "r.example:1/web"] {
            assert_eq!(chosen(stranger), Ok(Credentials::Anonymous), "{stranger}");
        }
    }

    #[test]
    fn every_form_is_read() {
        let form = |data| read("r.example/web", data);
        assert_eq!(form(&[(".dockerconfigjson", r#"{"auths":{"r.example":{"auth":"dTpwOnc="}}}"#)]), basic("u"));
        assert_eq!(form(&[(".dockercfg", r#"{"r.example":{"auth":"dTpwOncK"}}"#)]), basic("u"));
        assert_eq!(form(&[("username", "u\n"), ("password", "p:w\r\n")]), basic("u"));
        assert_eq!(form(&[("token", "t\n")]), Ok(Credentials::Bearer("t".into())));
        assert_eq!(form(&[("hostname", "r.example"), ("identity-token", "t")]), Ok(Credentials::Identity("t".into())));
        assert_eq!(form(&[("hostname", "other.example"), ("token", "t")]), Ok(Credentials::Anonymous));
    }

    #[test]
    fn placeholders_are_anonymous() {
        for json in ["", "{}", r#"{"auths":{}}"#, r#"{"auths":null}"#] {
            assert_eq!(read("web", &[(".dockerconfigjson", json)]), Ok(Credentials::Anonymous), "{json}");
        }
        assert_eq!(read("web", &[]), Ok(Credentials::Anonymous));
    }

    #[test]
    fn a_bad_secret_is_named_and_not_quoted() {
        for entry in [(".dockerconfigjson", r#"{"auths":"hunter2"}"#), ("passwd", "hunter2"), ("token", "hunter2\nx")] {
            let message = read("web", &[entry]).unwrap_err();
            assert!(message.starts_with("Secret \"pull\": ") && !message.contains("hunter2"), "{message}");
        }
    }
}
