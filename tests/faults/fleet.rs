//! The users: they create, upgrade and delete installs at random, and remember what they asked for.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::harness::*;
use crate::package::{BAD_VERSION, GOOD_VERSIONS, REF_NAME};

/// A place for one install at a time.
struct Slot {
    /// Words of the install's name, which say what it is like.
    traits: &'static str,
    depends_on: Option<usize>,
    name: String,
    version: Option<&'static str>,
}

const SLOTS: [(&str, Option<usize>); 9] = [
    ("base", None),
    ("dependent", Some(0)),
    ("dependent-versioned", Some(1)),
    ("plain", None),
    ("periodic", None),
    ("versioned", None),
    ("rollback", None),
    ("rollback-periodic", None),
    ("rollback-versioned", None),
];

pub fn is_versioned(install: &str) -> bool {
    install.contains("versioned")
}

pub struct Fleet {
    pub namespace: String,
    /// The uid of each ConfigMap that no install owns.
    pub bystanders: BTreeMap<String, Value>,
    pub actions: BTreeMap<&'static str, u32>,
    slots: Vec<Slot>,
    focus: usize,
    rng: Rng,
}

impl Fleet {
    pub fn new(namespace: &str, rng: Rng) -> Self {
        let slot = |(traits, depends_on)| Slot { traits, depends_on, name: format!("{traits}-0"), version: None };
        let slots = SLOTS.map(slot).into();
        let mut fleet =
            Self { namespace: namespace.into(), bystanders: [].into(), actions: [].into(), slots, focus: 0, rng };
        fleet.add_bystander("plain-0-only-0.0.0", json!({}));
        (0..SLOTS.len()).for_each(|index| fleet.create(index));
        fleet
    }

    /// The version that each install is asked to run.
    pub fn wanted(&self) -> BTreeMap<&str, &'static str> {
        self.slots.iter().filter_map(|slot| Some((slot.name.as_str(), slot.version?))).collect()
    }

    pub fn act(&mut self) {
        // A second thought about the same install cuts into the run that the first began.
        if self.rng.u8(..3) > 0 {
            self.focus = self.rng.usize(..self.slots.len());
        }
        let index = self.focus;
        match (self.slots[index].version, self.rng.u8(..10)) {
            (None, _) => self.create(index),
            (_, 0..2) => self.delete(index),
            (_, 2) => self.damage(index),
            (_, 3) => self.copy_labels(index),
            _ => self.upgrade(index),
        }
    }

    pub fn damage_all(&mut self) {
        (0..self.slots.len()).for_each(|index| self.damage(index));
    }

    pub fn delete_all(&mut self) {
        (0..self.slots.len()).for_each(|index| self.delete(index));
    }

    fn object(&self, kind: &str, index: usize, suffix: &str) -> Value {
        object(kind, &self.namespace, &format!("{}{suffix}", self.slots[index].name))
    }

    fn note(&mut self, action: &'static str, index: usize) {
        *self.actions.entry(action).or_default() += 1;
        crate::say(format_args!(
            "{action} {} {}",
            self.slots[index].name,
            self.slots[index].version.unwrap_or_default()
        ));
    }

    fn create(&mut self, index: usize) {
        if let Some(needed) = self.slots[index].depends_on.filter(|needed| self.slots[*needed].version.is_none()) {
            self.create(needed);
        }
        // A name that comes back finds stale state; a new one finds state that is never dropped.
        if self.rng.bool() || cluster().get(&self.object("PackageInstall", index, "")).is_some() {
            self.slots[index].name = format!("{}-{}", self.slots[index].traits, self.actions.values().sum::<u32>());
        }
        let name = &self.slots[index].name;
        let values = json!({"name": name, "versioned": is_versioned(name)}).to_string();
        cluster()
            .apply(&merged(self.object("Secret", index, "-values"), json!({"stringData": {"values.yml": values}})));
        self.slots[index].version = self.rng.choice(GOOD_VERSIONS);
        self.apply(index);
        self.note("create", index);
    }

    fn upgrade(&mut self, index: usize) {
        let live = cluster().get(&self.object("PackageInstall", index, "")).expect("an install vanished");
        let can_go_back = self.slots[index].traits.contains("rollback") && live["status"]["runningVersion"].is_string();
        let version = if can_go_back && self.rng.bool() { Some(BAD_VERSION) } else { self.rng.choice(GOOD_VERSIONS) };
        self.slots[index].version = version;
        self.apply(index);
        self.note("upgrade", index);
    }

    fn apply(&self, index: usize) {
        let Slot { traits, depends_on, name, version } = &self.slots[index];
        let spec = json!({
            "serviceAccountName": "installer",
            "packageRef": {"refName": REF_NAME, "versionSelection": {"constraints": version}},
            "values": [{"secretRef": {"name": format!("{name}-values")}}],
            // With a long period, no later sync hides a lost wake-up.
            "syncPeriod": if traits.contains("periodic") { "3s" } else { "1h" },
            "onFailure": if traits.contains("rollback") { "Rollback" } else { "Retry" },
            "dependsOn": depends_on.iter().map(|needed| json!({"name": self.slots[*needed].name})).collect::<Value>(),
        });
        let metadata = json!({"annotations": {"packaging.carvel.dev/downgradable": ""}});
        cluster().apply(&merged(self.object("PackageInstall", index, ""), json!({"metadata": metadata, "spec": spec})));
    }

    fn delete(&mut self, index: usize) {
        if self.slots[index].version.take().is_none() {
            return;
        }
        cluster().delete(&self.object("PackageInstall", index, ""));
        cluster().delete(&self.object("Secret", index, "-values"));
        self.note("delete", index);
        if let Some(dependent) = self.slots.iter().position(|slot| slot.depends_on == Some(index)) {
            self.delete(dependent);
        }
    }

    fn damage(&mut self, index: usize) {
        let url = url_of(&self.object("ConfigMap", index, "-prey"));
        let damaged = match self.rng.bool() {
            true => cluster().request("DELETE", &url, "application/json", &Value::Null),
            false => cluster().request("PATCH", &url, "application/merge-patch+json", &json!({"data": {"value": "x"}})),
        };
        if damaged.is_ok() {
            self.note("damage", index);
        }
    }

    fn copy_labels(&mut self, index: usize) {
        if let Some(original) = cluster().get(&self.object("ConfigMap", index, "-stable")) {
            let labels = json!({"kapp.k14s.io/app": original["metadata"]["labels"]["kapp.k14s.io/app"]});
            self.add_bystander(&format!("echo-{index}"), labels);
            self.note("copy labels of", index);
        }
    }

    fn add_bystander(&mut self, name: &str, labels: Value) {
        let manifest = merged(object("ConfigMap", &self.namespace, name), json!({"metadata": {"labels": labels}}));
        self.bystanders.entry(name.to_owned()).or_insert(cluster().apply(&manifest)["metadata"]["uid"].clone());
    }
}
