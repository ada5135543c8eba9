//! Lists an App's live objects for its status.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use crate::api::{Api, Detail};
use crate::object::{self, METADATA, Object};
use crate::plan::diff::mask;
use crate::pod_log::{self, PodLog};
use crate::policy::Policy;
use crate::readiness::{self, Readiness};
use crate::redact::Redactor;
use crate::report::one_line;
use crate::state::{Found, Search, StateMap};
use crate::{Error, Footprint, LOG_LIMIT, ObjectRef, Options, Secrecy, Target, delete, names, script};

const COLUMNS: [&str; 6] = ["namespace", "name", "kind", "owner", "state", "info"];

#[derive(Serialize)]
pub struct LiveObject {
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    /// How many owners are above it.
    pub depth: usize,
    pub health: Health,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Health {
    Ready,
    Waiting,
    Failed,
    /// The caller may not read it.
    Hidden,
}

impl LiveObject {
    fn new(Found { key, live, resource }: &Found, depth: usize, policy: &Policy, redactor: &Redactor) -> Self {
        let (health, why) = match readiness::judge_any(live, resource, &policy.config) {
            Readiness::Ready => (Health::Ready, String::new()),
            Readiness::Waiting(why) | Readiness::Underway(why) | Readiness::Failing { why, .. } => {
                (Health::Waiting, why)
            }
            Readiness::Failed(why) => (Health::Failed, why),
        };
        let ObjectRef { kind, namespace, name, .. } = key.clone();
        Self { kind, namespace, name, depth, health, detail: one_line(&redactor.clean(&why), 200) }
    }
}

/// A table of the objects that carry the App's label, with their readiness, in at most [`LOG_LIMIT`] bytes.
/// The options `--raw`, `--status`, `--tree`, `--json` and `--column` choose other forms. Secret values are masked,
/// and so is every value of an App that may hold some elsewhere.
pub async fn inspect(target: &Target, options: &Options) -> Result<String, Error> {
    if let Some(unknown) = options.columns.iter().find(|column| !COLUMNS.contains(&column.as_str())) {
        let problem = format!("{unknown:?} is not one of {}", COLUMNS.join(", "));
        return Err(Error::InvalidOption { option: "--column".into(), problem });
    }
    let (found, policy, redactor) = search(target, options, &StateMap::load(target).await?, false).await?;
    let mut text = if options.raw || options.status {
        documents(found, &policy, &redactor)
    } else {
        table(&found, &policy, &redactor)
    };
    if text.len() > LOG_LIMIT {
        let cut = text.floor_char_boundary(LOG_LIMIT - 32);
        text.truncate(text[..cut].rfind('\n').map_or(cut, |end| end + 1));
        text.push_str("[the rest is left out]\n");
    }
    Ok(text)
}

/// One look at an App's live objects.
pub struct Inspection {
    /// Those that carry the App's label, each after the one that owns it. Then come those that the caller may not see.
    pub objects: Vec<LiveObject>,
    pods: Vec<Value>,
    redactor: Redactor,
    api: Api,
    /// By namespace and names, as a workload's Pods all see the same.
    pod_secrets: Mutex<HashMap<Vec<String>, Option<Vec<Value>>>>,
}

impl Inspection {
    pub async fn of(target: &Target, secrecy: Secrecy) -> Result<Self, Error> {
        let (state, options) = (StateMap::load(target).await?, Options::default().with_secrecy(secrecy));
        // With no inventory, nothing tells what a refusal leaves out.
        let (found, policy, redactor) = search(target, &options, &state, state.inventory.is_some()).await?;
        let live = as_tree(&found).into_iter().map(|(depth, found)| LiveObject::new(found, depth, &policy, &redactor));
        let mut objects: Vec<_> = live.collect();
        objects.extend(hidden(target, &state, &found).await);
        let pods = found.into_iter().map(|found| found.live).filter(|live| live.is(names::POD)).collect();
        Ok(Self { objects, pods, redactor, api: Api::new(target.client.clone()), pod_secrets: Mutex::default() })
    }

    /// Hides the App's secret values in text about its objects.
    pub fn clean(&self, text: &str) -> String {
        self.redactor.clean(text)
    }

    /// The same for what a Pod's container printed, with the Secrets that it sees. `None` if one cannot be read.
    pub async fn clean_output(&self, namespace: &str, name: &str, text: &str) -> Option<String> {
        Some(self.redactor.also_hiding(&self.secrets_of(self.pod(namespace, name)?).await?).clean(text))
    }

