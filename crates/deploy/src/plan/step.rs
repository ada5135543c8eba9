//! The units of work in a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::decide::Action;
use super::leaving::Leaving;
use super::order::{Change, Graph};
use crate::annotations::reason_to_stay;
use crate::api::Resource;
use crate::config::{Config, Operation};
use crate::object::Object;
use crate::render::Desired;
use crate::state::Found;
use crate::{Error, ObjectRef, Orphan, names};

pub(crate) enum Step {
    Upsert(Upsert),
    Remove(Removal),
}

pub(crate) struct Upsert {
    pub desired: Desired,
    pub action: Action,
    /// As the plan read it, if it did.
    pub live: Option<Value>,
}

pub(crate) struct Removal {
    pub found: Found,
    pub disposal: Disposal,
    /// Why it is orphaned, if it is.
    pub reason: String,
    /// Set on a Namespace or CRD, whose contents can change while the run goes on.
    pub check_contents: Option<Arc<Leaving>>,
    /// The orphans that name it as an owner.
    pub kept_dependents: Vec<(Arc<Resource>, ObjectRef)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposal {
    Delete,
    /// The object stays, and is no longer the App's.
    Orphan,
    /// Someone else deletes it.
    Await,
    /// Another App has taken it, and only the mark of the handover is left to clear.
    HandedOver,
}

impl Removal {
    pub(crate) fn of(found: Found) -> Self {
        const SYSTEM: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];
        let is_system = found.key.is(names::NAMESPACE) && SYSTEM.contains(&found.key.name.as_str());
        let reason = reason_to_stay(&found.live).or_else(|| is_system.then(|| "it is part of Kubernetes".into()));
        let disposal = if reason.is_some() { Disposal::Orphan } else { Disposal::Delete };
        Self { found, disposal, reason: reason.unwrap_or_default(), check_contents: None, kept_dependents: Vec::new() }
    }

    /// For an object that the App with this label deployed, and may have handed over since. One with no
    /// label is left over from a Helm release that the App adopts.
    pub(crate) fn by(label_value: &str, found: Found) -> Self {
        let mut removal = Self::of(found);
        if removal.found.live.label(names::APP).is_some_and(|owner| owner != label_value) {
            removal.disposal = Disposal::HandedOver;
        }
        removal
    }

    /// Keeps the object instead of deleting it. The first reason stands.
    pub(crate) fn orphan(&mut self, reason: impl Into<String>) {
        if self.disposal == Disposal::Delete {
            (self.disposal, self.reason) = (Disposal::Orphan, reason.into());
        }
    }

    pub(crate) fn as_orphan(&self) -> Option<Orphan> {
        let orphan = || Orphan { object: self.found.key.clone(), reason: self.reason.clone() };
        (self.disposal == Disposal::Orphan).then(orphan)
    }
}

impl Step {
    pub(crate) fn key(&self) -> &ObjectRef {
        match self {
            Self::Upsert(upsert) => &upsert.desired.key,
            Self::Remove(removal) => &removal.found.key,
        }
    }

    pub(crate) fn resource(&self) -> &Resource {
        match self {
            Self::Upsert(upsert) => &upsert.desired.resource,
            Self::Remove(removal) => &removal.found.resource,
        }
    }

    pub(crate) fn removal(&self) -> Option<&Removal> {
        if let Self::Remove(removal) = self { Some(removal) } else { None }
    }

    /// What the step does to its object; `None` if it writes nothing.
    pub(crate) fn verb(&self) -> Option<&'static str> {
        match self {
            Self::Upsert(Upsert { action: Action::Create, .. }) => Some("create"),
            Self::Upsert(Upsert { action: Action::Update, .. }) => Some("update"),
            Self::Upsert(Upsert { action: Action::Replace, .. }) => Some("replace"),
            Self::Remove(Removal { disposal: Disposal::Delete, .. }) => Some("delete"),
            Self::Remove(Removal { disposal: Disposal::Orphan, .. }) => Some("orphan"),
            _ => None,
        }
    }
}

/// Such as `2 to create, 1 to delete`.
pub(crate) fn summary(steps: &[Step]) -> String {
    count(steps.iter().filter_map(Step::verb))
}

pub(crate) fn count(verbs: impl Iterator<Item = &'static str>) -> String {
    let mut counts = BTreeMap::new();
    verbs.for_each(|verb| *counts.entry(verb).or_insert(0) += 1);
    let parts: Vec<_> = counts.iter().map(|(verb, count)| format!("{count} to {verb}")).collect();
    if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
}

pub(crate) fn order(steps: &[Step], config: &Config) -> Result<Graph, Error> {
    let changes: Vec<_> = steps
        .iter()
        .map(|step| match step {
            Step::Upsert(upsert) => {
                Change { operation: Operation::Upsert, key: step.key(), object: &upsert.desired.body }
            }
            Step::Remove(removal) => {
                Change { operation: Operation::Delete, key: step.key(), object: &removal.found.live }
            }
        })
        .collect();
    Graph::build(&changes, config)
}
