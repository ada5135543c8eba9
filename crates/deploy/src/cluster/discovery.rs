//! Which kinds a cluster serves. Each group is asked for when first needed, so a broken one harms only its users.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::api::{Api, Refusal, Resource, api_root, escape};
use crate::object::{Object, split_api_version};
use crate::remote::TooLarge;
use crate::{GroupKind, lock};

const LIFETIME: Duration = Duration::from_mins(10);
/// The client retries a 503 for minutes, and that is how a broken APIService answers.
const PATIENCE: Duration = Duration::from_secs(10);
/// Each version costs a request, and each resource a search of its siblings. Large clusters have a few hundred.
const MOST_ENTRIES: usize = 2000;
/// A group's name is at most 253 bytes, and a version's 63.
const LONGEST_API_VERSION: usize = 320;

/// A document, and when the request for it began.
type Cached = Arc<tokio::sync::Mutex<Option<(Instant, Arc<Value>)>>>;

pub(crate) struct Discovery {
    api: Api,
    documents: Mutex<HashMap<String, Cached>>,
}

impl Discovery {
    pub(super) fn new(api: Api) -> Self {
        Self { api, documents: Mutex::default() }
    }

    /// The document at `path`, or null. Equal requests in flight share one answer.
    async fn document(&self, path: &str, not_before: Option<Instant>) -> Result<Arc<Value>, Refusal> {
        let cell = lock(&self.documents).entry(path.into()).or_default().clone();
        let fetch = async {
            let mut cached = cell.lock().await;
            if let Some((at, document)) = &*cached
                && at.elapsed() < LIFETIME
                && not_before.is_none_or(|limit| *at >= limit)
            {
                return Ok(Some(document.clone()));
            }
            let at = Instant::now();
            let document = self.api.get_path(path).await?;
            document.iter().try_for_each(check_size)?;
            *cached = document.map(|document| (at, Arc::new(document)));
            Ok(cached.as_ref().map(|(_, document)| document.clone()))
        };
        let unavailable = |_| Err(Refusal { code: 503, message: format!("{path} is unavailable") });
        let document = tokio::time::timeout(PATIENCE, fetch).await.unwrap_or_else(unavailable)?;
        if document.is_none() {
            // Manifests choose these paths, so misses must not pile up.
            lock(&self.documents).remove(path);
        }
        Ok(document.unwrap_or_default())
    }

