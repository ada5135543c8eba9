//! What a chart has beside its ordinary objects: hooks, and the CRDs in `crds/`.
//!
//! Neither is in the inventory or carries the App's label, so neither is watched, repaired or pruned. These modules
//! decide, and `run/hook.rs` and `run/chart_crds.rs` write.

pub(crate) mod chart;
pub(crate) mod crds;
pub(crate) mod existing;
pub(crate) mod placed;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use davit_model::app::hooks::HookStep;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use crate::api::{Api, Resource};
use crate::object::Object;
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::render::normalise;
use crate::run::{Ledger, Run};
use crate::state::{Entry, Inventory, StateMap};
use crate::{Error, Options, Progress, Target, names};

/// The App whose hook an object is, or whose chart last wrote a CRD.
pub(crate) const HOOK_OF: &str = "davit.dev/hook-of";
pub(crate) const CRD_OF: &str = "davit.dev/crd-of";

/// As those annotations name the App.
pub(crate) fn owner_name(target: &Target) -> String {
    format!("{}/{}", target.state_namespace, target.app.name)
}

/// The hooks of one render.
pub struct Hooks {
    pub(crate) all: Vec<Value>,
    /// The group, kind and name of each ordinary object.
    ordinary: HashSet<[String; 3]>,
    secrets: Vec<Value>,
}

impl Hooks {
    /// `documents` are the rest of the render.
    pub fn new(all: Vec<Value>, documents: &[Value]) -> Self {
        let objects = || documents.iter().flat_map(|document| document["items"].items().iter().chain([document]));
        Self { ordinary: objects().map(identity).collect(), secrets: secrets_among(objects().chain(&all)), all }
    }

    /// Charts give a hook its own copy of an account or a Secret, under the same name.
    pub(crate) fn has_ordinary_twin(&self, hook: &Value) -> bool {
        self.ordinary.contains(&identity(hook))
    }

    /// Runs one hook to its end, or deletes those of an event as their policy says. Any step can be cut off and taken
    /// again. `is_resumed` says that earlier steps of the event were taken by another run.
    pub async fn take(
        &self,
        (step, is_resumed): (&HookStep, bool),
        target: Target,
        options: &Options,
        slots: Arc<Semaphore>,
        progress: watch::Sender<Progress>,
    ) -> Result<(), Error> {
        target.cluster.unanswered().until_none(&target.app).await;
        let label_value = target.known.as_ref().map_or("", |known| &known.label_value);
        let policy = Arc::new(Policy::without_render(options, label_value));
        let redactor = Redactor::new(&options.secrecy, &self.all);
        let redactor = Arc::new(redactor.also_hiding(&self.secrets));
        let (tracker, ledger) = (target.cluster.tracker(&target.app), Ledger::new(progress, Inventory::default()));
        let run = Run::new(target, tracker, policy, redactor.clone(), slots, ledger, &[]);
        let result = run.take_hook_step(self, step, is_resumed).await.map_err(|error| redactor.clean_error(error));
        result.inspect_err(|error| run.ledger.log(&format!("error: {error}")))
    }
}

/// Ends a change whose plan was executed [before hooks](crate::Plan::before_hooks), once those have succeeded.
pub async fn confirm_change(target: Target) -> Result<(), Error> {
    let mut state = StateMap::load(&target).await?;
    let Some(mut inventory) = state.inventory.clone() else { return Ok(()) };
    inventory.values_mut().for_each(Entry::succeeded);
    state.save(&Api::writing_for(&target), inventory, &BTreeMap::new()).await
}

fn identity(object: &Value) -> [String; 3] {
    [object.group(), object.kind(), object.name()].map(String::from)
}

/// In the form in which they are stored.
fn secrets_among<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<Value> {
    let resource = Resource::well_known(names::SECRET);
    let stored = |secret: &Value| {
        let mut secret = secret.clone();
        // One that is malformed is refused when it is applied, and its message shows no value.
        let _ = normalise(&mut secret, &resource);
        secret
    };
    objects.filter(|object| object.is(names::SECRET)).map(stored).collect()
}
