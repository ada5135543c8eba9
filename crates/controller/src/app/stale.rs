//! Shows the workloads whose Pods are from before a change to a ConfigMap or Secret that they read.

use davit_deploy::ObjectRef;
use davit_model::conditions::{ExtraCondition, RESTART_NEEDED};

use super::run::Run;

const NAMES_SHOWN: usize = 8;

pub(super) fn show(run: &mut Run<'_>, stale: &[ObjectRef]) {
    let extra = &mut run.conditions.extra;
    extra.retain(|condition| condition.kind != RESTART_NEEDED);
    if stale.is_empty() {
        return;
    }
    let mut names: Vec<_> = stale.iter().take(NAMES_SHOWN).map(ObjectRef::to_string).collect();
    names.extend(Some(stale.len() - names.len()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    let advice = match run.app.spec.restart_on_config_change {
        Some(true) => "Restart them",
        _ => "Restart them; spec.restartOnConfigChange does that for later changes",
    };
    let message =
        format!("Still running with the old content of a ConfigMap or Secret: {}. {advice}", names.join(", "));
    extra.push(ExtraCondition { kind: RESTART_NEEDED.into(), holds: true, reason: "ConfigChanged".into(), message });
}
