//! What an install's status says about its App.

use davit_api::{App, PackageInstallStatus};
use davit_model::conditions::{Conditions, PAUSED, Pause, SyncState};
use davit_model::digest::spec_digest;
use davit_model::install::VERSION_ANNOTATION;
use kube::ResourceExt;

/// The App's conditions on its current spec. One on an earlier spec never counts.
pub(super) fn current_conditions(app: &App) -> Option<Conditions> {
    let status = app.status.as_ref()?;
    let only_put_on_hold =
        || Pause::of(app.spec.paused, app.spec.canceled).is_some() && status.run.spec_digest == spec_digest(&app.spec);
    let is_current = status.run.summary.observed_generation == app.metadata.generation || only_put_on_hold();
    Conditions::read(&status.run.summary).filter(|_| is_current)
}

pub(super) fn running_version(app: &App) -> Option<String> {
    let recorded =
        app.status.as_ref().map(|status| status.package_version.clone()).filter(|version| !version.is_empty());
    // kapp-controller records no version, so there a success stands for the version in the annotation.
    let from_kapp_controller = || {
        let succeeded = matches!(current_conditions(app)?.state, SyncState::Succeeded(_));
        app.annotations().get(VERSION_ANNOTATION).filter(|_| succeeded).cloned()
    };
    recorded
        .or_else(|| app.status.as_ref().filter(|status| status.run.spec_digest.is_empty()).and(from_kapp_controller()))
}

pub(super) fn while_installed(app: Option<&App>) -> Conditions {
    let working = |detail: &str| Conditions::from(SyncState::Working(detail.to_owned()));
    let Some(app) = app else { return working("") };
    let conditions = current_conditions(app).unwrap_or_else(|| working(""));
    match conditions.state {
        SyncState::DeleteFailed(failure) => SyncState::Failed(failure.during("The App is being deleted")).into(),
        _ if app.metadata.deletion_timestamp.is_some() => working("waiting for the App's deletion, to create it again"),
        SyncState::Succeeded(_) => {
            let detail = running_version(app).map(|version| format!("Version {version} is running"));
            Conditions { state: SyncState::Succeeded(detail.unwrap_or_default()), ..conditions }
        }
        _ => conditions,
    }
}

pub(super) fn while_deleting(app: Option<&App>) -> Conditions {
    match app.and_then(current_conditions).map(|conditions| conditions.state) {
        Some(state @ (SyncState::Deleting(_) | SyncState::DeleteFailed(_))) => state.into(),
        _ => SyncState::Deleting(String::new()).into(),
    }
}

/// Whether `new` only adds that work has begun, on an install that is new or was in order. Whoever waits for that work
/// must still be able to tell that it has not ended, by the generation or by the version that runs.
pub(super) fn is_mere_progress(stored: Option<&PackageInstallStatus>, new: &PackageInstallStatus) -> bool {
    let stored = stored.cloned().unwrap_or_default();
    let (before, Some(now)) = (Conditions::read(&stored.summary), Conditions::read(&new.summary)) else { return false };
    let before = before.unwrap_or_else(|| SyncState::Succeeded(String::new()).into());
    let has_begun = matches!((&before.state, &now.state), (SyncState::Succeeded(_), SyncState::Working(_)));
    let has_other_target =
        stored.summary.observed_generation != new.summary.observed_generation || new.version != new.running_version;
    let is_paused = [&stored, new].iter().any(|status| status.summary.condition(PAUSED).is_some());
    // These are worked out anew on each pass, so nothing is lost while they wait.
    let expected = PackageInstallStatus {
        summary: new.summary.clone(),
        version: new.version.clone(),
        last_attempted_version: new.last_attempted_version.clone(),
        observed_set_digest: new.observed_set_digest.clone(),
        sync_period: new.sync_period.clone(),
        available: new.available.clone(),
        ..stored
    };
    has_begun
        && has_other_target
        && !is_paused
        && (before.drifted, before.extra) == (now.drifted, now.extra)
        && expected == *new
}
