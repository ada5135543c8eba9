//! Decides about the objects in a chart's `crds/`, which several Apps may bring. No I/O.

use serde_json::Value;

use super::CRD_OF;
use super::placed::Placed;
use crate::object::{self, ANNOTATIONS, Object};
use crate::plan::crd_safety::{dropped_version, serves};
use crate::plan::leaving::deployer;
use crate::policy::Policy;
use crate::{Error, digest};

const DIGEST: &str = "davit.dev/crd-digest";

/// A CRD to create or to update.
pub(crate) struct CrdWrite {
    pub crd: Placed,
    pub live: Option<Value>,
}

impl CrdWrite {
    pub(crate) fn verb(&self) -> &'static str {
        if self.live.as_ref().is_some_and(|live| !live.is_terminating()) { "update" } else { "create" }
    }
}

pub(crate) fn mark(crd: &mut Placed, owner: &str) {
    // The digest is not keyed, so it must not cover a Secret.
    let digest = if crd.key.is(crate::names::SECRET) { 0 } else { digest::of_json(&crd.body) };
    object::set(&mut crd.body, ANNOTATIONS, DIGEST, format!("{digest:016x}"));
    object::set(&mut crd.body, ANNOTATIONS, CRD_OF, owner);
}

/// Whether a chart with this very content wrote `live`, of which the metadata is enough.
pub(crate) fn is_current(crd: &Placed, live: &Value) -> bool {
    live.annotation(DIGEST) == crd.body.annotation(DIGEST)
}

/// Why `live` stays as it is. Where another App or tool wrote it last, it may only gain: an older chart must not take
/// fields from those who use a newer one.
pub(crate) fn reason_to_leave(crd: &Placed, live: &Value, policy: &Policy) -> Result<Option<String>, Error> {
    let is_own = match deployer(&crd.key, live) {
        Some(owner) if owner != policy.label_value => return Ok(Some("another App deploys it".into())),
        Some(_) => true,
        None => live.annotation(CRD_OF) == crd.body.annotation(CRD_OF),
    };
    match dropped_version(&crd.body, live) {
        Some(version) if is_own => {
            Err(Error::StoredVersionDropped { crd: live.name().into(), version: version.into() })
        }
        _ if is_own => Ok(None),
        dropped => {
            let lost = dropped.map(|version| format!("version {version}")).or_else(|| first_loss(&crd.body, live));
            let writer = live.annotation(CRD_OF).map_or("someone else".into(), |app| format!("App {app}"));
            let way_out =
                format!("to update it, annotate it {CRD_OF}={}", crd.body.annotation(CRD_OF).unwrap_or_default());
            Ok(lost.map(|lost| {
                format!("{writer} wrote it, and the chart's lacks {lost}; {way_out} before the next change")
            }))
        }
    }
}

/// A served version, a field or a value that `live` has, and `desired` has not.
fn first_loss(desired: &Value, live: &Value) -> Option<String> {
    live["spec"]["versions"].items().iter().filter(|version| version["served"] == true).find_map(|version| {
        let name = version["name"].text();
        let mut own = desired["spec"]["versions"].items().iter();
        match own.find(|own| own["name"] == name).filter(|_| serves(desired, name)) {
            None => Some(format!("version {name}")),
            Some(own) => lost_field(&own["schema"]["openAPIV3Schema"], &version["schema"]["openAPIV3Schema"])
                .map(|path| format!("{name}{path}")),
        }
    })
}

fn lost_field(desired: &Value, live: &Value) -> Option<String> {
    const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
    let is_open = desired[OPEN] == true;
    let allows = |value: &Value| desired["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
    if live[OPEN] == true && !is_open {
        return Some(".*".into());
    } else if let Some(value) = live["enum"].items().iter().find(|value| !allows(value)) {
        return Some(format!("={value}"));
    }
    let named = live["properties"].entries().map(|(key, inner)| (key.as_str(), &desired["properties"][key], inner));
    let unnamed = ["items", "additionalProperties"].into_iter().map(|key| ("*", &desired[key], &live[key]));
    named.chain(unnamed.filter(|(_, _, inner)| inner.is_object())).find_map(|(key, own, inner)| match own {
        Value::Null => (!is_open).then(|| format!(".{key}")),
        own => lost_field(own, inner).map(|rest| format!(".{key}{rest}")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(version: &str, spec: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
        json!({"spec": {"versions": [{"name": version, "served": true, "schema": schema}]}})
    }

    #[test]
    fn a_loss_is_a_version_a_field_or_a_value_that_the_chart_lacks() {
        let fields = |inner: Value| json!({"properties": {"list": {"items": {"properties": inner}}}});
        let live = crd("v1", fields(json!({"a": {"enum": [1, 2]}, "b": {}})));
        let loss = |desired: Value| first_loss(&desired, &live).unwrap_or_default();
        assert_eq!(loss(crd("v1", fields(json!({"a": {"enum": [1, 2, 3]}, "b": {}, "c": {}})))), "");
        assert_eq!(loss(crd("v1", json!({"x-kubernetes-preserve-unknown-fields": true}))), "");
        assert_eq!(loss(crd("v1", fields(json!({"a": {}})))), "v1.spec.list.*.b");
        assert_eq!(loss(crd("v1", fields(json!({"a": {"enum": [1]}, "b": {}})))), "v1.spec.list.*.a=2");
        assert_eq!(loss(crd("v2", json!({}))), "version v1");
    }
}
