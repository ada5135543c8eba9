//! An install's live objects with their Events and logs, and no secret value in any of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use davit_api::Timestamp;
use davit_deploy::{Health, Inspection, LiveObject, PodLog};
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::error::{Attempt, Error, Result};
use crate::session::{Session, checked};
use crate::subject::Subject;

/// In each namespace. A busy one has far more, and an object's own are still found by name.
const EVENTS_READ: u32 = 2000;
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

/// `namespace` is that of the objects. The Events of cluster-scoped ones are in `default`.
async fn events(client: &Client, namespace: &str, name: Option<&str>) -> Result<Vec<ObjectEvent>> {
    let api =
        Api::<Event>::namespaced(client.clone(), if namespace.is_empty() { "default" } else { checked(namespace)? });
    let mut fields = format!("involvedObject.namespace={namespace}");
    if let Some(name) = name {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        fields.push_str(&format!(",involvedObject.name={name}"));
    }
    let listed = api.list(&ListParams::default().fields(&fields).limit(EVENTS_READ)).await.to("list Events")?;
    let mut events: Vec<_> = listed.items.into_iter().rev().map(ObjectEvent::from).collect();
    events.sort_by_key(|event| Reverse(event.last_seen.clone()));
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

    fn clean(&self, event: ObjectEvent) -> ObjectEvent {
        ObjectEvent { message: self.inspection.clean(&event.message), ..event }
    }

    /// Newest first.
    pub async fn events_of(&self, object: &LiveObject) -> Result<Vec<ObjectEvent>> {
        let events = events(&self.client, &object.namespace, Some(&object.name)).await?;
        Ok(events.into_iter().filter(|event| event.kind == object.kind).map(|event| self.clean(event)).collect())
    }

    /// Those of the namespaced objects, as far as the user may list them.
    pub async fn events(&self) -> Vec<ObjectEvent> {
        let namespaces: BTreeSet<_> = self.objects().iter().map(|it| it.namespace.as_str()).collect();
        let own: HashSet<_> = self.objects().iter().map(|it| (it.namespace.as_str(), &it.kind, &it.name)).collect();
        let (mut all, namespaces) = (Vec::new(), Vec::from_iter(namespaces.into_iter().filter(|it| !it.is_empty())));
        for namespace in namespaces.into_iter().take(NAMESPACES_READ) {
            let events = events(&self.client, namespace, None).await.unwrap_or_default().into_iter();
            all.extend(events.filter(|it| own.contains(&(namespace, &it.kind, &it.name))).map(|it| self.clean(it)));
        }
        all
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
        let mut events = events(&self.client, &self.namespace, Some(name)).await?;
        events.retain(|event| kinds.contains(&event.kind.as_str()));
        Ok(events)
    }
}
