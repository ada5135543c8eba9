//! Lists and watches one kind in every namespace.
//!
//! kube's watcher resumes a broken watch from its last resource version. A restored cluster accepts that version, and
//! never tells what it lost. So this one resumes only a watch that ran its full time, and otherwise lists again.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use davit_model::{Failure, status_code};
use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::freshness::{Behind, Freshness};
use crate::raw::version_of;

const PAGE_SIZE: u32 = 500;
const WATCH_SECONDS: u32 = 290;
/// How far from its full time a watch may end, and still count as having ended in order.
const LEEWAY: Duration = Duration::from_secs(3);
/// After a watch that lasted this long, the pauses start over.
const STABLE: Duration = Duration::from_secs(10);
/// The longest pause is short, because writes wait meanwhile.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .with_jitter()
    .without_max_times();

/// For a kind whose CRD is not installed. They start over when a CRD changes.
const ABSENT_PAUSES: ExponentialBuilder = PAUSES.with_max_delay(Duration::from_secs(3600));

pub struct Watch<K, H> {
    api: Api<K>,
    selector: Option<String>,
    handle: H,
    freshness: Freshness,
    behind: Option<Behind>,
    /// The resource version up to which `handle` has heard everything, once there has been a list.
    position: Option<u64>,
    /// For a kind that the cluster need not have.
    crd_changes: Option<watch::Receiver<()>>,
}

impl<K, H> Watch<K, H>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    H: FnMut(Event<K>),
{
    pub fn new(client: Client, freshness: Freshness, handle: H) -> Self {
        Self {
            api: Api::all(client),
            selector: None,
            handle,
            behind: Some(freshness.behind()),
            freshness,
            position: None,
            crd_changes: None,
        }
    }

    /// Follows only the objects that match a label selector, if one is given.
    pub fn labelled(self, selector: Option<&str>) -> Self {
        Self { selector: selector.map(Into::into), ..self }
    }

    /// With no CRD there are no objects, and nothing waits for it. `crd_changes` tells when to look again.
    pub fn optional(self, crd_changes: Option<watch::Receiver<()>>) -> Self {
        Self { crd_changes, ..self }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let (plural, mut pauses, mut last_warning) = (K::plural(&()), PAUSES.build(), None);
        let mut absent_pauses = ABSENT_PAUSES.build();
        loop {
            match self.list().await {
                Ok(()) => {
                    (self.behind, last_warning) = (None, None);
                    let started = Instant::now();
                    let ending = self.follow().await;
                    self.behind = Some(self.freshness.behind());
                    match ending {
                        Err(error) if status_code(&error) != Some(410) => {
                            tracing::warn!(
                                "{}; listing again",
                                Failure::request(format!("watch {plural}"), &error).cause()
                            );
                        }
                        _ => tracing::debug!("the watch on {plural} ended; listing again"),
                    }
                    if started.elapsed() > STABLE {
                        pauses = PAUSES.build();
                    }
                }
                Err(error) if status_code(&error) == Some(404) && self.crd_changes.is_some() => {
                    (self.handle)(Event::Init);
                    (self.handle)(Event::InitDone);
                    self.behind = None;
                    if let Some((changes, pause)) = self.crd_changes.as_mut().zip(absent_pauses.next())
                        && let Ok(Ok(())) = tokio::time::timeout(pause, changes.changed()).await
                    {
                        absent_pauses = ABSENT_PAUSES.build();
                    }
                }
                Err(error) => {
                    // The CRD was deleted, so there are none, and the other kinds need not wait for it to come back.
                    if status_code(&error) == Some(404) && self.position.is_some() {
                        (self.handle)(Event::Init);
                        (self.handle)(Event::InitDone);
                        self.behind = None;
                    }
                    if last_warning.is_none_or(|at: Instant| at.elapsed() > 3 * STABLE) {
                        last_warning = Some(Instant::now());
                        warn_of_list(&plural, &error);
                    }
                }
            }
            tokio::time::sleep(pauses.next().unwrap_or(STABLE)).await;
        }
    }

    async fn list(&mut self) -> Result<(), kube::Error> {
        (self.handle)(Event::Init);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector.clone_from(&self.selector);
        loop {
            let page = self.api.list(&params).await?;
            self.behind.get_or_insert_with(|| self.freshness.behind());
            let version = page.metadata.resource_version.and_then(|version| version.parse().ok()).unwrap_or(0);
            if let Some(known) = self.position.filter(|known| version < *known) {
                self.freshness.note_restore(format_args!("its revision fell from {known} to {version}"));
            }
            page.items.into_iter().for_each(|object| (self.handle)(Event::InitApply(object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.position = Some(version);
                (self.handle)(Event::InitDone);
                return Ok(());
            }
        }
    }

    /// Returns once something may have been missed.
    async fn follow(&mut self) -> Result<(), kube::Error> {
        let full_time = Duration::from_secs(WATCH_SECONDS.into());
        loop {
            let started = Instant::now();
            let Ok(ending) = tokio::time::timeout(full_time + LEEWAY, self.follow_once()).await else { return Ok(()) };
            if ending.is_err() || started.elapsed().abs_diff(full_time) > LEEWAY {
                return ending;
            }
        }
    }

    async fn follow_once(&mut self) -> Result<(), kube::Error> {
        let (params, from) = (WatchParams::default().timeout(WATCH_SECONDS), self.position.unwrap_or(0).to_string());
        let params = WatchParams { label_selector: self.selector.clone(), ..params };
        let mut events = pin!(self.api.watch(&params, &from).await?);
        while let Some(event) = events.try_next().await? {
            let (version, event) = match event {
                WatchEvent::Added(it) | WatchEvent::Modified(it) => (version_of(&it), Some(Event::Apply(it))),
                WatchEvent::Deleted(it) => (version_of(&it), Some(Event::Delete(it))),
                WatchEvent::Bookmark(mark) => (mark.metadata.resource_version.parse().unwrap_or(0), None),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            self.position = self.position.max(Some(version));
            event.into_iter().for_each(&mut self.handle);
        }
        Ok(())
    }
}

pub fn warn_of_list(plural: &str, error: &kube::Error) {
    let failure = Failure::request(format!("list {plural}"), error);
    if !matches!(status_code(error), Some(401 | 403 | 404)) {
        return tracing::warn!("{}; retrying", failure.cause());
    }
    tracing::warn!(
        "{}; retrying. `kubectl apply --server-side -k config/` installs the CRDs and rights",
        failure.cause()
    );
}
