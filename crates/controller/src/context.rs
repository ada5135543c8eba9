//! What all workers share.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use davit_api::{App, AppRun, InstallSet, Notifier, Package, PackageInstall, PackageMetadata, PackageRepository};
use davit_model::Failure;
use davit_model::schedule::Cause;
use davit_pipeline::Pipeline;
use davit_runtime::{Accounts, Egress, Freshness, Key, Permits, Queue, Store, lock};
use kube::{Client, Resource, ResourceExt};
use tokio::sync::{Notify, watch};

use crate::Settings;
use crate::clusters::Clusters;
use crate::held::Held;
use crate::identities::{Identities, token_issuer};
use crate::install_set::Selections;
use crate::metrics::{Metrics, installs};
use crate::notify::Outboxes;
use crate::push;
use crate::references::{Reader, References};
use crate::shards::Gaps;
use crate::stored_secrets::StoredSecrets;

pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// The controller's own identity. It never writes a deployed object.
    pub client: Client,
    pub freshness: Freshness,
    pub own_crd_deleted: Notify,
    pub accounts: Accounts,
    pub identities: Identities,
    pub held: Held,
    pub clusters: Clusters,
    pub apps: Arc<Store<App>>,
    pub installs: Arc<Store<PackageInstall>>,
    pub packages: Arc<Store<Package>>,
    pub package_metadata: Arc<Store<PackageMetadata>>,
    pub repositories: Arc<Store<PackageRepository>>,
    pub runs: Arc<Store<AppRun>>,
    pub notifiers: Arc<Store<Notifier>>,
    pub sets: Arc<Store<InstallSet>>,
    pub gaps: Gaps,
    pub selections: Selections,
    pub outboxes: Outboxes,
    pub push_users: push::Users,
    /// Tells of each change to a CRD of davit's own group.
    pub crd_changes: watch::Sender<()>,
    pub references: References,
    pub stored_secrets: StoredSecrets,
    pub reviews: Mutex<Reviews>,
    /// The API groups in which each App is waiting for a CRD.
    pub awaited_groups: Mutex<HashMap<Key, Vec<String>>>,
    pub awaiting_dependencies: Mutex<HashSet<Key>>,
    pub without_global_packages: Mutex<HashSet<String>>,
    pub app_queue: Queue,
    pub install_queue: Queue,
    pub repository_queue: Queue,
    pub run_queue: Queue,
    pub notifier_queue: Queue,
    pub set_queue: Queue,
    /// Bounds how many renders are in memory while they are planned and applied.
    pub app_permits: Permits,
    pub install_permits: Permits,
    /// When the first App was reconciled.
    pub working_since: OnceLock<Instant>,
    pub metrics: Arc<Metrics>,
    pub install_states: installs::Installs,
    config: Mutex<Arc<Config>>,
}

/// Recent answers to whether an account may read an install, by account and install.
type Reviews = HashMap<(Key, Key), (Instant, bool)>;

/// The settings in force, with `kapp-controller-config` laid over the flags.
pub(crate) struct Config {
    pub settings: davit_pipeline::Settings,
    pub pipeline: Pipeline,
    /// Rises with each change.
    pub revision: u64,
}

impl Config {
    pub fn new(settings: davit_pipeline::Settings, revision: u64, client: &Client) -> Result<Self, Failure> {
        Ok(Self { pipeline: Pipeline::with_token_issuer(&settings, token_issuer(client.clone()))?, settings, revision })
    }
}

pub(crate) struct Stores {
    pub apps: Arc<Store<App>>,
    pub installs: Arc<Store<PackageInstall>>,
    pub packages: Arc<Store<Package>>,
    pub package_metadata: Arc<Store<PackageMetadata>>,
    pub repositories: Arc<Store<PackageRepository>>,
    pub runs: Arc<Store<AppRun>>,
    pub notifiers: Arc<Store<Notifier>>,
    pub sets: Arc<Store<InstallSet>>,
}

pub(crate) struct Queues {
    pub apps: Queue,
    pub installs: Queue,
    pub repositories: Queue,
    pub runs: Queue,
    pub notifiers: Queue,
    pub sets: Queue,
    pub config: Queue,
}

