//! An install's live objects with their Events and logs, and no secret value in any of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use davit_api::Timestamp;
use davit_deploy::{Health, Inspection, LiveObject, PodLog};
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{Session, checked};
use crate::subject::Subject;

const EVENTS_PAGE: u32 = 2000;
/// In each namespace. An object's own are still found by name where there are more.
const PAGES_READ: usize = 10;
const EVENTS_KEPT: usize = 100;
/// The kubelet quotes what a probe or a hook printed.
const REASONS_WITH_OUTPUT: [&str; 4] = ["Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"];
const OUTPUT_HIDDEN: &str = "Its text is not shown, as it may quote a Secret that you cannot read.";
const NAMESPACES_READ: usize = 10;

pub struct ObjectEvent {
    pub kind: String,
    pub name: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i32,
    pub last_seen: Option<Timestamp>,
}

impl From<Event> for ObjectEvent {
    fn from(event: Event) -> Self {
        let series = event.series.unwrap_or_default();
        let times = [
            series.last_observed_time.map(|time| time.0),
            event.last_timestamp.map(|time| time.0),
            event.metadata.creation_timestamp.map(|time| time.0),
        ];
        Self {
            kind: event.involved_object.kind.unwrap_or_default(),
            name: event.involved_object.name.unwrap_or_default(),
            is_warning: event.type_.as_deref() == Some("Warning"),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
            count: series.count.or(event.count).unwrap_or(1),
            last_seen: times.into_iter().flatten().max().map(Into::into),
        }
    }
}

/// The newest that are `wanted`. `namespace` is that of the objects. The Events of cluster-scoped ones are in `default`.
async fn events(
    client: &Client,
    namespace: &str,
    name: Option<&str>,
    wanted: impl Fn(&ObjectEvent) -> bool,
) -> Result<Vec<ObjectEvent>> {
    let api =
        Api::<Event>::namespaced(client.clone(), if namespace.is_empty() { "default" } else { checked(namespace)? });
    let mut fields = format!("involvedObject.namespace={namespace}");
    if let Some(name) = name {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        fields.push_str(&format!(",involvedObject.name={name}"));
    }
    let (mut params, mut events) = (ListParams::default().fields(&fields).limit(EVENTS_PAGE), Vec::new());
    for _ in 0..PAGES_READ {
        let page = api.list(&params).await.to("list Events")?;
        events.extend(page.items.into_iter().map(ObjectEvent::from).filter(&wanted));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    events.reverse();
    events.sort_by_key(|event| Reverse(event.last_seen.clone()));
    events.truncate(EVENTS_KEPT);
    Ok(events)
}

/// No deploy waits for a ReplicaSet, so each counts as ready, even above Pods that crash.
fn judge_replica_sets(mut objects: &mut [LiveObject]) {
    while let Some((object, rest)) = objects.split_first_mut() {
        let pods = rest.iter().take_while(|it| object.kind == "ReplicaSet" && it.depth > object.depth);
        let (all, ready) = (pods.clone().count(), pods.filter(|pod| pod.health == Health::Ready).count());
        if object.health == Health::Ready && ready < all {
            (object.health, object.detail) = (Health::Waiting, format!("{ready} of {all} Pods are ready"));
        }
        objects = rest;
    }
}

pub struct Inspected {
    inspection: Inspection,
    /// Of the cluster that holds the objects.
    client: Client,
}

impl Inspected {
    /// Each after the one that owns it.
    pub fn objects(&self) -> &[LiveObject] {
        &self.inspection.objects
    }

    async fn cleaned(&self, namespace: &str, mut events: Vec<ObjectEvent>) -> Vec<ObjectEvent> {
        for ObjectEvent { kind, name, reason, message, .. } in &mut events {
            *message = match kind == "Pod" && REASONS_WITH_OUTPUT.contains(&reason.as_str()) {
                true => self.inspection.clean_output(namespace, name, message).await.unwrap_or(OUTPUT_HIDDEN.into()),
                false => self.inspection.clean(message),
            };
        }
        events
    }

    /// Newest first.
    pub async fn events_of(&self, object: &LiveObject) -> Result<Vec<ObjectEvent>> {
        let events = events(&self.client, &object.namespace, Some(&object.name), |it| it.kind == object.kind).await?;
        Ok(self.cleaned(&object.namespace, events).await)
    }

    /// Those of the namespaced objects, as far as the user may list them.
    pub async fn events(&self) -> Result<Vec<ObjectEvent>> {
        let namespaces: BTreeSet<_> = self.objects().iter().map(|it| it.namespace.as_str()).collect();
        let own: HashSet<_> = self.objects().iter().map(|it| (it.namespace.as_str(), &it.kind, &it.name)).collect();
        let (mut all, namespaces) = (Vec::new(), Vec::from_iter(namespaces.into_iter().filter(|it| !it.is_empty())));
        for namespace in namespaces.into_iter().take(NAMESPACES_READ) {
            let listed = events(&self.client, namespace, None, |it| own.contains(&(namespace, &it.kind, &it.name)));
            all.extend(self.cleaned(namespace, listed.await.unless(&[403])?.unwrap_or_default()).await);
        }
        Ok(all)
    }

    /// The log of `container`, or else of the one that is in trouble. `None` unless `object` is a Pod.
    pub async fn log_of(&self, object: &LiveObject, container: &str, previous: bool) -> Option<PodLog> {
        if object.kind != "Pod" {
            return None;
        }
        self.inspection.pod_log(&object.namespace, &object.name, container, previous).await
    }
}

impl Session {
    pub async fn inspect(&self, subject: &Subject) -> Result<Inspected> {
        let app = subject.app.as_ref().ok_or_else(|| Error::new(format!("{subject} has deployed nothing yet")))?;
        let (target, secrecy) = (self.target(app).await?, self.secrecy(subject).await?);
        let mut inspection = Inspection::of(&target, secrecy).await?;
        judge_replica_sets(&mut inspection.objects);
        Ok(Inspected { inspection, client: target.client })
    }

    /// What the controller has said of the resources with this name and one of these kinds, newest first.
    pub async fn own_events(&self, name: &str, kinds: &[&str]) -> Result<Vec<ObjectEvent>> {
        events(&self.client, &self.namespace, Some(name), |event| kinds.contains(&event.kind.as_str())).await
    }
}
