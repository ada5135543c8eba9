//! A hook as it is written to the cluster, and the mark that says which run made it.

use std::sync::Arc;

use davit_model::app::hooks::HookStep;
use serde_json::Value;

use super::HOOK_OF;
use crate::api::Resource;
use crate::object::{self, ANNOTATIONS, METADATA, Object};
use crate::policy::Policy;
use crate::render::{check_shape, normalise, place, strip_nulls};
use crate::{Error, ObjectRef, Target, digest, names};

/// `<id>/<event>/<index>/<failures>`, of the step that made the object.
pub(crate) const HOOK_RUN: &str = "davit.dev/hook-run";
const TTL: &str = "ttlSecondsAfterFinished";
/// A Job that Kubernetes removes as it finishes would take its result along. It gets its own time back once that is
/// on record.
const HELD_SECONDS: u64 = 24 * 60 * 60;

/// An object outside the inventory, in its namespace and in the form in which it is stored.
pub(crate) struct Placed {
    pub key: ObjectRef,
    pub resource: Arc<Resource>,
    pub body: Value,
}

impl Placed {
    pub(crate) fn new(
        mut body: Value,
        resource: Arc<Resource>,
        target: &Target,
        policy: &Policy,
    ) -> Result<Self, Error> {
        check_shape(&body, 0)?;
        place(&mut body, &resource, &target.default_namespace, policy)
            .map_err(|problem| Error::manifest(ObjectRef::of(&body), problem))?;
        let key = resource.key(&body);
        normalise(&mut body, &resource).map_err(|problem| Error::manifest(&key, problem))?;
        if names::is_kubernetes_group(&key.group) {
            strip_nulls(&mut body);
        }
        Ok(Self { key, resource, body })
    }

    /// Helm waits for these to finish, and for no other kind.
    pub(crate) fn runs(&self) -> bool {
        self.key.is(names::JOB) || self.key.is(names::POD)
    }

    /// What to write. Only an object with a mark is deleted by its policy afterwards.
    pub(crate) fn marked(&self, owner: &str, mark: Option<&Mark>) -> Value {
        let mut body = self.body.clone();
        object::set(&mut body, ANNOTATIONS, HOOK_OF, owner);
        if let Some(mark) = mark {
            object::set(&mut body, ANNOTATIONS, HOOK_RUN, format!("{}{}", mark.hook, mark.failures));
        }
        if self.key.is(names::JOB) && body["spec"][TTL].as_u64().is_some_and(|seconds| seconds < HELD_SECONDS) {
            object::set(&mut body, &["spec"], TTL, HELD_SECONDS);
        }
        body
    }

    /// The merge patch that gives a Job its own time to live back, if it has another.
    pub(crate) fn own_lifetime(&self, live: &Value) -> Option<Value> {
        let own = &self.body["spec"][TTL];
        let is_held = self.key.is(names::JOB) && own.is_u64() && *own != live["spec"][TTL];
        is_held.then(|| serde_json::json!({"metadata": {"uid": live.uid()}, "spec": {TTL: own}}))
    }
}

/// Names one try at one hook.
pub(crate) struct Mark {
    /// The same for each try.
    hook: String,
    failures: u32,
}

impl Mark {
    pub(crate) fn of(step: &HookStep, index: usize) -> Self {
        Self { hook: format!("{}/{}/{index}/", step.id, step.event), failures: step.failures }
    }

    fn try_of<'a>(&self, live: &'a Value) -> Option<&'a str> {
        live.annotation(HOOK_RUN)?.strip_prefix(&self.hook)
    }

    /// Whether any try at this hook made `live`.
    pub(crate) fn made(&self, live: &Value) -> bool {
        self.try_of(live).is_some()
    }

    /// Whether a try whose failure is on record made it.
    pub(crate) fn made_earlier(&self, live: &Value) -> bool {
        self.try_of(live).is_some_and(|failures| failures != self.failures.to_string())
    }

    /// A run that is resumed has to find the object again, so the server must not choose its name.
    pub(crate) fn name(&self, hook: &mut Value) {
        if hook.name().is_empty()
            && let Some(Value::String(prefix)) = object::take(hook, METADATA, "generateName")
        {
            let prefix: String = prefix.chars().take(55).collect();
            object::set(hook, METADATA, "name", format!("{prefix}{:08x}", digest::of_parts(&[&self.hook]) >> 32));
        }
    }
}

/// How the cluster serves the object's kind, which a CRD may have defined a moment ago.
pub(crate) async fn resource_of(object: &Value, target: &Target) -> Result<Arc<Resource>, Error> {
    check_shape(object, 0)?;
    let (api_version, kind) = (object.api_version(), object.kind());
    let found = target.cluster.discovery().awaited_resource(api_version, kind).await;
    let found = found.map_err(|refusal| refusal.during(format!("look up the kind {kind} in {api_version}")))?;
    found.ok_or_else(|| Error::UnknownKind { object: ObjectRef::of(object).into(), api_version: api_version.into() })
}
