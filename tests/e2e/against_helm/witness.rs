//! What one account did to a cluster in each step, by the audit log, and what became of the objects that it wrote.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::*;

/// An object's values by their path.
type Fields = BTreeMap<String, Value>;

/// What either tool adds for itself, and what the cluster chooses.
const NOT_THE_CHARTS: [&str; 7] = [
    "/metadata/annotations/meta.helm.sh/",
    "/metadata/annotations/kapp.k14s.io/",
    "/metadata/annotations/davit.dev/",
    "/metadata/labels/kapp.k14s.io/",
    "/metadata/labels/davit.dev/",
    "/metadata/labels/app.kubernetes.io/managed-by",
    "/status",
];
const ALLOCATED: [&str; 4] = ["/spec/clusterIP", "/nodePort", "/controller-uid", "/kube-api-access"];

fn flatten(path: String, value: &Value, fields: &mut Fields) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| flatten(format!("{path}/{key}"), value, fields)),
        Value::Array(items) => items.iter().zip(0..).for_each(|(item, i)| flatten(format!("{path}/{i}"), item, fields)),
        leaf => _ = fields.insert(path, leaf.clone()),
    }
}

fn fields_of(object: &Value) -> Fields {
    let (mut object, mut fields) = (object.clone(), Fields::new());
    object["metadata"].as_object_mut().unwrap().retain(|key, _| ["labels", "annotations"].contains(&key.as_str()));
    flatten(String::new(), &object, &mut fields);
    fields.retain(|path, value| {
        let is_allocated = ALLOCATED.iter().any(|part| path.contains(part) || format!("/{value}").contains(&part[1..]));
        (!is_allocated || value == "None") && !NOT_THE_CHARTS.iter().any(|prefix| path.starts_with(prefix))
    });
    fields
}

/// `<plural>/<name>`
fn short(url: &str) -> String {
    let mut parts = url.rsplit('/');
    let name = parts.next().unwrap();
    format!("{}/{name}", parts.next().unwrap())
}

/// What `helm template` shows of a chart.
#[derive(Default)]
pub struct Templated {
    hooks: BTreeSet<String>,
    /// Objects and paths that differ between two renders.
    random: BTreeSet<(String, String)>,
}

impl Templated {
    pub fn learn(&mut self, helm: &Helm, chart: &Chart, values: &Value) {
        let render = |()| -> Vec<Value> {
            let text = helm.run(&format!("template web {} --kube-version 1.34.0", helm.arguments(chart, values)));
            let lenient =
                serde_saphyr::options! {budget: None, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins};
            serde_saphyr::from_multiple_with_options(&text, lenient).unwrap()
        };
        let [one, other] = [(); 2].map(render);
        for (one, other) in one.iter().zip(&other).filter(|(object, _)| object.is_object()) {
            let (name, other) = (short(&url_of(one)), fields_of(other));
            for (path, _) in fields_of(one).iter().filter(|(path, value)| other.get(*path) != Some(value)) {
                self.random.insert((name.clone(), path.replace("/stringData/", "/data/")));
            }
            self.hooks.extend(one["metadata"]["annotations"]["helm.sh/hook"].is_string().then_some(name));
        }
    }
}

pub struct Witness {
    cluster: Cluster,
    user: String,
    requests_seen: usize,
    written: BTreeSet<String>,
    /// Of the last step: each write to a hook, and `objects` for each stretch of other writes.
    writes: Vec<String>,
    /// After each step, by URL.
    objects: Vec<BTreeMap<String, Fields>>,
}

