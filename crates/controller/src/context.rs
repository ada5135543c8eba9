//! What all workers share.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use davit_api::{App, AppRun, Package, PackageInstall, PackageMetadata, PackageRepository};
use kube::Client;
use tokio::sync::Notify;

use crate::clients::{Accounts, Clusters, Egress};
use crate::config::Config;
use crate::dependencies::Reviews;
use crate::freshness::Freshness;
use crate::metrics::Metrics;
use crate::names::Key;
use crate::queue::{Cause, Queue};
use crate::references::{Reader, References};
use crate::store::{Store, Stored};
use crate::turns::Turns;
use crate::{Settings, lock, wakes};

pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// The controller's own identity. It never writes a deployed object.
    pub client: Client,
    pub freshness: Freshness,
    pub own_crd_deleted: Notify,
    pub accounts: Accounts,
    pub clusters: Clusters,
    pub apps: Arc<Store<App>>,
    pub installs: Arc<Store<PackageInstall>>,
    pub packages: Arc<Store<Package>>,
    pub package_metadata: Arc<Store<PackageMetadata>>,
    pub repositories: Arc<Store<PackageRepository>>,
    pub runs: Arc<Store<AppRun>>,
    pub references: References,
    pub reviews: Reviews,
    /// The API groups in which each App is waiting for a CRD.
    pub awaited_groups: Mutex<HashMap<Key, Vec<String>>>,
    pub awaiting_dependencies: Mutex<HashSet<Key>>,
    pub without_global_packages: Mutex<HashSet<String>>,
    pub app_queue: Queue,
    pub install_queue: Queue,
    pub repository_queue: Queue,
    pub run_queue: Queue,
    /// Bounds how many renders are in memory while they are planned and applied.
    pub app_turns: Turns,
    pub install_turns: Turns,
    /// When the first App was reconciled.
    pub working_since: OnceLock<Instant>,
    pub metrics: Arc<Metrics>,
    config: Mutex<Arc<Config>>,
}

pub(crate) struct Queues {
    pub apps: Queue,
    pub installs: Queue,
    pub repositories: Queue,
    pub runs: Queue,
    pub config: Queue,
}

impl Context {
    pub fn new(
        settings: Arc<Settings>,
        config: Config,
        client: Client,
        accounts: Accounts,
        queues: Queues,
        egress: Arc<Egress>,
    ) -> Arc<Self> {
        let readers = [
            (Reader::App, queues.apps.clone()),
            (Reader::Install, queues.installs.clone()),
            (Reader::Repository, queues.repositories.clone()),
            (Reader::Config, queues.config.clone()),
        ];
        Arc::new_cyclic(|context| Self {
            freshness: egress.freshness.clone(),
            own_crd_deleted: Notify::new(),
            accounts,
            clusters: Clusters::new(
                client.clone(),
                queues.apps.clone(),
                egress.clone(),
                settings.fetch.allow_link_local,
            ),
            apps: store(context, &client, &egress, wakes::app),
            installs: store(context, &client, &egress, wakes::install),
            packages: store(context, &client, &egress, wakes::package),
            package_metadata: store(context, &client, &egress, wakes::package_metadata),
            repositories: store(context, &client, &egress, wakes::repository),
            runs: store(context, &client, &egress, wakes::run),
            reviews: Reviews::default(),
            awaited_groups: Mutex::default(),
            awaiting_dependencies: Mutex::default(),
            run_queue: queues.runs,
            references: References::new(client.clone(), readers.into()),
            without_global_packages: Mutex::default(),
            app_queue: queues.apps,
            install_queue: queues.installs,
            repository_queue: queues.repositories,
            app_turns: Turns::new(settings.concurrency),
            install_turns: Turns::new(settings.concurrency),
            working_since: OnceLock::new(),
            config: Mutex::new(Arc::new(config)),
            settings,
            client,
            metrics: egress.metrics.clone(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    pub fn set_config(&self, config: Config) {
        *lock(&self.config) = Arc::new(config);
        self.wake_all();
    }

    /// Until now wake-ups were dropped, or a standby would keep one for each resource that ever was.
    pub fn start_working(&self) {
        [&self.app_queue, &self.install_queue, &self.repository_queue, &self.run_queue]
            .into_iter()
            .for_each(Queue::open);
        self.wake_all();
        self.runs.keys().iter().for_each(|key| self.run_queue.wake(key, Cause::Changed));
    }

    fn wake_all(&self) {
        self.installs.keys().iter().for_each(|key| self.install_queue.wake(key, Cause::Changed));
        self.repositories.keys().iter().for_each(|key| self.repository_queue.wake(key, Cause::Changed));
        self.apps.keys().iter().for_each(|key| self.app_queue.wake(key, Cause::Changed));
    }
}

/// A store that tells `on_change` of each change.
fn store<K: Stored>(
    context: &Weak<Context>,
    client: &Client,
    egress: &Egress,
    on_change: OnChange<K>,
) -> Arc<Store<K>> {
    let context = context.clone();
    Store::new(client.clone(), egress.freshness.clone(), move |old, new| {
        context.upgrade().iter().for_each(|it| on_change(it, old, new))
    })
}

type OnChange<K> = fn(&Context, Option<&K>, Option<&K>);
