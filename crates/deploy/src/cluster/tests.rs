//! The orders in which a watch's events can meet our own writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::mirror::{Phase, Sighting};
use super::{Cluster, Interest, Mirror, Subject, Tracker};
use crate::api::{Api, Resource};
use crate::fields::Stamp;
use crate::object::Object;
use crate::remote::Budget;
use crate::{AppId, names};

struct Scene {
    mirror: Arc<Mirror>,
    tracker: Tracker,
    calls: Arc<AtomicUsize>,
}

fn object(uid: &str, revision: u64) -> Value {
    json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": revision.to_string()}})
}

impl Scene {
    fn new() -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let mirror =
            Arc::new(Mirror::new(Subject::Deployed, Arc::new(move |_| _ = counter.fetch_add(1, Ordering::SeqCst))));
        mirror.replace(Vec::new(), 1);
        let tracker = Tracker::new(AppId { namespace: "team".into(), name: "web".into() });
        tracker.settle_until(Some(Timestamp::MAX));
        Self { mirror, tracker, calls }
    }

    fn sighting(&self, uid: &str, revision: u64) -> Sighting {
        self.mirror.sighting(&Resource::well_known(names::CONFIG_MAP), &object(uid, revision))
    }

    fn write(&self, uid: &str, revision: u64) {
        let live = object(uid, revision);
        let id = Resource::well_known(names::CONFIG_MAP).key(&live).id();
        self.tracker.expect(
            id,
            &self.mirror,
            Stamp::of(&live),
            live.revision(),
            Interest { guarded: true, ..Interest::default() },
        );
    }

    fn state(&self) -> (usize, bool) {
        (self.calls.load(Ordering::SeqCst), self.tracker.is_settled(Timestamp::UNIX_EPOCH))
    }
}

#[test]
fn events_from_before_our_write_are_not_drift() {
    let scene = Scene::new();
    scene.write("new", 5);
    for (uid, revision, present) in [("old", 2, true), ("old", 3, false), ("new", 5, true), ("new", 6, true)] {
        scene.mirror.record(scene.sighting(uid, revision), present);
        assert_eq!(scene.state(), (0, true));
    }
}

#[test]
fn a_deletion_that_overtakes_the_answer_to_our_write_is_drift() {
    let scene = Scene::new();
    scene.mirror.record(scene.sighting("u", 5), true);
    scene.mirror.record(scene.sighting("u", 6), false);
    scene.write("u", 5);
    assert_eq!(scene.state(), (1, false));
}

#[test]
fn what_happened_while_the_watch_was_down_shows_in_the_next_list() {
    for seen_first in [true, false] {
        let scene = Scene::new();
        scene.write("u", 5);
        if seen_first {
            scene.mirror.record(scene.sighting("u", 5), true);
        }
        scene.mirror.set_phase(Phase::Interrupted);
        assert_eq!(scene.state(), (0, false));
        scene.mirror.replace(Vec::new(), 9);
        assert_eq!(scene.state(), (1, false));
    }
}

#[test]
fn a_list_shows_a_restore_even_once_the_revision_has_passed_the_old_one() {
    // Each case is what the watch saw, then the object's and the list's revision, and whether that is a restore.
    for (watched, object, list, restored) in
        [(true, 5, 9, false), (true, 3, 4, true), (true, 3, 9, true), (false, 3, 4, true)]
    {
        let scene = Scene::new();
        scene.write("u", 5);
        if watched {
            scene.mirror.record(scene.sighting("u", 5), true);
        }
        scene.mirror.list_started();
        assert_eq!(scene.mirror.replace(vec![scene.sighting("u", object)], list), restored, "{object} in {list}");
    }
}

/// A server with no end of ConfigMaps, which it shows in the pages of a list or else in a watch.
fn flood(in_list: bool) -> kube::Client {
    let names = Arc::new(AtomicUsize::new(1));
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let next = |_| json!({"metadata": {"name": names.fetch_add(1, Ordering::SeqCst).to_string(), "uid": "u"}});
        let text = match (request.uri().to_string().contains("watch=true"), in_list) {
            (true, _) => {
                (0..20_000).map(next).map(|it| format!("{}\n", json!({"type": "ADDED", "object": it}))).collect()
            }
            (_, true) => {
                json!({"metadata": {"continue": format!("{names:?}")}, "items": Vec::from_iter((0..250).map(next))})
                    .to_string()
            }
            _ => json!({"items": []}).to_string(),
        };
        async move { Ok::<_, std::convert::Infallible>(http::Response::new(kube::client::Body::from(text.into_bytes()))) }
    });
    kube::Client::new(service, "default")
}

#[tokio::test]
async fn a_watch_holds_no_more_objects_than_its_budget_allows() {
    for in_list in [true, false] {
        let (api, budget) = (Api::new(flood(in_list)), Budget::new(1 << 20, "the test"));
        let cluster = Cluster::with(api.clone(), api, Some(budget), Arc::new(|_| {}));
        let (sender, mut resyncs) = tokio::sync::mpsc::unbounded_channel();
        cluster.on_resync(move |app| drop(sender.send(app.name.clone())));
        cluster.tracker(&AppId { namespace: "team".into(), name: "web".into() });
        let mirror = cluster.mirror(Subject::Deployed, &Resource::well_known(names::CONFIG_MAP), "").await;
        assert_eq!(resyncs.recv().await.unwrap(), "web");
        let error = cluster.check_watches().unwrap_err();
        assert_eq!((error.reason().as_str(), mirror.is_live(), mirror.bytes()), ("ReplyTooLarge", false, 0), "{error}");
    }
}

#[test]
fn a_wait_for_a_deployment_sleeps_until_it_is_observed_or_goes() {
    use futures::FutureExt;

    let resource = Resource::well_known(names::DEPLOYMENT);
    let wakes = |metadata: Value, present: bool| {
        let (scene, mut changed) = (Scene::new(), object("u", 3));
        metadata.entries().for_each(|(key, value)| changed["metadata"][key] = value.clone());
        scene.mirror.record(scene.mirror.sighting(&resource, &changed), present);
        scene.mirror.changed_since(resource.key(&changed).id(), 2).now_or_never().is_some()
    };
    let with_status = |field: &str| json!({"managedFields": [{"fieldsV1": {"f:status": {field: {}}}}]});
    let mut deleted = with_status("f:conditions");
    deleted["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
    assert!(!wakes(with_status("f:conditions"), true));
    assert!(wakes(with_status("f:observedGeneration"), true));
    assert!(wakes(with_status("f:conditions"), false) && wakes(deleted, true) && wakes(json!({}), true));
}