    async fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        not_before: Option<Instant>,
    ) -> Result<Option<Arc<Resource>>, Refusal> {
        let (group, version) = split_api_version(api_version);
        let document = self.document(&api_root(group, version), not_before).await?;
        Ok(resources(&document, group, version, |entry| entry["kind"] == kind).next())
    }

    /// Looks again before it says that a kind is not served.
    pub(crate) async fn resource(&self, api_version: &str, kind: &str) -> Result<Option<Arc<Resource>>, Refusal> {
        let start = Instant::now();
        match self.lookup(api_version, kind, None).await? {
            None => self.lookup(api_version, kind, Some(start)).await,
            found => Ok(found),
        }
    }

    /// As [`Self::resource`], with a moment's patience: discovery lists a kind only after its CRD is established, and
    /// that may be just what set off this run.
    pub(crate) async fn awaited_resource(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Arc<Resource>>, Refusal> {
        let mut found = self.resource(api_version, kind).await?;
        for pause in [100, 400] {
            if found.is_none() {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                found = self.lookup(api_version, kind, Some(Instant::now())).await?;
            }
        }
        Ok(found)
    }

    /// The kind in the most preferred version that serves it.
    pub(crate) async fn any_version(&self, kind: &GroupKind) -> Result<Option<Arc<Resource>>, Refusal> {
        if kind.group.is_empty() {
            return self.resource("v1", &kind.kind).await;
        }
        let start = Instant::now();
        // A custom kind can lose a version at any time, and asking in that version would make its objects look gone.
        let attempts: &[_] =
            if crate::names::is_kubernetes_group(&kind.group) { &[None, Some(start)] } else { &[Some(start)] };
        for &not_before in attempts {
            let group = self.document(&format!("/apis/{}", escape(&kind.group)), not_before).await?;
            for version in group["versions"].items() {
                if let Some(found) = self.lookup(version["groupVersion"].text(), &kind.kind, not_before).await? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    pub(crate) async fn api_versions(&self, max_age: Duration) -> Result<Vec<String>, Refusal> {
        let document = self.document("/apis", Instant::now().checked_sub(max_age)).await?;
        let versions = document["groups"].items().iter().flat_map(|group| group["versions"].items());
        let mut all: Vec<String> = versions.map(|version| version["groupVersion"].text().into()).collect();
        all.push("v1".into());
        all.sort();
        all.dedup();
        Ok(all)
    }

    pub(crate) async fn api_kinds(&self, max_age: Duration) -> Result<Vec<String>, Refusal> {
        let (api_versions, not_before) = (self.api_versions(max_age).await?, Instant::now().checked_sub(max_age));
        let kinds = api_versions.iter().map(async |api_version| {
            let (group, version) = split_api_version(api_version);
            let path = api_root(group, version);
            // A group that stops answering keeps its kinds, or a chart would drop the objects that depend on them.
            let document = match self.document(&path, not_before).await {
                Ok(document) => document,
                Err(refusal) if refusal.code == Refusal::TOO_LARGE => return Err(refusal),
                Err(_) => self.last_answer(&path).await.unwrap_or_default(),
            };
            let served = resources(&document, group, version, |_| true);
            Ok(Vec::from_iter(served.map(|it| format!("{api_version}/{}", it.kind))))
        });
        Ok(futures::future::try_join_all(kinds).await?.concat())
    }

    async fn last_answer(&self, path: &str) -> Option<Arc<Value>> {
        let cell = lock(&self.documents).get(path).cloned()?;
        cell.lock().await.as_ref().map(|(_, document)| document.clone())
    }

    /// Every kind that can be listed and deleted, in the groups that answer.
    pub(crate) async fn all_kinds(&self) -> Result<Vec<GroupKind>, Refusal> {
        let api_versions = self.api_versions(Duration::ZERO).await?;
        let kinds = api_versions.iter().map(async |api_version| {
            let (group, version) = split_api_version(api_version);
            let document = match self.document(&api_root(group, version), None).await {
                Err(refusal) if refusal.code == Refusal::TOO_LARGE => return Err(refusal),
                document => document.unwrap_or_default(),
            };
            let usable =
                |entry: &Value| ["list", "delete"].iter().all(|v| entry["verbs"].items().contains(&(*v).into()));
            let served = resources(&document, group, version, usable);
            Ok(Vec::from_iter(served.map(|it| GroupKind { group: group.into(), kind: it.kind.clone() })))
        });
        Ok(futures::future::try_join_all(kinds).await?.concat())
    }

    /// One version of each kind that deleting a Namespace deletes, less Events. It fails if a group does not answer.
    pub(crate) async fn namespaced_resources(&self, skip_unavailable: bool) -> Result<Vec<Arc<Resource>>, Refusal> {
        let (start, mut api_versions) = (Instant::now(), self.api_versions(Duration::ZERO).await?);
        // The metrics APIs store nothing, and are the ones that are most often down.
        api_versions.retain(|api_version| !split_api_version(api_version).0.ends_with("metrics.k8s.io"));
        let lists = api_versions.iter().map(async |api_version| {
            let (group, version) = split_api_version(api_version);
            let document = match self.document(&api_root(group, version), Some(start)).await {
                Err(refusal) if refusal.code == 503 && skip_unavailable => Arc::default(),
                document => document?,
            };
            let stored = |entry: &Value| {
                let is_event = entry["kind"] == "Event" && matches!(group, "" | "events.k8s.io");
                let has = |verb: &str| entry["verbs"].items().iter().any(|own| own == verb);
                entry["namespaced"] == true && has("list") && has("delete") && !is_event
            };
            Ok::<_, Refusal>(resources(&document, group, version, stored).collect::<Vec<_>>())
        });
        let mut all = futures::future::try_join_all(lists).await?.concat();
        let mut seen = std::collections::HashSet::new();
        all.retain(|resource| seen.insert((resource.group.clone(), resource.kind.clone())));
        Ok(all)
    }

    pub(crate) async fn version(&self) -> Result<String, Refusal> {
        let document = self.document("/version", None).await?;
        let version = document["gitVersion"].text();
        Ok(version.strip_prefix('v').unwrap_or(version).into())
    }

    pub(super) fn clear(&self) {
        lock(&self.documents).clear();
    }

    pub(crate) fn invalidate(&self, resource: &Resource) {
        lock(&self.documents).remove(&api_root(&resource.group, &resource.version));
    }
}

fn check_size(document: &Value) -> Result<(), TooLarge> {
    let groups = document["groups"].items().iter().chain([document]);
    let versions: Vec<_> = groups.flat_map(|group| group["versions"].items()).collect();
    if versions.len().max(document["resources"].items().len()) > MOST_ENTRIES {
        return Err(TooLarge::Count(MOST_ENTRIES, "entries in one discovery document"));
    }
    match versions.iter().any(|version| version["groupVersion"].text().len() > LONGEST_API_VERSION) {
        true => Err(TooLarge::Count(LONGEST_API_VERSION, "bytes in the name of an API version")),
        false => Ok(()),
    }
}

fn resources(
    document: &Value,
    group: &str,
    version: &str,
    wanted: impl Fn(&Value) -> bool,
) -> impl Iterator<Item = Arc<Resource>> {
    let entries = document["resources"].items();
    entries.iter().filter(move |entry| wanted(entry) && !entry["name"].text().contains('/')).map(move |entry| {
        let plural = entry["name"].text();
        Arc::new(Resource {
            group: group.into(),
            version: version.into(),
            kind: entry["kind"].text().into(),
            plural: plural.into(),
            namespaced: entry["namespaced"] == true,
            has_status: entries.iter().any(|other| other["name"].text().strip_prefix(plural) == Some("/status")),
        })
    })
}
