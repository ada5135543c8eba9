use davit_model::digest::DigestKey;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{prepare, seeded, yaml};
use crate::Mode;
use crate::render::restart;
use crate::state::{Entry, Inventory};

const FROM_SECRET: &str = "{containers: [{envFrom: [{secretRef: {name: c}}]}]}";

/// The inventory of one App, through its runs.
struct Runs {
    inventory: Inventory,
    pod: Value,
    key: u8,
}

impl Runs {
    fn of(pod: &str) -> Self {
        Self { inventory: Inventory::default(), pod: yaml(pod), key: 1 }
    }

    /// Returns the workload's mark, and whether it is stale.
    fn plan(&mut self, [a, b]: [&str; 2], restarts: bool, mode: Mode) -> (Value, bool) {
        let metadata = json!({"name": "c", "labels": {"changes": format!("{a}{b}")}});
        let documents = vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": a, "b": b}}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": a, "b": b}}),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
                "spec": {"template": {"spec": self.pod}}}),
        ];
        let (mut desired, mut policy) = prepare(documents, &[], mode).unwrap();
        policy.options = policy.options.with_restarts(Some(restarts)).with_digest_key(DigestKey([self.key; 32]));
        restart::mark(&mut desired, &self.inventory, &policy);
        let web = desired.pop().unwrap();
        let is_stale = web.notes.reads.as_ref().is_some_and(|reads| reads.stale.is_some());
        self.inventory.insert(web.key, Entry { reads: web.notes.reads, ..Entry::default() });
        self.inventory = Inventory::decode(&self.inventory.encode("").unwrap(), "").unwrap();
        (web.body["spec"]["template"]["metadata"]["annotations"]["davit.dev/config"].clone(), is_stale)
    }

    fn deploy(&mut self, content: [&str; 2], restarts: bool) -> (Value, bool) {
        let planned = self.plan(content, restarts, Mode::Sync);
        self.inventory.values_mut().for_each(Entry::succeeded);
        planned
    }
}

#[test]
fn a_workload_restarts_for_what_it_can_see_and_nothing_else() {
    for (pod, expected) in [
        (FROM_SECRET, [true, true]),
        ("{initContainers: [{envFrom: [{configMapRef: {name: c}}]}]}", [true, true]),
        ("{containers: [{env: [{valueFrom: {secretKeyRef: {name: c, key: a}}}]}]}", [true, false]),
        ("{containers: [{env: [{valueFrom: {configMapKeyRef: {name: c, key: b}}}]}]}", [false, true]),
        ("{volumes: [{name: v, secret: {secretName: c}}]}", [true, true]),
        ("{volumes: [{name: v, configMap: {name: c, items: [{key: a}]}}]}", [true, false]),
        ("{volumes: [{name: v, projected: {sources: [{secret: {name: c}}]}}]}", [true, true]),
        ("{volumes: [{name: c, secret: {secretName: other}}], imagePullSecrets: [{name: c}]}", [false, false]),
    ] {
        let restarts = [["2", "1"], ["1", "2"]].map(|changed| {
            let mut runs = Runs::of(pod);
            assert_eq!(runs.deploy(["1", "1"], true), (Value::Null, false));
            runs.deploy(changed, true).0.is_string()
        });
        assert_eq!(restarts, expected, "{pod}");
    }
}

#[test]
fn a_rollback_and_a_repair_give_the_template_that_the_content_had() {
    let mut runs = Runs::of(FROM_SECRET);
    runs.deploy(["1", ""], true);
    let good = runs.deploy(["2", ""], true);
    runs.plan(["3", ""], true, Mode::Sync);
    let bad = runs.plan(["4", ""], true, Mode::Sync);
    assert_ne!(good, bad);
    assert_eq!(runs.plan(["2", ""], true, Mode::Repair), good);
    assert_eq!(runs.plan(["4", ""], true, Mode::Repair), bad);
    assert_eq!(runs.plan(["2", ""], false, Mode::Rollback), good);
}

#[test]
fn a_mark_depends_on_the_apps_key_and_a_new_key_restarts_nothing() {
    let [(mut runs, first), (_, second)] = [1, 2].map(|key| {
        let mut runs = Runs { key, ..Runs::of(FROM_SECRET) };
        runs.deploy(["1", ""], true);
        let mark = runs.deploy(["2", ""], true);
        (runs, mark)
    });
    assert_ne!(first, second);
    runs.key = 3;
    assert_eq!(runs.deploy(["2", ""], true), first);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn pods_restart_exactly_when_asked_and_are_stale_exactly_when_behind(
        changes in prop::collection::vec((prop::sample::select(vec!["1", "2", "3"]), any::<bool>()), 1..12),
    ) {
        let mut runs = Runs::of(FROM_SECRET);
        let (mut mark, mut content, mut started_with) = (runs.deploy(["1", ""], false).0, "1", "1");
        for (next, restarts) in changes {
            let (new_mark, is_stale) = runs.deploy([next, ""], restarts);
            prop_assert_eq!(new_mark != mark, restarts && next != content);
            started_with = if new_mark == mark { started_with } else { next };
            prop_assert_eq!(is_stale, started_with != next);
            (mark, content) = (new_mark, next);
        }
    }
}