    async fn secrets_of(&self, pod: &Value) -> Option<Vec<Value>> {
        let names = [pod.namespace()].into_iter().chain(pod_log::secret_names(&pod["spec"])).map(str::to_owned);
        let names = names.collect();
        match self.pod_secrets.lock().await.entry(names) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(pod_log::secrets_of(&self.api, pod).await).clone(),
        }
    }

    fn pod(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.pods.iter().find(|pod| (pod.namespace(), pod.name()) == (namespace, name))
    }

    /// The log of `container`, or else of the one that is in trouble. `None` unless that is a Pod of the App.
    pub async fn pod_log(&self, namespace: &str, name: &str, container: &str, previous: bool) -> Option<PodLog> {
        let pod = self.pod(namespace, name)?;
        Some(pod_log::read(&self.api, pod, container, previous, &self.redactor, self.secrets_of(pod)).await)
    }
}

pub async fn live_objects(target: &Target) -> Result<Vec<LiveObject>, Error> {
    Ok(Inspection::of(target, Secrecy::Nothing).await?.objects)
}

/// What the inventory lists, and the caller may not.
async fn hidden(target: &Target, state: &StateMap, found: &[Found]) -> Vec<LiveObject> {
    let (api, seen) = (Api::new(target.client.clone()), found.iter().map(|it| &it.key).collect::<HashSet<_>>());
    let mut unseen: Vec<_> = state.inventory.iter().flat_map(|it| it.keys()).filter(|it| !seen.contains(it)).collect();
    unseen.sort();
    let mut objects = Vec::new();
    for alike in unseen.chunk_by(|a, b| (&a.group, &a.kind, &a.namespace) == (&b.group, &b.kind, &b.namespace)) {
        let Some(first) = alike.first() else { continue };
        let Ok(Some(resource)) = target.cluster.discovery().any_version(&first.group_kind()).await else { continue };
        let listed = api.visit(&resource, &first.namespace, names::APP, Detail::Metadata, |_| false).await;
        if listed.is_err_and(|refusal| refusal.code == 403) {
            objects.extend(alike.iter().map(|&key| {
                let (ObjectRef { kind, namespace, name, .. }, plural) = (key.clone(), &resource.plural);
                let detail = format!("you may not list {plural}");
                LiveObject { kind, namespace, name, depth: 0, health: Health::Hidden, detail }
            }));
        }
    }
    objects
}

async fn search(
    target: &Target,
    options: &Options,
    state: &StateMap,
    skips_forbidden: bool,
) -> Result<(Vec<Found>, Policy, Redactor), Error> {
    let recorded = state.footprint(target).unwrap_or_default();
    let mut footprint = Footprint { group_kinds: delete::offspring(&recorded.group_kinds, true), ..recorded.clone() };
    footprint.widen(&recorded);
    let (cluster, api) = (&target.cluster, Api::new(target.client.clone()));
    let mut scan =
        Search { cluster, api: &api, footprint: &footprint, detail: Detail::Whole, by_namespace: true }.run().await?;
    scan.unlisted.retain(|(_, error)| !skips_forbidden || error.status_code() != Some(403));
    scan.require(&recorded.group_kinds, options.ignore_failing_apis)?;

    let policy = Policy::without_render(options, &state.label_value);
    let mut found = scan.found;
    crate::state::pods::add_unlabelled_pods(&api, &mut found).await;
    let redactor = Redactor::new(&options.secrecy, found.iter().map(|found| &found.live));
    found.retain(|found| options.filter.admits(&found.key) && options.filter.admits_age(Some(&found.live), policy.now));
    found.sort_by(|a, b| {
        (&a.key.namespace, &a.key.name, &a.key.kind).cmp(&(&b.key.namespace, &b.key.name, &b.key.kind))
    });
    Ok((found, policy, redactor))
}

fn documents(found: Vec<Found>, policy: &Policy, redactor: &Redactor) -> String {
    let mut text = String::new();
    for Found { key, mut live, .. } in found {
        if policy.options.secrecy.hides_values() {
            hide_values(&mut live);
        }
        if policy.options.raw {
            object::take(&mut live, METADATA, "managedFields");
            mask(&mut Value::Null, &mut live, policy, policy.options.diff_mask);
        } else {
            live = json!({"object": key.to_string(), "status": live["status"]});
        }
        let _ = if policy.options.json {
            writeln!(text, "{live}")
        } else {
            write!(text, "---\n{}", script::to_yaml(&live))
        };
        if text.len() > LOG_LIMIT {
            break;
        }
    }
    redactor.clean(&text)
}

