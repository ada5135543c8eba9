//! What all Apps that deploy to one API server share.

mod discovery;
mod mirror;
#[cfg(test)]
mod tests;
mod tracker;
mod unanswered;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::Instant;

use self::discovery::Discovery;
pub(crate) use self::mirror::{Interest, JobHint, Mirror, Subject};
use self::mirror::{OnChange, Phase};
pub(crate) use self::tracker::Tracker;
pub(crate) use self::unanswered::Unanswered;
use crate::api::{Api, Resource};
use crate::remote::{Budget, Keeps, limited};
use crate::{AppId, Error, lock};

/// How long a new watch may hold up a run. After that, the run reads what the watch would have told it.
const START_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_FORBIDDEN_AFTER: Duration = Duration::from_mins(5);

/// Discovery and watches for one API server. Clones share them, and the watches stop when the last clone drops.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    observer: Api,
    /// The same identity as `observer`, for the watches.
    watcher: Api,
    /// Present if a tenant chose the cluster.
    budget: Option<Arc<Budget>>,
    discovery: Arc<Discovery>,
    on_change: OnChange,
    on_resync: OnceLock<OnChange>,
    /// By collection path.
    watches: Mutex<HashMap<(Subject, String), Running>>,
    apps: Mutex<HashMap<AppId, Arc<Tracker>>>,
    unanswered: Unanswered,
}

struct Running {
    mirror: Arc<Mirror>,
    excess: Arc<Mutex<Option<Error>>>,
    since: Instant,
    task: AbortHandle,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn resync(&self) {
        let apps: Vec<_> = lock(&self.apps).iter().map(|(app, tracker)| (app.clone(), tracker.clone())).collect();
        for (app, tracker) in apps {
            tracker.settle_until(None);
            self.on_resync.get().inspect(|on_resync| on_resync(&app));
        }
    }
}

impl Cluster {
    /// `observer` only reads: discovery, and the metadata of objects that carry kapp's labels. Where it may not watch
    /// a kind in the whole cluster it watches single namespaces, and failing that, runs read and poll.
    ///
    /// `on_change` is called when someone else deletes a deployed object or changes a field that its App sets.
    /// It must not block. A plan made in response can still find no drift, as when a rebase rule allows the change.
    pub fn new(observer: kube::Client, on_change: impl Fn(&AppId) + Send + Sync + 'static) -> Self {
        Self::with(Api::new(observer.clone()), Api::new(observer), None, Arc::new(on_change))
    }

    /// As [`Self::new`], for a cluster that a tenant chose: what its server can make this hold is bounded.
    /// The client of each [`Target`](crate::Target) should come from [`limited_for_run`](crate::limited_for_run).
    pub fn remote(observer: kube::Client, on_change: impl Fn(&AppId) + Send + Sync + 'static) -> Self {
        let budget = Budget::for_cluster();
        let api = |keeps| Api::new(limited(observer.clone(), budget.clone(), keeps));
        Self::with(api(Keeps::Latest), api(Keeps::Nothing), Some(budget), Arc::new(on_change))
    }

    fn with(observer: Api, watcher: Api, budget: Option<Arc<Budget>>, on_change: OnChange) -> Self {
        Self(Arc::new(Shared {
            discovery: Arc::new(Discovery::new(observer.clone())),
            observer,
            watcher,
            budget,
            on_change,
            on_resync: OnceLock::new(),
            watches: Mutex::default(),
            apps: Mutex::default(),
            unanswered: Unanswered::default(),
        }))
    }

    /// Sets what is called for each App when a repair would not do and it has to be planned afresh: the cluster went
    /// back in time, or a watch began or ceased to exceed its limits. It must not block. Only the first call counts.
    pub fn on_resync(&self, on_resync: impl Fn(&AppId) + Send + Sync + 'static) {
        let _ = self.0.on_resync.set(Arc::new(on_resync));
    }

    /// Fails while the server sends a watch more than the limits allow.
    pub(crate) fn check_watches(&self) -> Result<(), Error> {
        lock(&self.0.watches).values().find_map(|running| lock(&running.excess).clone()).map_or(Ok(()), Err)
    }

    /// The Kubernetes version, such as `1.34.3` or `1.33.5-gke.100`. Cached for ten minutes.
    pub async fn version(&self) -> Result<String, Error> {
        self.0.discovery.version().await.map_err(|refusal| refusal.during("read the Kubernetes version"))
    }

    /// Every served group and version, such as `v1` and `apps/v1`, sorted. Cached for five seconds.
    pub async fn api_versions(&self) -> Result<Vec<String>, Error> {
        let versions = self.0.discovery.api_versions(Duration::from_secs(5)).await;
        versions.map_err(|refusal| refusal.during("list the API versions"))
    }

    /// Every served kind, such as `v1/Pod` and `apps/v1/Deployment`. Cached for five seconds.
    pub async fn api_kinds(&self) -> Result<Vec<String>, Error> {
        self.0.discovery.api_kinds(Duration::from_secs(5)).await.map_err(|refusal| refusal.during("list the kinds"))
    }

