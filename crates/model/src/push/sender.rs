//! The notifications of each kind of sender: how they are proved, and which sources they name.

use std::collections::BTreeSet;

use percent_encoding::percent_decode;
use serde_json::Value;

use super::Source;
use crate::signing::SIGNATURE_HEADER;

const MAX_SOURCES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    GitHub,
    GitLab,
    Harbor,
    Distribution,
    Generic,
}

/// What shows that a sender knows the secret, and in which header.
#[derive(Clone, Copy)]
pub enum Proof {
    Signature(&'static str),
    Token(&'static str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not a JSON object")]
    NotJson,
    #[error("the body has no {0}")]
    Lacks(&'static str),
    #[error("the body names more than {MAX_SOURCES} sources")]
    TooMany,
}

impl Sender {
    pub const ALL: [(&str, Self); 5] = [
        ("github", Self::GitHub),
        ("gitlab", Self::GitLab),
        ("harbor", Self::Harbor),
        ("distribution", Self::Distribution),
        ("generic", Self::Generic),
    ];

    pub fn proof(self) -> Proof {
        match self {
            Self::GitHub => Proof::Signature("x-hub-signature-256"),
            Self::GitLab => Proof::Token("x-gitlab-token"),
            Self::Harbor | Self::Distribution => Proof::Token("authorization"),
            Self::Generic => Proof::Signature(SIGNATURE_HEADER),
        }
    }

    /// None for an event that is no push. A registry also reports davit's own pulls, which must wake nothing.
    /// `alias` is another name of the registry.
    pub fn sources(self, body: &[u8], alias: Option<&str>) -> Result<BTreeSet<Source>, Malformed> {
        let event = json(body).filter(Value::is_object).ok_or(Malformed::NotJson)?;
        let sources: BTreeSet<_> = match self {
            Self::GitHub => github(&event),
            Self::GitLab => match text(&event, "/object_kind").or(text(&event, "/event_name")) {
                Some("push" | "tag_push" | "repository_update") => {
                    texts(&event, &["/project/git_http_url", "/project/git_ssh_url"]).map(Source::git).collect()
                }
                Some(_) => BTreeSet::new(),
                None => return Err(Malformed::Lacks("object_kind")),
            },
            Self::Harbor => harbor(&event, alias)?,
            Self::Distribution => distribution(&event, alias)?,
            Self::Generic => {
                let url = text(&event, "/url").ok_or(Malformed::Lacks("url"))?;
                [Source::git(url), Source::http(url), Source::image(url)].into()
            }
        };
        if sources.len() > MAX_SOURCES { Err(Malformed::TooMany) } else { Ok(sources) }
    }
}

/// GitHub sends a form unless it is told otherwise.
fn json(body: &[u8]) -> Option<Value> {
    let Some(encoded) = body.strip_prefix(b"payload=") else {
        return serde_json::from_slice(crate::signing::trimmed(body)).ok();
    };
    let spaced: Vec<_> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    serde_json::from_slice(&percent_decode(&spaced).collect::<Vec<_>>()).ok()
}

fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

fn texts<'a>(value: &'a Value, pointers: &[&str]) -> impl Iterator<Item = &'a str> {
    pointers.iter().filter_map(|pointer| text(value, pointer))
}

fn github(event: &Value) -> BTreeSet<Source> {
    let images = ["/package/package_version/package_url", "/registry_package/package_version/package_url"];
    let git = texts(event, &["/repository/clone_url", "/repository/ssh_url"]).filter(|_| event["ref"].is_string());
    texts(event, &images).map(Source::image).chain(git.map(Source::git)).collect()
}

fn harbor(event: &Value, alias: Option<&str>) -> Result<BTreeSet<Source>, Malformed> {
    let resources = match text(event, "/type").ok_or(Malformed::Lacks("type"))? {
        "PUSH_ARTIFACT" => &event["event_data"]["resources"],
        "harbor.artifact.pushed" => &event["data"]["resources"],
        _ => return Ok(BTreeSet::new()),
    };
    let urls = resources.as_array().into_iter().flatten().filter_map(|resource| text(resource, "/resource_url"));
    let located = urls.filter_map(|url| url.split_once('/'));
    Ok(located.flat_map(|(host, path)| images([Some(host), alias], path)).collect())
}

fn distribution(envelope: &Value, alias: Option<&str>) -> Result<BTreeSet<Source>, Malformed> {
    let mut sources = BTreeSet::new();
    for event in envelope["events"].as_array().ok_or(Malformed::Lacks("events"))? {
        // Each layer is reported too, before there is anything to pull.
        let is_manifest =
            text(event, "/target/mediaType").is_some_and(|it| it.contains("manifest") || it.contains("index"));
        if let Some(path) = text(event, "/target/repository").filter(|_| event["action"] == "push" && is_manifest) {
            let own_host = text(event, "/target/url").and_then(|url| url.split('/').nth(2));
            sources.extend(images([text(event, "/request/host"), own_host, alias], path));
        }
    }
    Ok(sources)
}

fn images<const N: usize>(hosts: [Option<&str>; N], path: &str) -> Vec<Source> {
    hosts.into_iter().flatten().map(|host| Source::image(&format!("{host}/{path}"))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    fn named(sender: Sender, event: Value) -> Vec<Source> {
        sender.sources(event.to_string().as_bytes(), None).unwrap().into_iter().collect()
    }

    #[test]
    fn each_sender_names_what_was_pushed_and_nothing_else() {
        let (git, image) = ([Source::git("https://g.example/a/b")], [Source::image("r.example/a/b")]);
        let repository = json!({"clone_url": "https://g.example/a/b.git", "ssh_url": "git@g.example:a/b.git"});
        assert_eq!(named(Sender::GitHub, json!({"ref": "refs/tags/v1", "repository": repository})), git);
        assert_eq!(named(Sender::GitHub, json!({"zen": "ping", "repository": repository})), []);
        let package = json!({"package_version": {"package_url": "r.example/A/b:"}});
        assert_eq!(named(Sender::GitHub, json!({"registry_package": package, "repository": repository})), image);

        let project = json!({"git_http_url": "https://g.example/a/b.git"});
        assert_eq!(named(Sender::GitLab, json!({"object_kind": "tag_push", "project": project})), git);
        assert_eq!(named(Sender::GitLab, json!({"object_kind": "issue", "project": project})), []);

        let data = json!({"resources": [{"resource_url": "r.example/a/b:1"}]});
        assert_eq!(named(Sender::Harbor, json!({"type": "PUSH_ARTIFACT", "event_data": data})), image);
        assert_eq!(named(Sender::Harbor, json!({"type": "harbor.artifact.pushed", "data": data})), image);
        assert_eq!(named(Sender::Harbor, json!({"type": "PULL_ARTIFACT", "event_data": data})), []);

        let event = |action: &str, media_type: &str| {
            let target = json!({"mediaType": media_type, "repository": "a/b"});
            json!({"events": [{"action": action, "target": target, "request": {"host": "r.example"}}]})
        };
        let manifest = "application/vnd.oci.image.manifest.v1+json";
        assert_eq!(named(Sender::Distribution, event("push", manifest)), image);
        assert_eq!(named(Sender::Distribution, event("pull", manifest)), []);
        assert_eq!(named(Sender::Distribution, event("push", "application/octet-stream")), []);
        let aliased = Sender::Distribution.sources(event("push", manifest).to_string().as_bytes(), Some("in.svc:5000"));
        assert!(aliased.unwrap().contains(&Source::image("in.svc:5000/a/b")));
    }

    #[test]
    fn a_form_is_read_as_its_json() {
        let form = "payload=%7B%22ref%22%3A+%22x%22%2C%22repository%22%3A%7B%22ssh_url%22%3A%22git%40g%3Aa%22%7D%7D";
        assert_eq!(Sender::GitHub.sources(form.as_bytes(), None), Ok([Source::git("https://g/a")].into()));
    }

    #[test]
    fn a_body_that_is_no_notification_is_refused() {
        assert_eq!(Sender::Generic.sources(b"{}", None), Err(Malformed::Lacks("url")));
        assert_eq!(Sender::Generic.sources("[".repeat(100_000).as_bytes(), None), Err(Malformed::NotJson));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_generic_form_names_a_source_however_a_step_reads_it(url in "(https://|oci://)?[aé.:/@?#\\[\\]]{1,12}") {
            let sources = named(Sender::Generic, json!({"url": url}));
            prop_assert!([Source::git(&url), Source::image(&url), Source::http(&url)].iter().all(|it| sources.contains(it)));
        }
    }
}
