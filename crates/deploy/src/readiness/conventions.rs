//! The readiness of a custom object that has no rule, by the status conventions that kstatus reads.

use std::time::Duration;

use serde_json::Value;

use super::Readiness::{self, Failed, Ready, Waiting};
use super::describe;
use crate::object::Object;

/// For a controller that is expected to report: its kind's schema says so, or it has dated its reports before.
const LONG: Duration = Duration::from_secs(15);
/// Where the schema does not say what a status holds.
const MEDIUM: Duration = Duration::from_secs(5);
/// For a controller that is known to be there, and may have nothing to add.
const SHORT: Duration = Duration::from_secs(2);

pub(super) fn judge(live: &Value) -> Readiness {
    let holding = |kind| live.condition(kind).filter(|condition| condition["status"] == "True");
    if is_unreported(live) {
        Ready
    } else if let Some(waiting) = behind(live) {
        waiting
    } else if let Some(stalled) = holding("Stalled") {
        Failed(describe(stalled))
    } else {
        let unready = live.condition("Ready").filter(|condition| condition["status"] != "True");
        holding("Reconciling").or(unready).map_or(Ready, |condition| Waiting(describe(condition)))
    }
}

/// Nobody has written the status, so all that is in it are the schema's defaults, such as `observedGeneration: -1`.
fn is_unreported(live: &Value) -> bool {
    let managers = live["metadata"]["managedFields"].items();
    !managers.is_empty()
        && managers.iter().all(|it| it["subresource"] != "status" && it["fieldsV1"]["f:status"].is_null())
}

/// A status that names no generation is not behind.
pub(super) fn behind(live: &Value) -> Option<Readiness> {
    let generation = live["metadata"]["generation"].as_i64()?;
    (observed(&live["status"])? < generation)
        .then(|| Waiting(format!("its controller has not yet seen generation {generation}")))
}

/// Some kinds, such as Argo's Rollout, write it as text.
fn observed(report: &Value) -> Option<i64> {
    let generation = &report["observedGeneration"];
    generation.as_i64().or_else(|| generation.text().parse().ok())
}

/// Why a status that shows nothing wrong may not be its controller's last word on a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Silence {
    /// The object is new, and nothing has reported on it.
    Total,
    /// Its condition Ready is about an earlier generation.
    Earlier,
    /// The status does not say what it is about.
    Undated,
}

impl Silence {
    pub(crate) fn of(live: &Value, is_new: bool) -> Option<Self> {
        let (status, generation) = (&live["status"], live["metadata"]["generation"].as_i64());
        if is_unreported(live) {
            return is_new.then_some(Self::Total);
        }
        let ready = live.condition("Ready");
        match observed(status).or_else(|| observed(ready?)) {
            Some(observed) => (Some(observed) < generation).then_some(Self::Earlier),
            // One that has had no report since an earlier run will get none now.
            None if status["conditions"].items().is_empty() => is_new.then_some(Self::Total),
            None => (ready.is_none() || generation > Some(1)).then_some(Self::Undated),
        }
    }

    /// How long it may last before the status is taken as it is. `schema` is the kind's, or null if that is unknown.
    pub(crate) fn patience(self, schema: &Value) -> Duration {
        let status = &schema["properties"]["status"];
        let declares = |field| status["properties"][field].is_object();
        let is_open = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
        match self {
            Self::Undated => SHORT,
            Self::Earlier => LONG,
            Self::Total if declares("conditions") || declares("observedGeneration") => LONG,
            Self::Total if schema.is_null() || is_open(if status.is_null() { schema } else { status }) => MEDIUM,
            Self::Total => Duration::ZERO,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Total => "no controller has reported on it",
            Self::Earlier => "its condition Ready is of an earlier generation",
            Self::Undated => "its controller may not have seen the change",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_of_defaults_is_silence_until_someone_writes_it() {
        let status = json!({"observedGeneration": -1, "conditions": [{"type": "Ready", "status": "Unknown"}]});
        let mut live =
            json!({"metadata": {"generation": 1, "managedFields": [{"manager": "davit"}]}, "status": status});
        assert!(matches!(judge(&live), Ready));
        assert_eq!([true, false].map(|is_new| Silence::of(&live, is_new)), [Some(Silence::Total), None]);
        live["metadata"]["managedFields"] =
            json!([{"manager": "davit"}, {"manager": "operator", "subresource": "status"}]);
        assert!(matches!(judge(&live), Waiting(_)));
    }
}