    /// The plural of a kind, and whether it is namespaced. `None` if it is not served.
    pub async fn plural(&self, api_version: &str, kind: &str) -> Result<Option<(String, bool)>, Error> {
        let found = self.0.discovery.resource(api_version, kind).await;
        let found = found.map_err(|refusal| refusal.during(format!("look up the kind {kind} in {api_version}")))?;
        Ok(found.map(|resource| (resource.plural.clone(), resource.namespaced)))
    }

    /// Whether deploying the same input again would do nothing: the last deploy succeeded, and live watches show that
    /// no object has moved, may have lost its readiness, or is due for renewal. Makes no request.
    pub fn is_settled(&self, app: &AppId) -> bool {
        let tracker = lock(&self.0.apps).get(app).cloned();
        tracker.is_some_and(|tracker| tracker.is_settled(jiff::Timestamp::now()))
    }

    /// Stands for the App's objects and state while it is settled, and no renewal is ahead. See [`resume`](crate::resume).
    pub fn settled_digest(&self, app: &AppId) -> Option<String> {
        let tracker = lock(&self.0.apps).get(app).cloned()?;
        tracker.settled_digest().map(|digest| format!("{digest:016x}"))
    }

    /// While held, a deploy that is under way undoes no drift.
    pub fn hold_repairs(&self, app: &AppId, held: bool) {
        if let Some(tracker) = lock(&self.0.apps).get(app) {
            tracker.hold_repairs(held);
        }
    }

    /// Stops following the App's objects, until its next plan.
    pub fn forget(&self, app: &AppId) {
        let tracker = lock(&self.0.apps).remove(app);
        drop(tracker);
    }

    pub(crate) fn observer(&self) -> &Api {
        &self.0.observer
    }

    pub(crate) fn discovery(&self) -> &Discovery {
        &self.0.discovery
    }

    pub(crate) fn unanswered(&self) -> &Unanswered {
        &self.0.unanswered
    }

    pub(crate) fn tracker(&self, app: &AppId) -> Arc<Tracker> {
        lock(&self.0.apps).entry(app.clone()).or_insert_with(|| Arc::new(Tracker::new(app.clone()))).clone()
    }

    pub(crate) fn app_with_label(&self, label_value: &str) -> Option<AppId> {
        lock(&self.0.apps).iter().find(|(_, tracker)| tracker.has_label(label_value)).map(|(app, _)| app.clone())
    }

    /// The watch that covers `resource` in `namespace`, started if need be. It may not be live.
    pub(crate) async fn mirror(&self, subject: Subject, resource: &Arc<Resource>, namespace: &str) -> Arc<Mirror> {
        let everywhere = self.mirror_of(subject, resource, "").await;
        if everywhere.phase() == Phase::Forbidden && !namespace.is_empty() {
            return self.mirror_of(subject, resource, namespace).await;
        }
        everywhere
    }

    /// Whether a watch that already runs shows that no App has this object. One with no App's label may still exist.
    pub(crate) fn is_unclaimed(&self, resource: &Resource, id: u64) -> bool {
        let watches = lock(&self.0.watches);
        let running = watches.get(&(Subject::Deployed, resource.collection("")));
        running.is_some_and(|running| running.mirror.is_live() && !running.mirror.contains(id))
    }

    async fn mirror_of(&self, subject: Subject, resource: &Arc<Resource>, namespace: &str) -> Arc<Mirror> {
        let usable = |running: &Running| match running.mirror.phase() {
            Phase::Gone => false,
            Phase::Forbidden => running.since.elapsed() < RETRY_FORBIDDEN_AFTER,
            _ => true,
        };
        let (mirror, since) = {
            let mut watches = lock(&self.0.watches);
            let key = (subject, resource.collection(namespace));
            if !watches.get(&key).is_some_and(usable) {
                watches.retain(|_, running| usable(running));
            }
            let running = watches.entry(key).or_insert_with(|| self.start(subject, resource, namespace));
            (running.mirror.clone(), running.since)
        };
        if mirror.phase() == Phase::Starting {
            let _ = tokio::time::timeout_at(since + START_PATIENCE, mirror.started()).await;
        }
        mirror
    }

    fn start(&self, subject: Subject, resource: &Arc<Resource>, namespace: &str) -> Running {
        let mirror = Arc::new(Mirror::new(subject, self.0.on_change.clone()));
        let (shared, excess) = (Arc::downgrade(&self.0), Arc::default());
        let watch = watch::Watch {
            api: self.0.watcher.clone(),
            charge: self.0.budget.as_ref().map(Budget::charge),
            excess: Arc::clone(&excess),
            resync: Box::new(move || shared.upgrade().iter().for_each(|shared| shared.resync())),
            discovery: self.0.discovery.clone(),
            resource: resource.clone(),
            namespace: namespace.into(),
            mirror: mirror.clone(),
        };
        Running { mirror, excess, since: Instant::now(), task: tokio::spawn(watch.run()).abort_handle() }
    }
}
