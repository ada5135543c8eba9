//! The API server that helm talks to for one render.
//!
//! No request is passed on. The gateway makes up version and discovery, in which each kind is its own resource name, and
//! so reads the arguments of `lookup` back from a path. Those go to the [`Reader`](super::Reader), which can only get
//! and list. There is thus no way to name a subresource, a watch or a write, and helm holds no credential.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use davit_model::chart::Lookup;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::capabilities::Capabilities;
use super::lookup::{Account, Allowance, Seen};
use crate::Error;
use crate::budget::share_memory;

const MAX_HEAD_BYTES: u64 = 16 << 10;
const MAX_HEADERS: usize = 32;
const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(super) struct Gateway<'a> {
    capabilities: &'a Capabilities,
    /// The account and the cluster's APIs. Without them, a lookup finds nothing.
    cluster: Option<(Allowance<'a>, &'a BTreeSet<String>)>,
    runtime: Handle,
    /// Each is read once, so that a render sees one state of an object.
    pub(super) answers: BTreeMap<Lookup, Answer>,
    /// The values of the Secrets that were found, both encoded and plain, each with whether the chart asked for its
    /// Secret by name. `None` if there was no Secret.
    pub(super) secret_values: Option<BTreeSet<(String, bool)>>,
    /// The lookup that could not be answered, which ends the render.
    pub(super) refusal: Option<(Lookup, Error)>,
}

pub(super) struct Answer {
    pub(super) seen: Vec<Seen>,
    body: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Route {
    Version,
    Groups { are_named: bool },
    Kinds(String),
    Lookup(Lookup),
    NotFound,
}

struct Reply {
    code: u16,
    media: &'static str,
    body: String,
}

impl Reply {
    fn ok(body: String) -> Self {
        Self { code: 200, media: JSON, body }
    }

    fn status(code: u16, reason: &str, message: &str) -> Self {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
        });
        Self { code, media: JSON, body: status.to_string() }
    }

    fn not_found() -> Self {
        Self::status(404, "NotFound", "the server could not find the requested resource")
    }
}

impl<'a> Gateway<'a> {
    pub(super) fn new(
        capabilities: &'a Capabilities,
        cluster: Option<(&'a Account, &'a BTreeSet<String>)>,
        runtime: Handle,
    ) -> Self {
        let cluster = cluster.map(|(account, served)| (Allowance::new(account), served));
        Self { capabilities, cluster, runtime, answers: BTreeMap::new(), secret_values: None, refusal: None }
    }

    /// Answers until the connection ends, or brings anything but a GET under `root`. `ended` stops a read.
    pub(super) fn serve(&mut self, connection: impl Read + Write, root: &str, ended: &Notify) -> io::Result<()> {
        let mut connection = BufReader::new(connection);
        while let Some(route) = read_request(&mut connection, root)? {
            let Reply { code, media, body } = self.reply(route, ended);
            let head = format!("HTTP/1.1 {code} \r\nContent-Type: {media}\r\nContent-Length: {}\r\n\r\n", body.len());
            [head, body].iter().try_for_each(|part| connection.get_mut().write_all(part.as_bytes()))?;
        }
        Ok(())
    }

    fn reply(&mut self, route: Route, ended: &Notify) -> Reply {
        match route {
            Route::Version => Reply::ok(self.capabilities.version_document().to_string()),
            Route::Groups { are_named } => {
                let groups = if are_named { self.capabilities.discovery_document() } else { json!({"items": []}) };
                Reply { media: DISCOVERY, ..Reply::ok(groups.to_string()) }
            }
            Route::Kinds(api_version) => self.kinds(&api_version),
            Route::Lookup(lookup) => match self.look_up(&lookup, ended) {
                Ok(body) => body.map_or_else(Reply::not_found, Reply::ok),
                Err(error) => {
                    self.refusal.get_or_insert((lookup, error));
                    Reply::status(403, "Forbidden", "the lookup failed")
                }
            },
            Route::NotFound => Reply::not_found(),
        }
    }

