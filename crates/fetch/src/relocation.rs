//! Where `davit package copy` puts the charts and images that no lock names.
//!
//! The new name follows from the old one alone. So an install finds them with no record in the registry, which no
//! signature would cover.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;

use crate::error::{Cause, Error};
use crate::oci::{Reference, without_login};

/// The `REGISTRY/REPOSITORY` that a copy went to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocation(String);

impl FromStr for Relocation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let has_registry = text.split_once('/').is_some_and(|(it, _)| it.contains(['.', ':']) || it == "localhost");
        match Reference::parse(text) {
            Ok(it) if has_registry && it.tag().is_none() && it.digest().is_none() => Ok(Self(it.repository())),
            _ => Err(Error::new(
                format!("{:?}", without_login(text)),
                Cause::Invalid("the place of a copy is REGISTRY/REPOSITORY, with no scheme, tag or digest".into()),
            )),
        }
    }
}

impl fmt::Display for Relocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Relocation {
    /// The new name, with the same tag and digest. `None` for what is no image, or is in this registry already.
    pub fn image(&self, text: &str) -> Option<String> {
        let image = Reference::parse(text).ok()?;
        let (repository, written) = (image.repository(), image.to_string());
        if repository.split('/').next() == self.0.split('/').next() {
            return None;
        }
        Some(format!("{}/{}{}", self.0, Self::image_path(&image), written.strip_prefix(&repository)?))
    }

    /// The new address of a chart repository.
    pub fn chart_repository(&self, url: &str) -> Option<String> {
        Some(format!("oci://{}/{}", self.0, Self::chart_path(url)?))
    }

    /// Where below a copy this image's repository is.
    pub fn image_path(image: &Reference) -> String {
        let repository = image.repository();
        let (host, path) = repository.split_once('/').unwrap_or_default();
        format!("{}/{path}", component(if host == "index.docker.io" { "docker.io" } else { host }))
    }

    /// Where below a copy the charts of this repository are. A login and a query are no part of it.
    pub fn chart_path(url: &str) -> Option<String> {
        if let Some(place) = url.trim().strip_prefix("oci://") {
            let chart = Reference::parse(&format!("{}/chart", place.trim_end_matches('/'))).ok()?;
            return Self::image_path(&chart).strip_suffix("/chart").map(str::to_owned);
        }
        let url = Url::parse(url.trim()).ok().filter(|_| !crate::net::is_ambiguous(url))?;
        let host = format!("{}:{}", url.host_str()?, url.port().map(|port| port.to_string()).unwrap_or_default());
        let parts = [host.as_str()].into_iter().chain(url.path().split('/')).map(component);
        Some(Vec::from_iter(parts.filter(|part| !part.is_empty())).join("/"))
    }
}

/// `text` as registries want a part of a repository's name: lower-case words with one `.` or `-` between them.
fn component(text: &str) -> String {
    let words = |part: &str| {
        Vec::from_iter(part.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())).join("-")
    };
    Vec::from_iter(text.to_ascii_lowercase().split('.').map(words).filter(|part| !part.is_empty())).join(".")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn copy() -> Relocation {
        "m.example/c".parse().unwrap()
    }

    #[test]
    fn an_image_keeps_its_host_path_tag_and_digest() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for (old, new) in [
            ("web", "m.example/c/docker.io/library/web"),
            ("docker.io/acme/web:1", "m.example/c/docker.io/acme/web:1"),
            ("R.example:5000/a_b/web:V1", "m.example/c/r.example-5000/a_b/web:V1"),
            (&format!("r.example/web:1{digest}"), &format!("m.example/c/r.example/web:1{digest}")),
        ] {
            assert_eq!(copy().image(old).as_deref(), Some(new));
            assert_eq!(copy().image(new), None);
        }
        assert_eq!(copy().image("not an image"), None);
    }

    #[test]
    fn a_chart_repository_keeps_its_host_and_path_and_no_secret() {
        for (old, new) in [
            ("https://charts.example/", "oci://m.example/c/charts.example"),
            ("http://u:p@charts.example:8080/Team_A//x?t=1", "oci://m.example/c/charts.example-8080/team-a/x"),
            ("oci://r.example:5000/a_b/", "oci://m.example/c/r.example-5000/a_b"),
            ("oci://r.example", "oci://m.example/c/r.example"),
        ] {
            assert_eq!(copy().chart_repository(old).as_deref(), Some(new));
        }
        assert_eq!(copy().chart_repository("https://u:12/x@charts.example"), None);
    }

    #[test]
    fn the_place_of_a_copy_is_a_repository() {
        for text in ["", "m.example", "team/c", "m.example/c:1", "oci://m.example/c", "u:hunter2@m.example/c"] {
            assert!(!text.parse::<Relocation>().unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Config::default() })]

        #[test]
        fn any_url_gives_a_name_below_the_copy(path in "[aB1._~/%: -]{0,12}") {
            let new = copy().chart_repository(&format!("https://h.example/{path}")).unwrap();
            let chart = Reference::parse(&format!("{}/web", &new["oci://".len()..])).unwrap();
            prop_assert!(chart.repository().starts_with("m.example/c/h.example/"));
        }
    }
}
