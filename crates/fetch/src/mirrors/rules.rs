//! The key `mirrors` of the controller's config, and what it says of one name.

use reqwest::Url;
use serde_json::Value;

use crate::error::Cause;
use crate::net::host_of;
use crate::oci::Reference;

const MAX_RULES: usize = 1000;
const MAX_MIRRORS: usize = 10;
const FIELDS: [&str; 3] = ["prefix", "mirrors", "mirrorsOnly"];
/// What follows a repository's name in a request to a registry.
const ENDPOINTS: [&str; 4] = ["/manifests/", "/blobs/", "/tags/", "/referrers/"];

/// A repository or a URL, spelled so that two ways of writing it are equal.
#[derive(Clone, PartialEq)]
pub(super) struct Name {
    is_url: bool,
    host: String,
    /// Empty, or with a slash at its start and none at its end.
    path: String,
}

pub(super) struct Mirror {
    /// A registry with an optional path, or a URL. It has no slash at its end.
    pub(super) location: String,
    name: Name,
}

pub(super) struct Rule {
    /// `None` stands for every registry.
    prefix: Option<Name>,
    pub(super) mirrors: Vec<Mirror>,
    pub(super) mirrors_only: bool,
}

#[derive(Default)]
pub(super) struct Rules(Vec<Rule>);

impl Name {
    pub(super) fn of_repository(text: &str) -> Self {
        let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        // `Url` drops the default port, and has one spelling for each address.
        let host = Url::parse(&format!("https://{host}")).map_or_else(|_| host.to_owned(), |url| plain_host(&url));
        Self { is_url: false, host, path: path.to_owned() }
    }

    pub(super) fn of_url(url: &Url) -> Self {
        Self { is_url: true, host: plain_host(url), path: url.path().trim_end_matches('/').to_owned() }
    }

