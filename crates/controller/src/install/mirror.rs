//! What an install's status says about its App.

use davit_api::App;
use kube::ResourceExt;

use super::desired::VERSION_ANNOTATION;
use crate::app::spec_digest;
use crate::status::{Hold, State, Verdict};

/// The App's verdict on its current spec. One on an earlier spec never counts.
pub(super) fn current_verdict(app: &App) -> Option<Verdict> {
    let status = app.status.as_ref()?;
    let only_put_on_hold =
        || Hold::of(app.spec.paused, app.spec.canceled).is_some() && status.run.spec_digest == spec_digest(&app.spec);
    let is_current = status.run.summary.observed_generation == app.metadata.generation || only_put_on_hold();
    Verdict::read(&status.run.summary).filter(|_| is_current)
}

pub(super) fn running_version(app: &App) -> Option<String> {
    let recorded =
        app.status.as_ref().map(|status| status.package_version.clone()).filter(|version| !version.is_empty());
    // kapp-controller records no version, so there a success stands for the version in the annotation.
    let from_kapp_controller = || {
        let succeeded = matches!(current_verdict(app)?.state, State::Succeeded(_));
        app.annotations().get(VERSION_ANNOTATION).filter(|_| succeeded).cloned()
    };
    recorded
        .or_else(|| app.status.as_ref().filter(|status| status.run.spec_digest.is_empty()).and(from_kapp_controller()))
}

pub(super) fn while_installed(app: Option<&App>) -> Verdict {
    let working = |detail: &str| Verdict::from(State::Working(detail.to_owned()));
    let Some(app) = app else { return working("") };
    let verdict = current_verdict(app).unwrap_or_else(|| working(""));
    match verdict.state {
        State::DeleteFailed(failure) => State::Failed(failure.during("The App is being deleted")).into(),
        _ if app.metadata.deletion_timestamp.is_some() => working("waiting for the App's deletion, to create it again"),
        State::Succeeded(_) => {
            let detail = running_version(app).map(|version| format!("Version {version} is running"));
            Verdict { state: State::Succeeded(detail.unwrap_or_default()), ..verdict }
        }
        _ => verdict,
    }
}

pub(super) fn while_deleting(app: Option<&App>) -> Verdict {
    match app.and_then(current_verdict).map(|verdict| verdict.state) {
        Some(state @ (State::Deleting(_) | State::DeleteFailed(_))) => state.into(),
        _ => State::Deleting(String::new()).into(),
    }
}