/// Leaves the paths of an object, what identifies it, and the counts and fixed words of its status.
fn hide_values(live: &mut Value) {
    const IDENTITY: [&str; 7] =
        ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"];
    const FIXED_WORDS: [&str; 4] = ["type", "status", "reason", "phase"];
    let mut pending = Vec::new();
    for (key, value) in live.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("apiVersion" | "kind", _) => {}
            ("metadata", Value::Object(fields)) => {
                let others = fields.iter_mut().filter(|(key, _)| !IDENTITY.contains(&key.as_str()));
                pending.extend(others.map(|(_, value)| (value, false)));
            }
            (key, value) => pending.push((value, key == "status")),
        }
    }
    while let Some((value, in_status)) = pending.pop() {
        match value {
            Value::Object(map) => {
                let is_shown = |key: &str, value: &Value| in_status && value.is_string() && FIXED_WORDS.contains(&key);
                let others = map.iter_mut().filter(|(key, value)| !is_shown(key, value));
                pending.extend(others.map(|(_, value)| (value, in_status)));
            }
            Value::Array(items) => pending.extend(items.iter_mut().map(|item| (item, in_status))),
            Value::Number(_) | Value::Bool(_) if in_status => {}
            Value::Null => {}
            _ => *value = "(hidden)".into(),
        }
    }
}

/// Each object after the one that owns it, with its depth.
fn as_tree(found: &[Found]) -> Vec<(usize, &Found)> {
    let uids: HashSet<&str> = found.iter().map(|found| found.live.uid()).collect();
    let mut children: HashMap<&str, Vec<&Found>> = HashMap::new();
    for child in found.iter().rev() {
        let owner = child.live["metadata"]["ownerReferences"][0]["uid"].text();
        children.entry(if uids.contains(owner) { owner } else { "" }).or_default().push(child);
    }
    let mut stack: Vec<_> = children.remove("").into_iter().flatten().map(|root| (0, root)).collect();
    let mut rows = Vec::new();
    while let Some((depth, parent)) = stack.pop() {
        rows.push((depth, parent));
        stack.extend(children.remove(parent.live.uid()).into_iter().flatten().map(|child| (depth + 1, child)));
    }
    rows
}

fn table(found: &[Found], policy: &Policy, redactor: &Redactor) -> String {
    let options = &policy.options;
    let shown: Vec<usize> = (0..COLUMNS.len())
        .filter(|index| options.columns.is_empty() || options.columns.iter().any(|column| column == COLUMNS[*index]))
        .collect();
    let row = |(depth, found): (usize, &Found)| {
        let LiveObject { kind, namespace, name, health, detail, .. } = LiveObject::new(found, depth, policy, redactor);
        let state = match health {
            Health::Ready => "ok",
            Health::Waiting => "ongoing",
            Health::Failed => "fail",
            Health::Hidden => "unknown",
        };
        let owner = if found.key.was_deployed(&found.live, &policy.label_value) { "app" } else { "cluster" };
        let name = if depth == 0 { name } else { format!("{}L {name}", "  ".repeat(depth.min(8) - 1)) };
        let namespace = if namespace.is_empty() { crate::target::CLUSTER_SCOPE.into() } else { namespace };
        [namespace, name, kind, owner.into(), state.into(), detail]
    };
    let objects = if options.tree { as_tree(found) } else { found.iter().map(|found| (0, found)).collect() };
    let mut rows: Vec<[String; 6]> = objects.into_iter().map(row).collect();
    if options.json {
        let keyed = |row: &[String; 6]| {
            shown.iter().map(|i| (COLUMNS[*i].into(), row[*i].as_str().into())).collect::<Map<_, _>>()
        };
        return rows.iter().map(|row| format!("{}\n", Value::Object(keyed(row)))).collect();
    }
    rows.insert(0, COLUMNS.map(str::to_uppercase));
    let widths: [usize; 6] = std::array::from_fn(|index| rows.iter().map(|row| row[index].len()).max().unwrap_or(0));
    let line = |row: &[String; 6]| shown.iter().map(|&i| format!("{:1$}  ", row[i], widths[i])).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