impl Context {
    pub fn new(
        settings: Arc<Settings>,
        config: Config,
        (client, accounts, egress): (Client, Accounts, Arc<Egress>),
        queues: Queues,
        metrics: Arc<Metrics>,
        stores: impl FnOnce(&Weak<Self>) -> Stores,
    ) -> Arc<Self> {
        let readers = [
            (Reader::App, queues.apps.clone()),
            (Reader::Install, queues.installs.clone()),
            (Reader::Repository, queues.repositories.clone()),
            (Reader::Notifier, queues.notifiers.clone()),
            (Reader::Set, queues.sets.clone()),
            (Reader::Config, queues.config.clone()),
        ];
        Arc::new_cyclic(|context| {
            let Stores { apps, installs, packages, package_metadata, repositories, runs, notifiers, sets } =
                stores(context);
            Self {
                freshness: egress.freshness.clone(),
                own_crd_deleted: Notify::new(),
                accounts,
                stored_secrets: StoredSecrets::default(),
                identities: Identities::default(),
                held: Held::new(),
                clusters: Clusters::new(
                    client.clone(),
                    queues.apps.clone(),
                    egress.clone(),
                    settings.pipeline.fetch.allow_link_local,
                ),
                apps,
                installs,
                packages,
                package_metadata,
                repositories,
                runs,
                notifiers,
                notifier_queue: queues.notifiers,
                sets,
                set_queue: queues.sets,
                gaps: Gaps::default(),
                install_states: Default::default(),
                selections: Selections::default(),
                outboxes: Outboxes::default(),
                push_users: push::Users::default(),
                crd_changes: watch::Sender::default(),
                reviews: Mutex::default(),
                awaited_groups: Mutex::default(),
                awaiting_dependencies: Mutex::default(),
                run_queue: queues.runs,
                references: References::new(client.clone(), readers.into()),
                without_global_packages: Mutex::default(),
                app_queue: queues.apps,
                install_queue: queues.installs,
                repository_queue: queues.repositories,
                app_permits: Permits::new(settings.concurrency),
                install_permits: Permits::new(settings.concurrency),
                working_since: OnceLock::new(),
                config: Mutex::new(Arc::new(config)),
                settings,
                client,
                metrics,
            }
        })
    }

    /// An App goes where its install goes, whatever its own labels.
    pub fn reconciles(&self, app: &App) -> bool {
        let shard = &self.settings.shard;
        let has_install = app.owner_references().iter().any(|owner| owner.kind == PackageInstall::kind(&()));
        if !has_install || shard.holds_all() {
            return shard.holds(app);
        }
        match self.installs.get(&Key::of(app)) {
            Some(install) => shard.holds(&*install),
            // The install is yet to be seen here, or it was removed by force and someone has to clean up.
            None => app.metadata.deletion_timestamp.is_some(),
        }
    }

    /// As [`Self::reconciles`], for many Apps. A packed install has succeeded, so the App of its name is its own.
    pub fn reconciles_at(&self, key: &Key, own_installs: &installs::Snapshot) -> bool {
        self.settings.shard.holds_all()
            || match self.installs.is_packed(key) {
                true => own_installs.0.contains_key(key),
                false => self.apps.get(key).is_some_and(|app| self.reconciles(&app)),
            }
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
        [
            &self.app_queue,
            &self.install_queue,
            &self.repository_queue,
            &self.run_queue,
            &self.notifier_queue,
            &self.set_queue,
        ]
        .into_iter()
        .for_each(Queue::open);
        self.wake_all();
    }

    fn wake_all(&self) {
        self.sets.keys().iter().for_each(|key| self.set_queue.wake(key, Cause::Changed));
        self.notifiers.keys().iter().for_each(|key| self.notifier_queue.wake(key, Cause::Changed));
        let installs = self.install_states.now();
        let own_installs = self.installs.keys().into_iter().filter(|key| installs.0.contains_key(key));
        own_installs.for_each(|key| self.install_queue.wake(&key, Cause::Changed));
        self.repositories.keys().iter().for_each(|key| self.repository_queue.wake(key, Cause::Changed));
        let own_apps = self.apps.keys().into_iter().filter(|key| self.reconciles_at(key, &installs));
        own_apps.for_each(|key| self.app_queue.wake(&key, Cause::Changed));
    }
}
