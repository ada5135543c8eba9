//! Image references, read and spelled out as Carvel's tools do.
//!
//! `oci_client::Reference` spells Docker Hub differently, cannot tell `web` from `web:latest`, and compiles a
//! regular expression of several megabytes.

use std::fmt;
use std::str::FromStr;

use super::digest::Digest;
use crate::error::{Cause, Error};

pub(super) const DOCKER_HUB: &str = "index.docker.io";

/// `[registry/]repository[:tag][@digest]`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    pub(super) repository: Repository,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Repository {
    pub(super) registry: String,
    pub(super) name: String,
    /// What it stands in for, if it is a mirror's.
    original: Option<Box<Repository>>,
}

impl Repository {
    pub(super) fn new(registry: &str, name: &str) -> Self {
        Self { registry: registry.to_owned(), name: name.to_owned(), original: None }
    }

    /// The same repository under the `name` that a mirror has for it.
    pub(crate) fn mirrored_at(&self, name: &str) -> Result<Self, Cause> {
        // A bare host would be read as a name on Docker Hub.
        let mirror = Reference::parse(name).ok().filter(|_| name.contains('/'));
        let mirror = mirror.ok_or_else(|| Cause::Invalid(format!("its mirror {name} is not a valid repository")))?;
        Ok(Self { original: Some(self.clone().into()), ..mirror.repository })
    }

    pub(super) fn is_mirror(&self) -> bool {
        self.original.is_some()
    }

    /// The name that the user wrote. Nothing that is fetched or checked depends on which mirror answered.
    pub(super) fn original(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }
}

impl Reference {
    /// The registry and repository in full, such as `index.docker.io/library/web`.
    pub fn repository(&self) -> String {
        self.repository.to_string()
    }

    /// The tag as written: `latest` is not filled in.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn digest(&self) -> Option<&str> {
        self.digest.as_ref().map(Digest::as_str)
    }

    pub(super) fn tag_or_latest(&self) -> &str {
        self.tag().unwrap_or("latest")
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let invalid = |why: &str| Cause::Invalid(format!("not a valid image reference: {why}"));
        if text.contains("://") {
            return Err(invalid("leave out the scheme"));
        }
        if without_login(text) != text {
            return Err(invalid("'@' may only start a digest; leave out any user and password"));
        }
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let digest = digest.map(Digest::parse).transpose().map_err(|cause| invalid(&cause.to_string()))?;
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (name, None),
        };
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err(invalid("a tag is 1 to 128 letters, digits, '_', '.' and '-'"));
        }
        let (registry, name) = match name.split_once('/') {
            Some(("docker.io", name)) => (DOCKER_HUB, name),
            Some((host, name)) if host.contains(['.', ':']) || host == "localhost" => (host, name),
            _ => (DOCKER_HUB, name),
        };
        if !is_registry(registry) {
            return Err(invalid("the registry is not a host with an optional port"));
        }
        if !is_repository(name) {
            return Err(invalid("a repository is 1 to 255 lowercase letters, digits, '_', '.', '-' and '/'"));
        }
        let namespace = if registry == DOCKER_HUB && !name.contains('/') { "library/" } else { "" };
        let repository = Repository::new(registry, &format!("{namespace}{name}"));
        Ok(Self { repository, tag: tag.map(str::to_owned), digest })
    }
}

/// A reference for messages. One with a login is invalid, but must not be echoed.
pub fn without_login(text: &str) -> &str {
    let Some((before, last)) = text.rsplit_once('@') else { return text };
    let is_digest = last.starts_with("sha256") || last.starts_with("sha512") || is_bare_hash(last);
    if last.contains('/') || (before.contains(':') && !is_digest) {
        return last;
    }
    before.rfind('@').map_or(text, |at| &text[at + 1..])
}

fn is_bare_hash(text: &str) -> bool {
    matches!(text.len(), 64 | 128) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !matches!(tag, "." | "..")
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn is_registry(registry: &str) -> bool {
    registry.len() <= 261
        && registry.starts_with(|first| first != '.')
        && registry.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-:[]".contains(&byte))
        && reqwest::Url::parse(&format!("https://{registry}")).is_ok()
}

fn is_repository(name: &str) -> bool {
    name.len() <= 255
        && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_.-/".contains(&byte))
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(|cause| Error::new(format!("image {}", without_login(text)), cause))
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.name)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn references_are_spelled_out() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, full) in [
            ("web", "index.docker.io/library/web"),
            ("docker.io/web:1", "index.docker.io/library/web:1"),
            ("acme/web:V_1.0", "index.docker.io/acme/web:V_1.0"),
            ("example.com:5000", "index.docker.io/library/example.com:5000"),
            ("localhost/web", "localhost/web"),
            ("[::1]:5000/a/b", "[::1]:5000/a/b"),
            (&format!("r.example/web:1@{digest}"), &format!("r.example/web:1@{digest}")),
        ] {
            assert_eq!(Reference::parse(text).unwrap().to_string(), *full);
        }
    }

    #[test]
    fn bad_references_are_refused() {
        for text in ["", "Web", "web:", "web@sha256:abc", "https://r.example/web", "r.example/../x", "r.example:x/a"] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_login_is_not_echoed() {
        for rest in ["r.example/x", "r.example/x@sha256:abc", "web"] {
            let message = format!("u:hunter2@hunter2@{rest}").parse::<Reference>().unwrap_err().to_string();
            assert!(message.starts_with(&format!("image {rest}: ")) && !message.contains("hunter2"), "{message}");
        }
        assert_eq!(without_login("web:1@sha256:abc"), "web:1@sha256:abc");
        let without_algorithm = format!("web:1@{}", "a".repeat(64));
        assert_eq!(without_login(&without_algorithm), without_algorithm);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

        #[test]
        fn a_reference_round_trips_and_stays_text_in_a_url(text in "([ab1.:/]|[ab1.:/@?#% ]){1,12}") {
            if let Ok(reference) = Reference::parse(&text) {
                prop_assert_eq!(&Reference::parse(&reference.to_string()).unwrap(), &reference);
                let path = format!("/v2/{}/manifests/{}", reference.repository.name, reference.tag_or_latest());
                let url = reqwest::Url::parse(&format!("https://{}{path}", reference.repository.registry)).unwrap();
                prop_assert_eq!(url.path(), path);
            }
        }
    }
}
