//! The orders in which a watch's events can meet our own writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::mirror::{Phase, Sighting};
use super::{Interest, Mirror, Subject, Tracker};
use crate::api::Resource;
use crate::fields::Stamp;
use crate::object::Object;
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
            Interest { guarded: true, awaited: false },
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
