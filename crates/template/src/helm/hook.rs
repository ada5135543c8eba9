//! Helm's hook annotations.

use serde_json::Value;

pub(super) const EVENTS: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Pre,
    Post,
}

impl Phase {
    /// `None` for a hook that is never deployed.
    ///
    /// One render serves for install and upgrade alike. The install event decides, because a hook such as
    /// `post-install,pre-upgrade` needs the release to be there, and would wait for ever ahead of a first install.
    pub(super) fn of(events: &str) -> Option<Self> {
        let phases = [
            ("pre-install", Self::Pre),
            ("post-install", Self::Post),
            ("pre-upgrade", Self::Pre),
            ("post-upgrade", Self::Post),
        ];
        let listed = |event: &str| events.split(',').any(|given| given.trim().eq_ignore_ascii_case(event));
        phases.into_iter().find_map(|(event, phase)| listed(event).then_some(phase))
    }
}

/// A hook's stage. Hooks go in this order, and those that compare equal go together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stage {
    pub(super) phase: Phase,
    weight: i64,
    /// The name of a Job or Pod. These run one at a time, after the other hooks of their weight.
    pub(super) runs: Option<String>,
}

impl Stage {
    pub(super) fn of(object: &Value) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        let phase = Phase::of(annotations[EVENTS].as_str()?)?;
        // To Helm, a weight that is no integer is 0.
        let weight = annotations[WEIGHT].as_str().and_then(|weight| weight.parse().ok()).unwrap_or(0);
        let runs = matches!(group_and_kind(object), ("batch", "Job") | ("", "Pod")).then(|| name(object).to_owned());
        Some(Self { phase, weight, runs })
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn group_and_kind(object: &Value) -> (&str, &str) {
    (text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group), text(&object["kind"]))
}