impl Witness {
    pub fn new(cluster: &Cluster, namespace: &str, account: &str) -> Self {
        let (cluster, user) = (cluster.clone(), format!(r#""username":"system:serviceaccount:{namespace}:{account}""#));
        Self { cluster, user, requests_seen: 0, written: BTreeSet::new(), writes: Vec::new(), objects: Vec::new() }
    }

    pub fn look(&mut self, templated: &Templated) {
        let mut requests = self.cluster.audit(&self.user).split_off(self.requests_seen);
        self.requests_seen += requests.len();
        requests.sort_by_key(|request| request["requestReceivedTimestamp"].to_string());
        self.writes.clear();
        for (verb, url) in requests.iter().filter_map(write_of) {
            let name = short(&url);
            let write = if templated.hooks.contains(&name) { format!("{verb} {name}") } else { "objects".into() };
            // davit holds back a hook's time to live until it has recorded the result.
            self.writes.extend((verb != "update" || write == "objects").then_some(write));
            self.written.insert(url);
        }
        self.writes.dedup();
        let read = |url: &String| {
            let live = self.cluster.request("GET", url, "application/json", &Value::Null).ok()?;
            let is_going =
                live["metadata"]["deletionTimestamp"].is_string() || live["spec"]["ttlSecondsAfterFinished"].is_u64();
            (!is_going).then(|| (url.clone(), fields_of(&live)))
        };
        self.objects.push(self.written.iter().filter_map(read).collect());
    }

    /// What the last step changed of the Secrets' values.
    fn changed_secrets(&self) -> usize {
        let [.., before, now] = &self.objects[..] else { return 0 };
        let secrets = now.iter().filter(|(url, _)| url.contains("/secrets/"));
        let data = secrets.flat_map(|(url, fields)| fields.iter().map(move |field| (url, field)));
        let was = |url: &String, path: &String| before.get(url).and_then(|fields| fields.get(path));
        data.filter(|(url, (path, value))| path.starts_with("/data/") && was(url, path).is_some_and(|it| it != *value))
            .count()
    }

    pub fn summary(&self) -> String {
        let (objects, changed) = (self.objects.last().unwrap().len(), self.changed_secrets());
        format!("{objects} objects, {changed} Secret values changed; {}", self.writes.join(", "))
    }

    pub fn differences(&self, helm: &Self, templated: &Templated) -> Vec<String> {
        let mut found = Vec::new();
        // Helm also writes objects that do not change.
        let is_idle = !self.writes.iter().any(|write| write == "objects");
        if !self.writes.iter().eq(helm.writes.iter().filter(|write| !is_idle || *write != "objects")) {
            found.push(format!("davit did {:?}\n  and Helm {:?}", self.writes, helm.writes));
        }
        let [ours, theirs] = [self, helm].map(|witness| witness.objects.last().unwrap());
        for url in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let (Some(our), Some(their)) = (ours.get(url), theirs.get(url)) else {
                found.push(format!("only {} has {url}", if ours.contains_key(url) { "davit" } else { "Helm" }));
                continue;
            };
            for path in BTreeSet::from_iter(our.keys().chain(their.keys())) {
                let (our, their) = (our.get(path), their.get(path));
                // A random value is another in each cluster. It must stay, or come back, wherever Helm's does.
                let at = |witness: &Self, step: usize| witness.objects[step].get(url)?.get(path).cloned();
                let follows_helm = || {
                    let mut steps = (0..helm.objects.len()).filter(|step| at(helm, *step).as_ref() == their);
                    our.is_some() == their.is_some() && steps.all(|step| at(self, step).as_ref() == our)
                };
                let is_random = templated.random.contains(&(short(url), path.clone()));
                if !(if is_random { follows_helm() } else { our == their }) {
                    let kind = if is_random { "the random " } else { "" };
                    found.push(format!("{kind}{url} {path} is {our:?}, and under Helm {their:?}"));
                }
            }
        }
        found
    }
}

/// The verb and the object's URL, if the request changed one of the chart's objects.
fn write_of(request: &Value) -> Option<(&'static str, String)> {
    let (uri, name) = (request["requestURI"].as_str()?, request["objectRef"]["name"].as_str()?);
    let path = uri.split('?').next()?;
    let (verb, url) = match (request["verb"].as_str()?, request["responseStatus"]["code"].as_u64()?) {
        ("create", 201) => ("create", format!("{path}/{name}")),
        ("patch", 201) => ("create", path.into()),
        ("patch" | "update", 200) => ("update", path.into()),
        ("delete", 200 | 202) => ("delete", path.into()),
        _ => return None,
    };
    let is_bookkeeping = name.starts_with("sh.helm.release.") || name == "web.app";
    (!is_bookkeeping && !uri.contains("dryRun")).then(|| (verb, url.replace("%3A", ":")))
}
