//! Keeps a [`Mirror`] up to date with one metadata-only list and watch.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use http::header::ACCEPT;
use kube::core::WatchEvent;
use serde_json::Value;

use super::discovery::Discovery;
use super::mirror::{Mirror, Phase};
use crate::api::{Api, Detail, Refusal, Resource, escape};
use crate::object::Object;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const WATCH_SECONDS: u64 = 290;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Watch {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub resource: Arc<Resource>,
    pub namespace: String,
    pub mirror: Arc<Mirror>,
}

impl Watch {
    /// Runs until the kind is gone or may not be watched.
    pub(super) async fn run(self) {
        let mut resume_at = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let started = tokio::time::Instant::now();
            let result = match &mut resume_at {
                None => self.list().await.map(|version| resume_at = Some(version)),
                Some(version) => self.follow(version).await.and_then(|()| match started.elapsed().as_secs() {
                    // Without a pause, a proxy that closes every stream would cause a hot loop.
                    0 => Err(Refusal { code: 0, message: "the watch ended at once".into() }),
                    _ => Ok(()),
                }),
            };
            if started.elapsed() > Duration::from_secs(10) {
                pause = FIRST_PAUSE;
            }
            let Err(refusal) = result else { continue };
            tracing::debug!(kind = self.resource.kind, code = refusal.code, "watch interrupted");
            match refusal.code {
                403 | 405 => return self.mirror.set_phase(Phase::Forbidden),
                404 => {
                    self.discovery.invalidate(&self.resource);
                    return self.mirror.close();
                }
                // The version is too old for the server, or too new for one that was restored.
                410 | 504 => resume_at = None,
                _ => {}
            }
            self.mirror.set_phase(Phase::Interrupted);
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    async fn list(&self) -> Result<String, Refusal> {
        let mut sightings = Vec::new();
        let note = |object: Value| {
            sightings.push(self.mirror.sighting(&self.resource, &object));
            true
        };
        let selector = self.mirror.subject.label();
        let version = self.api.visit(&self.resource, &self.namespace, selector, Detail::Metadata, note).await?;
        self.mirror.replace(sightings, version.parse().unwrap_or(0));
        Ok(version)
    }

    async fn follow(&self, version: &mut String) -> Result<(), Refusal> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&labelSelector={}&resourceVersion={}",
            self.resource.collection(&self.namespace),
            escape(self.mirror.subject.label()),
            escape(version),
        );
        let follow = async {
            let request = http::Request::get(path).header(ACCEPT, METADATA).body(Vec::new());
            let events = self.api.client.request_events::<Value>(request.map_err(kube::Error::HttpError)?).await?;
            let mut events = std::pin::pin!(events);
            self.mirror.set_phase(Phase::Live);
            while let Some(event) = events.try_next().await? {
                let (object, present) = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                    WatchEvent::Deleted(object) => (object, false),
                    WatchEvent::Bookmark(bookmark) => {
                        *version = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                };
                self.mirror.record(self.mirror.sighting(&self.resource, &object), present);
                object.resource_version().clone_into(version);
            }
            Ok(())
        };
        match tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 15), follow).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(kube::Error::Api(status))) => Err(Refusal { code: status.code, message: status.message }),
            Ok(Err(error)) => Err(Refusal::unanswered(&error)),
            Err(elapsed) => Err(Refusal::unanswered(&elapsed)),
        }
    }
}
