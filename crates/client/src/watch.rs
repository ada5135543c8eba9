//! Follows all the installs, Apps, repositories and InstallSets that the user may see.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use davit_api::{App, InstallSet, PackageInstall, PackageRepository};
use futures::future::try_join_all;
use futures::{FutureExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::DeserializeGuard;
use kube::{Api, Resource, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::error::{Attempt, Error, Result, Tolerate, UNSERVED};
use crate::overview::{Entry, EntryKind};
use crate::session::{Kind, Session, checked};

const PAGE: u32 = 500;
const PAGE_PATIENCE: Duration = Duration::from_secs(60);
/// The server ends each watch this soon, so that one which has silently stalled is found out.
const WATCH_SECONDS: u32 = 10;
const WATCH_PATIENCE: Duration = Duration::from_secs(20);
const PROBE_PERIOD: Duration = Duration::from_secs(2);
const PROBE_PATIENCE: Duration = Duration::from_secs(6);
/// How often what is forbidden is tried again.
const RETRY_PERIOD: Duration = Duration::from_secs(5);

/// A scope is a namespace, or `None` for the whole cluster.
pub enum News {
    /// All there is of one kind in a scope.
    Listed {
        kind: EntryKind,
        scope: Option<String>,
        entries: Vec<Entry>,
    },
    /// The user may not list that kind in this scope.
    Forbidden {
        kind: EntryKind,
        scope: Option<String>,
    },
    Changed(Entry),
    Deleted(Entry),
    /// The API server has just answered, and accepts the credentials.
    Alive,
}

type Tell<'a> = &'a (dyn Fn(News) + Sync);

async fn answered<T>(patience: Duration, request: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Error::new(format!("the cluster has not answered for {} seconds", patience.as_secs()));
    timeout(patience, request).await.map_err(silence)?
}

impl Session {
    /// Goes on until the cluster fails to answer. What the user may not list in the whole cluster is followed in
    /// `namespaces`.
    pub async fn watch_entries(&self, namespaces: &BTreeSet<String>, tell: Tell<'_>) -> Error {
        let ended = futures::future::select_all([
            self.probe(tell).boxed(),
            self.watch_kind::<PackageInstall>(EntryKind::Install, namespaces, tell).boxed(),
            self.watch_kind::<App>(EntryKind::App, namespaces, tell).boxed(),
            self.watch_kind::<PackageRepository>(EntryKind::Repository, namespaces, tell).boxed(),
            self.watch_kind::<InstallSet>(EntryKind::InstallSet, namespaces, tell).boxed(),
        ]);
        let Err(error) = ended.await.0;
        error
    }

    /// An open watch outlives its credentials, and is as quiet on a dead connection as on an idle one.
    async fn probe(&self, tell: Tell<'_>) -> Result<Infallible> {
        loop {
            let asked = async { self.client.apiserver_version().await.to("ask the API server").unless(&[403]) };
            answered(PROBE_PATIENCE, asked).await?;
            tell(News::Alive);
            sleep(PROBE_PERIOD).await;
        }
    }

    async fn watch_kind<K: Kind + Into<Entry> + Send + 'static>(
        &self,
        kind: EntryKind,
        namespaces: &BTreeSet<String>,
        tell: Tell<'_>,
    ) -> Result<Infallible> {
        let everywhere = Watch::<K> { api: Api::all(self.client.clone()), kind, scope: None, tell };
        loop {
            everywhere.while_allowed().await?;
            let mut namespaces = namespaces.clone();
            if kind == EntryKind::Repository {
                namespaces.insert(self.setup().await?.settings.global_namespace.clone());
            }
            let mut watches = Vec::new();
            for namespace in namespaces {
                let api = Api::namespaced(self.client.clone(), checked(&namespace)?);
                watches.push(Watch::<K> { api, kind, scope: Some(namespace), tell }.whenever_allowed());
            }
            tokio::select! {
                allowed = everywhere.until_allowed() => allowed?,
                Err(error) = try_join_all(watches) => return Err(error),
            }
        }
    }
}

struct Watch<'a, K> {
    /// One malformed object must not hide all the others.
    api: Api<DeserializeGuard<K>>,
    kind: EntryKind,
    scope: Option<String>,
    tell: Tell<'a>,
}

impl<K: Kind + Into<Entry> + Send + 'static> Watch<'_, K> {
    fn entry(&self, object: DeserializeGuard<K>) -> Entry {
        match object.0 {
            Ok(object) => object.into(),
            Err(_) => Entry::unreadable(self.kind, object.namespace().unwrap_or_default(), object.name_any()),
        }
    }

    async fn whenever_allowed(self) -> Result<Infallible> {
        loop {
            self.while_allowed().await?;
            sleep(RETRY_PERIOD).await;
        }
    }

    async fn until_allowed(&self) -> Result<()> {
        loop {
            sleep(RETRY_PERIOD * 3).await;
            let listed = self.api.list(&ListParams::default().limit(1)).await;
            if listed.to(format!("list {}", K::plural(&()))).unless(&[403])?.is_some() {
                return Ok(());
            }
        }
    }

    async fn while_allowed(&self) -> Result<()> {
        while let Some(mut version) = self.list().await.unless(&[403])? {
            let error = loop {
                // A proxy that ends each watch at once must not cause a busy loop.
                let earliest = Instant::now() + Duration::from_secs(1);
                let ended = self.watch(&mut version).await;
                sleep_until(earliest).await;
                if let Err(error) = ended {
                    break error;
                }
            };
            match error {
                // The right to list does not bring that to watch.
                _ if error.is(403) => sleep(RETRY_PERIOD).await,
                _ if error.is(410) => {}
                _ => return Err(error),
            }
        }
        (self.tell)(News::Forbidden { kind: self.kind, scope: self.scope.clone() });
        Ok(())
    }

    /// Returns the version to watch from.
    async fn list(&self) -> Result<String> {
        let (mut params, mut entries) = (ListParams::default().limit(PAGE), Vec::new());
        loop {
            let page = async { self.api.list(&params).await.to(format!("list {}", K::plural(&()))) };
            let page = match answered(PAGE_PATIENCE, page).await {
                // A cluster with the CRDs of kapp-controller, or of an earlier release, lacks this kind.
                Err(error) if error.is(UNSERVED) && self.kind == EntryKind::InstallSet => {
                    (self.tell)(News::Listed { kind: self.kind, scope: self.scope.clone(), entries: Vec::new() });
                    sleep(RETRY_PERIOD * 12).await;
                    (params.continue_token, entries) = (None, Vec::new());
                    continue;
                }
                page => page?,
            };
            entries.extend(page.items.into_iter().map(|object| self.entry(object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                (self.tell)(News::Listed { kind: self.kind, scope: self.scope.clone(), entries });
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn watch(&self, version: &mut String) -> Result<()> {
        let (params, action) = (WatchParams::default().timeout(WATCH_SECONDS), format!("watch {}", K::plural(&())));
        let events = answered(WATCH_PATIENCE, async { self.api.watch(&params, version).await.to(&action) }).await?;
        let mut events = Box::pin(events);
        while let Some(event) = answered(WATCH_PATIENCE, async { events.try_next().await.to(&action) }).await? {
            let (object, news): (_, fn(Entry) -> News) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, News::Changed),
                WatchEvent::Deleted(object) => (object, News::Deleted),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)).to(&action),
            };
            *version = object.meta().resource_version.clone().unwrap_or_default();
            (self.tell)(news(self.entry(object)));
        }
        Ok(())
    }
}
