//! What all workers share, and which change wakes whom.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use davit_api::{App, Package, PackageInstall};
use kube::{Client, Resource};
use tokio::sync::Semaphore;

use crate::clients::{Accounts, Clusters};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::names::Key;
use crate::queue::{Cause, Queue};
use crate::references::{Reader, References};
use crate::store::Store;
use crate::{Settings, lock};

pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// The controller's own identity. It never writes a deployed object.
    pub client: Client,
    pub accounts: Accounts,
    pub clusters: Clusters,
    pub apps: Arc<Store<App>>,
    pub installs: Arc<Store<PackageInstall>>,
    pub packages: Arc<Store<Package>>,
    pub references: References,
    pub without_global_packages: Mutex<HashSet<String>>,
    pub app_queue: Queue,
    pub install_queue: Queue,
    /// Bounds how many renders are in memory while they are planned and applied.
    pub admissions: Arc<Semaphore>,
    pub metrics: Arc<Metrics>,
    config: Mutex<Arc<Config>>,
}

pub(crate) struct Queues {
    pub apps: Queue,
    pub installs: Queue,
    pub config: Queue,
}

impl Context {
    pub fn new(
        settings: Arc<Settings>,
        config: Config,
        client: Client,
        accounts: Accounts,
        queues: Queues,
        metrics: Arc<Metrics>,
    ) -> Self {
        let installs = install_store(&client, queues.installs.clone());
        let readers = [
            (Reader::App, queues.apps.clone()),
            (Reader::Install, queues.installs.clone()),
            (Reader::Config, queues.config),
        ];
        Self {
            accounts,
            clusters: Clusters::new(client.clone(), queues.apps.clone(), metrics.clone()),
            apps: app_store(&client, queues.apps.clone(), queues.installs.clone(), installs.clone()),
            packages: package_store(&client, settings.clone(), queues.installs.clone(), installs.clone()),
            installs,
            references: References::new(client.clone(), readers.into()),
            without_global_packages: Mutex::default(),
            app_queue: queues.apps,
            install_queue: queues.installs,
            admissions: Arc::new(Semaphore::new(settings.concurrency)),
            config: Mutex::new(Arc::new(config)),
            settings,
            client,
            metrics,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    pub fn set_config(&self, config: Config) {
        *lock(&self.config) = Arc::new(config);
        self.installs.keys().iter().for_each(|key| self.install_queue.wake(key, Cause::Changed));
        self.apps.keys().iter().for_each(|key| self.app_queue.wake(key, Cause::Changed));
    }
}

/// Whether more than the status changed. Deletion raises the generation too.
fn edited<K: Resource>(old: Option<&K>, new: Option<&K>) -> bool {
    let (Some(old), Some(new)) = (old.map(K::meta), new.map(K::meta)) else { return true };
    (&old.uid, old.generation, &old.annotations, &old.labels)
        != (&new.uid, new.generation, &new.annotations, &new.labels)
}

fn install_store(client: &Client, queue: Queue) -> Arc<Store<PackageInstall>> {
    Store::new(client.clone(), move |old: Option<&PackageInstall>, new| {
        if let Some(install) = new.or(old).filter(|_| edited(old, new)) {
            queue.wake(&Key::of(install), Cause::Changed);
        }
    })
}

fn app_store(client: &Client, queue: Queue, owners: Queue, installs: Arc<Store<PackageInstall>>) -> Arc<Store<App>> {
    Store::new(client.clone(), move |old: Option<&App>, new| {
        let Some(key) = new.or(old).map(Key::of) else { return };
        if edited(old, new) {
            queue.wake(&key, Cause::Changed);
        }
        if installs.get(&key).is_some() {
            owners.wake(&key, Cause::Changed);
        }
    })
}

fn package_store(
    client: &Client,
    settings: Arc<Settings>,
    queue: Queue,
    installs: Arc<Store<PackageInstall>>,
) -> Arc<Store<Package>> {
    Store::new(client.clone(), move |old: Option<&Package>, new| {
        for package in old.into_iter().chain(new) {
            let home = Key::of(package).namespace;
            let keys = installs.indexed(&package.spec.ref_name).into_iter().map(|install| Key::of(&*install));
            for key in keys.filter(|key| home == settings.global_namespace || home == key.namespace) {
                queue.wake(&key, Cause::Changed);
            }
        }
    })
}