    /// As under Helm, a lookup fails in an API version that is not served, and finds nothing of an unknown kind.
    fn kinds(&self, api_version: &str) -> Reply {
        let served = self.cluster.as_ref().map(|(_, served)| *served);
        if served.is_some_and(|served| !served.contains(api_version)) {
            return Reply::not_found();
        }
        let kinds = served.into_iter().flatten().filter_map(|api| api.strip_prefix(api_version)?.strip_prefix('/'));
        let resources = Value::from_iter(kinds.map(|kind| json!({"name": kind, "kind": kind, "namespaced": true})));
        Reply::ok(json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}).to_string())
    }

    fn look_up(&mut self, lookup: &Lookup, ended: &Notify) -> Result<Option<String>, Error> {
        let Lookup { api_version, kind, name, .. } = lookup;
        let Some((allowance, served)) = &mut self.cluster else { return Ok(None) };
        if !served.contains(&format!("{api_version}/{kind}")) {
            return Ok(None);
        }
        if let Some(answer) = self.answers.get(lookup) {
            return Ok(answer.body.clone());
        }
        let (mut objects, secret_values) = (Vec::new(), &mut self.secret_values);
        let read = allowance.read(lookup, |object, json| {
            if api_version == "v1" && kind == "Secret" {
                secret_values.get_or_insert_default().extend(values_of(object).map(|value| (value, !name.is_empty())));
            }
            objects.push(json);
        });
        let seen = self.runtime.block_on(async {
            tokio::select! {
                seen = read => seen,
                () = ended.notified() => Err(Error::invalid("the cluster did not answer in time")),
            }
        })?;
        share_memory(allowance.bytes())?;
        let body = match name.as_str() {
            "" => {
                let (api_version, kind, items) = (json!(api_version), json!(format!("{kind}List")), objects.join(","));
                Some(format!(r#"{{"apiVersion":{api_version},"kind":{kind},"metadata":{{}},"items":[{items}]}}"#))
            }
            _ => objects.pop(),
        };
        self.answers.insert(lookup.clone(), Answer { seen, body: body.clone() });
        Ok(body)
    }
}

fn values_of(secret: &Value) -> impl Iterator<Item = String> {
    let encoded = secret["data"].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str);
    encoded.filter(|encoded| !encoded.is_empty()).flat_map(|encoded| {
        let plain = BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        plain.into_iter().chain([encoded.to_owned()])
    })
}

fn read_request(connection: &mut impl BufRead, root: &str) -> io::Result<Option<Route>> {
    let (mut head, mut rest) = (Vec::new(), connection.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\r\n\r\n") {
        if rest.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let is_discovery = |header: &httparse::Header<'_>| {
        header.name.eq_ignore_ascii_case("accept") && header.value.starts_with(DISCOVERY.as_bytes())
    };
    let path = request.path.filter(|_| request.method == Some("GET")).and_then(|path| path.strip_prefix(root));
    Ok(path.map(|path| route(path, request.headers.iter().any(is_discovery))))
}

/// The query is never read.
fn route(target: &str, is_discovery: bool) -> Route {
    let path = target.split('?').next().unwrap_or_default();
    let parts: Vec<_> = path.split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let parts: Vec<&str> = parts.iter().map(|part| &**part).collect();
    if parts.iter().any(|part| ["", ".", ".."].contains(part) || part.contains(['/', '%'])) {
        return Route::NotFound;
    }
    let (api_version, rest) = match &parts[..] {
        ["version"] => return Route::Version,
        [root @ ("api" | "apis")] if is_discovery => return Route::Groups { are_named: *root == "apis" },
        ["api", "v1", rest @ ..] => ("v1".to_owned(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return Route::NotFound,
    };
    let (namespace, kind, name) = match *rest {
        [] => return Route::Kinds(api_version),
        ["namespaces", namespace, kind] => (namespace, kind, ""),
        ["namespaces", namespace, kind, name] => (namespace, kind, name),
        [kind] => ("", kind, ""),
        [kind, name] => ("", kind, name),
        _ => return Route::NotFound,
    };
    Route::Lookup(Lookup { api_version, kind: kind.into(), namespace: namespace.into(), name: name.into() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(head: &str) -> Option<Route> {
        read_request(&mut format!("{head} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes(), "/root").unwrap()
    }

    fn lookup(api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Route> {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        Some(Route::Lookup(Lookup { api_version, kind, namespace, name }))
    }

    #[test]
    fn a_request_is_a_get_or_a_list_and_nothing_else() {
        assert_eq!(read("GET /root/api/v1/namespaces/a/Secret/b"), lookup("v1", "Secret", "a", "b"));
        assert_eq!(read("GET /root/apis/a.io/v1/Role/system%3Ab"), lookup("a.io/v1", "Role", "", "system:b"));
        assert_eq!(read("GET /root/api/v1/Pod?watch=true"), lookup("v1", "Pod", "", ""));
        for rest in ["b/exec", "b/log", "b/proxy/c", "b%2Flog", "b%252Flog", "..", "%2e%2e", ""] {
            assert_eq!(read(&format!("GET /root/api/v1/namespaces/a/Pod/{rest}")), Some(Route::NotFound), "{rest}");
        }
        for head in ["POST /root/api/v1/Pod", "DELETE /root/api/v1/Pod", "CONNECT a:443", "GET /api/v1/Pod"] {
            assert_eq!(read(head), None, "{head}");
        }
        assert_eq!(read(&format!("GET /root/{}", "a".repeat(1 << 20))), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_path_gives_a_name_that_leads_elsewhere(path in "/api(/v1|s/a/v1)(/(namespaces|Pod|a|\\.|%2[eEfF5]|\\?){0,3}){0,6}") {
            if let Route::Lookup(Lookup { kind, namespace, name, .. }) = route(&path, false) {
                prop_assert!([kind, namespace, name].iter().all(|it| !it.contains('/') && it != "." && it != ".."));
            }
        }
    }
}