    fn covers(&self, other: &Self) -> bool {
        (self.is_url, &self.host) == (other.is_url, &other.host)
            && other.path.strip_prefix(&self.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

fn plain_host(url: &Url) -> String {
    match host_of(url).replace(".:", ":").trim_end_matches('.') {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
        host => host.to_owned(),
    }
}

impl Rules {
    /// Errors name the place and never the value, which may come from a Secret.
    pub(super) fn parse(yaml: &str) -> Result<Self, Cause> {
        let unreadable = |error: davit_yaml::Error| Cause::Invalid(format!("mirrors is not YAML: {error}"));
        let mut rules: Vec<Rule> = Vec::new();
        for document in davit_yaml::parse(yaml.as_bytes(), &Default::default()).map_err(unreadable)? {
            let entries = match document.to_json().map_err(unreadable)? {
                Value::Null => continue,
                Value::Array(entries) if rules.len() + entries.len() <= MAX_RULES => entries,
                _ => return Err(Cause::Invalid(format!("mirrors must be a list of at most {MAX_RULES} rules"))),
            };
            for entry in entries {
                let invalid = |why: String| Cause::Invalid(format!("mirrors[{}]{why}", rules.len()));
                let rule = Rule::parse(&entry).map_err(invalid)?;
                if rules.iter().any(|earlier| earlier.prefix == rule.prefix) {
                    return Err(invalid(".prefix is that of an earlier rule".into()));
                }
                rules.push(rule);
            }
        }
        Ok(Self(rules))
    }

    /// The rule with the longest prefix, and what follows a mirror's location in the name that it has there.
    /// A mirror is not itself mirrored, unless a rule names it or something within it.
    pub(super) fn find(&self, name: &Name) -> Option<(&Rule, String)> {
        let prefixed = self.0.iter().filter_map(|rule| Some((rule, rule.prefix.as_ref()?)));
        let longest = prefixed.filter(|(_, prefix)| prefix.covers(name)).max_by_key(|(_, prefix)| prefix.path.len());
        if let Some((rule, prefix)) = longest {
            let is_mirror = self.mirrors().any(|it| it.covers(name) && it.path.len() > prefix.path.len());
            return (!is_mirror).then(|| (rule, name.path[prefix.path.len()..].to_owned()));
        }
        if name.is_url || self.mirrors().any(|mirror| mirror.host == name.host) {
            return None;
        }
        let directory = name.host.replace(':', "-").replace(['[', ']'], "");
        Some((self.0.iter().find(|rule| rule.prefix.is_none())?, format!("/{directory}{}", name.path)))
    }

    /// Whether `url` is an origin that must not be contacted.
    pub(super) fn forbid(&self, url: &Url) -> bool {
        if !self.0.iter().any(|rule| rule.mirrors_only) {
            return false;
        }
        let is_closed = |name: &Name| self.find(name).is_some_and(|(rule, _)| rule.mirrors_only);
        let name = Name::of_url(url);
        let repository = name.path.strip_prefix("/v2").filter(|path| path.starts_with('/')).and_then(|path| {
            let end = ENDPOINTS.iter().filter_map(|endpoint| path.rfind(endpoint)).max()?;
            Some(Name { is_url: false, host: name.host.clone(), path: path[..end].to_owned() })
        });
        repository.map_or_else(|| is_closed(&name) || self.close_host(&name.host), |it| is_closed(&it))
    }

    /// Whether a rule closes the whole host, which takes in its token service, and nothing else has a use for it.
    fn close_host(&self, host: &str) -> bool {
        let prefixed = self.0.iter().filter_map(|rule| Some((rule, rule.prefix.as_ref()?)));
        let on_host = prefixed.filter(|(_, prefix)| prefix.host == host);
        on_host.clone().any(|(_, prefix)| prefix.path.is_empty())
            && on_host.clone().all(|(rule, _)| rule.mirrors_only)
            && self.mirrors().all(|mirror| mirror.host != host)
    }

    fn mirrors(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().flat_map(|rule| &rule.mirrors).map(|mirror| &mirror.name)
    }
}

impl Rule {
    fn parse(entry: &Value) -> Result<Self, String> {
        // A misspelt `mirrorsOnly` must not open the way to the origin.
        if !entry.as_object().is_some_and(|fields| fields.keys().all(|key| FIELDS.contains(&key.as_str()))) {
            return Err(format!(" must be a map with no other fields than {}", FIELDS.join(", ")));
        }
        let prefix = match &entry["prefix"] {
            Value::String(text) if text.trim() == "*" => None,
            text => Some(Mirror::parse(text).map_err(|why| format!(".prefix {why}"))?.name),
        };
        let listed = match &entry["mirrors"] {
            Value::Null => &[][..],
            Value::Array(listed) if listed.len() <= MAX_MIRRORS => listed,
            _ => return Err(format!(".mirrors must be a list of at most {MAX_MIRRORS}")),
        };
        let is_url = prefix.as_ref().is_some_and(|prefix| prefix.is_url);
        let mirror = |text| match Mirror::parse(text)? {
            mirror if Some(&mirror.name) == prefix.as_ref() => Err("is the prefix itself"),
            mirror if mirror.name.is_url == is_url => Ok(mirror),
            _ if is_url => Err("must be a URL, as the prefix is"),
            _ => Err("must have no scheme, as it is a registry; one without TLS goes in plainHTTPRegistries"),
        };
        let mirrors =
            listed.iter().enumerate().map(|(at, it)| mirror(it).map_err(|why| format!(".mirrors[{at}] {why}")));
        let mirrors = mirrors.collect::<Result<_, _>>()?;
        match entry["mirrorsOnly"] {
            Value::Null => Ok(Self { prefix, mirrors, mirrors_only: false }),
            Value::Bool(mirrors_only) => Ok(Self { prefix, mirrors, mirrors_only }),
            _ => Err(".mirrorsOnly must be true or false".into()),
        }
    }
}

impl Mirror {
    fn parse(text: &Value) -> Result<Self, &'static str> {
        let text = text.as_str().unwrap_or_default().trim();
        let text = text.strip_prefix("oci://").unwrap_or(text).trim_end_matches('/');
        if text.contains(['@', '?', '#', '*']) {
            return Err("must have no login, digest, query or wildcard");
        }
        if text.contains("://") {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or("is not an http:// or https:// URL")?;
            return Ok(Self { location: url.as_str().trim_end_matches('/').to_owned(), name: Name::of_url(&url) });
        }
        let host = text.split('/').next().unwrap_or_default();
        if !(host.contains(['.', ':']) || host == "localhost") || Reference::parse(&format!("{text}/a/b")).is_err() {
            return Err("must be a registry's host with an optional path, such as docker.io/library, and no tag");
        }
        Ok(Self { location: text.to_owned(), name: Name::of_repository(text) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const RULES: &str = "\u{feff}# Ours.\r\n---\r\n\
        - {prefix: docker.io, mirrors: [m.example/hub/, 'oci://n.example:5000']}\r\n\
        - {prefix: r.example, mirrors: [m.example/r], mirrorsOnly: true}\r\n\
        - {prefix: s.example/team, mirrors: [m.example/team], mirrorsOnly: true}\r\n\
        - {prefix: s.example/team/open, mirrors: }\r\n\
        - {prefix: t.example, mirrors: [t.example/cache], mirrorsOnly: true}\r\n\
        - {prefix: 'https://c.example/charts/', mirrors: ['http://m.example/c'], mirrorsOnly: true}\r\n\
        - {prefix: '*', mirrors: [m.example/all], mirrorsOnly: true}\r\n---\r\n";

    fn mirrored(rules: &Rules, name: &Name) -> Vec<String> {
        let Some((rule, rest)) = rules.find(name) else { return Vec::new() };
        rule.mirrors.iter().map(|mirror| format!("{}{rest}", mirror.location)).collect()
    }

    #[test]
    fn the_longest_prefix_of_whole_segments_wins() {
        let rules = Rules::parse(RULES).unwrap();
        for (image, expected) in [
            ("web", &["m.example/hub/library/web", "n.example:5000/library/web"][..]),
            ("registry-1.docker.io/a/web", &["m.example/hub/a/web", "n.example:5000/a/web"]),
            ("R.Example.:443/web", &["m.example/r/web"]),
            ("s.example/team", &["m.example/team"]),
            ("s.example/team/web", &["m.example/team/web"]),
            ("s.example/team/open/web", &[]),
            ("s.example/teamster", &["m.example/all/s.example/teamster"]),
            ("r.example:5000/web", &["m.example/all/r.example-5000/web"]),
            ("c.example/charts/web", &["m.example/all/c.example/charts/web"]),
            ("t.example/web", &["t.example/cache/web"]),
            ("t.example/cache/web", &[]),
            ("m.example/own/web", &[]),
        ] {
            let name = Name::of_repository(&Reference::parse(image).unwrap().repository());
            assert_eq!(mirrored(&rules, &name), expected, "{image}");
        }
        for (url, expected) in [
            ("https://c.example:443/charts/", &["http://m.example/c"][..]),
            ("http://c.example/charts/a/web.tgz?token=1", &["http://m.example/c/a/web.tgz"]),
            ("https://c.example/charts-old", &[]),
            ("https://docker.io/charts", &[]),
        ] {
            assert_eq!(mirrored(&rules, &Name::of_url(&url.parse().unwrap())), expected, "{url}");
        }
    }

    #[test]
    fn only_closed_origins_are_forbidden() {
        let rules = Rules::parse(RULES).unwrap();
        for (rest, forbidden) in [
            ("r.example/v2/web/manifests/1", true),
            ("r.example/token", true),
            ("s.example/v2/team/tags/blobs/sha256:1", true),
            ("s.example/v2/team/open/web/tags/list", false),
            ("s.example/token", false),
            ("t.example/v2/web/manifests/1", true),
            ("t.example/v2/cache/web/manifests/1", false),
            ("t.example/v2/", false),
            ("index.docker.io/v2/library/web/manifests/1", false),
            ("other.example/v2/web/referrers/sha256:1", true),
            ("storage.example/docker/registry/v2/blobs/sha256/1", false),
            ("m.example/v2/all/r.example/web/manifests/1", false),
            ("c.example/charts/index.yaml", true),
            ("c.example/other/index.yaml", false),
        ] {
            assert_eq!(rules.forbid(&format!("https://{rest}").parse().unwrap()), forbidden, "{rest}");
        }
    }

    #[test]
    fn a_mistake_is_refused_by_its_place_and_not_its_value() {
        for (yaml, place) in [
            ("[hunter2", "not YAML"),
            ("hunter2: []", "must be a list"),
            ("[hunter2]", "mirrors[0] must be a map"),
            ("[{prefix: a.example, hunter2: true}]", "no other fields"),
            ("[{mirrors: [a.example]}]", "mirrors[0].prefix"),
            ("[{prefix: hunter2/web}]", "mirrors[0].prefix"),
            ("[{prefix: 'a.example/web:hunter2'}]", "no tag"),
            ("[{prefix: '*.hunter2.example'}]", "wildcard"),
            ("[{prefix: docker.io}, {prefix: index.docker.io/}]", "mirrors[1].prefix is that of an earlier rule"),
            ("[{prefix: a.example, mirrors: hunter2.example}]", "mirrors[0].mirrors must be a list"),
            ("[{prefix: a.example, mirrors: [b.example, 'http://hunter2']}]", "mirrors[0].mirrors[1] must have no"),
            ("[{prefix: a.example, mirrors: [A.example]}]", "the prefix itself"),
            ("[{prefix: 'https://a.example', mirrors: [hunter2.example]}]", "must be a URL"),
            ("[{prefix: 'https://a.example', mirrors: ['https://u:hunter2@b.example']}]", "no login"),
            ("[{prefix: a.example, mirrorsOnly: hunter2}]", "true or false"),
        ] {
            let message = Rules::parse(yaml).err().unwrap().to_string();
            assert!(message.contains(place) && !message.contains("hunter2"), "{yaml}: {message}");
        }
        assert!(Rules::parse("# Nothing yet.").unwrap().0.is_empty());
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

        #[test]
        fn a_mirrored_name_stays_within_its_mirror(prefix in "[aé.:/*@]{0,8}", image in "(a\\.a/)?[a.:/]{1,10}") {
            let yaml = serde_json::json!([{"prefix": prefix, "mirrors": ["m.example/cache"]}]).to_string();
            if let (Ok(rules), Ok(image)) = (Rules::parse(&yaml), Reference::parse(&image)) {
                for name in mirrored(&rules, &Name::of_repository(&image.repository())) {
                    let url = Url::parse(&format!("https://{name}/")).unwrap();
                    prop_assert!(url.as_str().starts_with("https://m.example/cache/"), "{}", url);
                }
            }
        }
    }
}
