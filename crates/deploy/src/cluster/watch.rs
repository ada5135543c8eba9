//! Keeps a [`Mirror`] up to date with one metadata-only list and watch.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{FutureExt, TryStreamExt};
use http::header::ACCEPT;
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::time::Instant;

use super::discovery::Discovery;
use super::mirror::{Mirror, Phase, Sighting};
use crate::api::{Api, Detail, Refusal, Resource, escape};
use crate::object::Object;
use crate::remote::{Charge, TooLarge};
use crate::{Error, lock};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const WATCH_SECONDS: u64 = 290;
/// How far from its full time a watch may end, and still count as having ended in order.
const LEEWAY: Duration = Duration::from_secs(3);
/// A watch that has lasted this long is in order again.
const STABLE: Duration = Duration::from_secs(10);
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(STABLE).without_max_times();

pub(super) struct Watch {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub resource: Arc<Resource>,
    pub namespace: String,
    pub mirror: Arc<Mirror>,
    /// For what the mirror holds, if a tenant chose the cluster.
    pub charge: Option<Charge>,
    /// Set while the server sends more than the limits allow.
    pub excess: Arc<Mutex<Option<Error>>>,
    /// Has every App of the cluster planned afresh.
    pub resync: Box<dyn Fn() + Send + Sync>,
}

impl Watch {
    /// Runs until the kind is gone or may not be watched.
    ///
    /// A watch that broke is never resumed. The cluster may have been restored meanwhile, and would accept the old
    /// resource version without telling what it lost.
    pub(super) async fn run(mut self) {
        let mut pauses = PAUSES.build();
        loop {
            let started = Instant::now();
            let Err(refusal) = self.list_and_follow().await;
            tracing::debug!(kind = self.resource.kind, code = refusal.code, "watch interrupted");
            match refusal.code {
                403 | 405 => break self.mirror.set_phase(Phase::Forbidden),
                404 => {
                    self.discovery.invalidate(&self.resource);
                    break self.mirror.close();
                }
                _ => self.mirror.set_phase(Phase::Interrupted),
            }
            if refusal.code == Refusal::TOO_LARGE {
                self.mirror.shed();
                let _ = self.charge_for(0);
                self.set_excess(Some(refusal.during(format!("watch {}", self.resource.plural))));
            } else if started.elapsed() > STABLE {
                pauses = PAUSES.build();
            }
            tokio::time::sleep(pauses.next().unwrap_or(STABLE)).await;
        }
        self.set_excess(None);
        // The mirror outlives the watch, and the charge does not.
        self.mirror.shed();
    }

    fn set_excess(&self, excess: Option<Error>) {
        let is_set = excess.is_some();
        if std::mem::replace(&mut *lock(&self.excess), excess).is_some() != is_set {
            (self.resync)();
        }
    }

    /// Charges for the mirror, and for `more` bytes beside it.
    fn charge_for(&mut self, more: usize) -> Result<(), TooLarge> {
        self.charge.as_mut().map_or(Ok(()), |charge| charge.resize(self.mirror.bytes() + more))
    }

    async fn list_and_follow(&mut self) -> Result<Infallible, Refusal> {
        let (mut version, full_time) = (self.list().await?, Duration::from_secs(WATCH_SECONDS));
        loop {
            let started = Instant::now();
            let followed = tokio::time::timeout(full_time + LEEWAY, self.follow(&mut version)).await;
            followed.map_err(|elapsed| Refusal::unanswered(&elapsed))??;
            if started.elapsed().abs_diff(full_time) > LEEWAY {
                return Err(Refusal { code: 0, message: "the watch was cut off".into() });
            }
        }
    }

    async fn list(&mut self) -> Result<String, Refusal> {
        let (api, resource, namespace) = (self.api.clone(), self.resource.clone(), self.namespace.clone());
        let (selector, mut sightings, mut charged) = (self.mirror.subject.label(), Vec::new(), Ok(()));
        self.mirror.list_started();
        let note = |object: Value| {
            sightings.push(self.mirror.sighting(&resource, &object));
            // Each will take a slot of the mirror too, which is several times its size.
            charged = self.charge_for(sightings.len() * size_of::<Sighting>() * 6);
            charged.is_ok()
        };
        let version = api.visit(&resource, &namespace, selector, Detail::Metadata, note).await?;
        charged?;
        if self.mirror.replace(sightings, version.parse().unwrap_or(0)) {
            tracing::warn!(kind = resource.kind, "the objects went back in time, as after an etcd restore");
            self.discovery.clear();
            (self.resync)();
        }
        self.charge_for(0)?;
        Ok(version)
    }

    async fn follow(&mut self, version: &mut String) -> Result<(), Refusal> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&labelSelector={}&resourceVersion={}",
            self.resource.collection(&self.namespace),
            escape(self.mirror.subject.label()),
            escape(version),
        );
        let request = http::Request::get(path).header(ACCEPT, METADATA).body(Vec::new());
        let request = request.map_err(|error| Refusal::unanswered(&error))?;
        let mut events = pin!(self.api.client.request_events::<Value>(request).await.map_err(refusal)?);
        let mut stable = pin!(tokio::time::sleep(STABLE).fuse());
        loop {
            let event = tokio::select! {
                event = events.try_next() => event.map_err(refusal)?,
                () = &mut stable => {
                    self.set_excess(None);
                    continue;
                }
            };
            let (object, present) = match event {
                None => return Ok(()),
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => (object, true),
                Some(WatchEvent::Deleted(object)) => (object, false),
                Some(WatchEvent::Bookmark(bookmark)) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                Some(WatchEvent::Error(status)) => return Err(refusal(kube::Error::Api(status))),
            };
            self.mirror.record(self.mirror.sighting(&self.resource, &object), present);
            self.charge_for(0)?;
            object.resource_version().clone_into(version);
        }
    }
}

fn refusal(error: kube::Error) -> Refusal {
    match error {
        kube::Error::Api(status) => Refusal { code: status.code, message: status.message },
        other => Refusal::unanswered(&other),
    }
}
