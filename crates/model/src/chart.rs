//! An App's history as Helm would count it, and the renders that spare a chart from being rendered again.

use davit_api::{AppSpec, AppStatus, StoredRender};
use serde::{Deserialize, Serialize};

use crate::app::AppState;

/// What a chart is told as `.Release.Revision` and `.Release.IsUpgrade`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub revision: i64,
    pub is_upgrade: bool,
}

impl History {
    pub const INSTALL: Self = Self { revision: 1, is_upgrade: false };

    /// The upgrade that follows `revision`. A deploy that counted none was the first.
    pub fn after(revision: i64) -> Self {
        Self { revision: revision.max(1).saturating_add(1), is_upgrade: true }
    }
}

impl Default for History {
    fn default() -> Self {
        Self::INSTALL
    }
}

/// The arguments of one call of `lookup`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lookup {
    pub api_version: String,
    pub kind: String,
    /// Empty for all. A kind that has no namespace ignores it.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

impl Lookup {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

pub fn has_chart(spec: &AppSpec) -> bool {
    spec.template.iter().any(|step| step.helm_template.is_some())
}

/// The history for the App's next new render. A change that only awaits approval has not happened.
///
/// Until an install has succeeded, each try is an install: an upgrade's hooks and checks expect a release that works.
pub fn history(status: &AppStatus) -> History {
    let release = AppState::read(status).release;
    let is_installed = match release.in_force() {
        None => status.run.deploy.as_ref().is_some_and(|deploy| deploy.kapp.is_some()),
        Some(_) if release.good().is_some() => true,
        // Release 0.1.0 did not record whether its attempt followed a deploy by kapp-controller.
        Some(attempt) if attempt.revision == 0 => status.taken_over.is_some() || !status.package_version.is_empty(),
        Some(attempt) => attempt.is_upgrade,
    };
    if is_installed { History::after(release.in_force().map_or(0, |it| it.revision)) } else { History::INSTALL }
}

/// `good`, put in force again in place of `replaced`. To Helm, a rollback is a revision of its own.
pub fn restored(good: &StoredRender, replaced: &StoredRender) -> StoredRender {
    let latest = good.revision.max(replaced.revision);
    StoredRender { revision: if latest == 0 { 0 } else { History::after(latest).revision }, ..good.clone() }
}

/// The renders that an unchanged input would give again.
#[derive(Clone, Debug, Default)]
pub struct Held {
    pub in_force: Option<StoredRender>,
    pub pending: Option<StoredRender>,
    /// Only its digests and receipt are left, which is enough to go on refusing it.
    pub rejected: Option<StoredRender>,
}

impl Held {
    /// `refuses_rejected` is false where an input that was rolled back would be deployed again.
    pub fn of(status: &AppStatus, refuses_rejected: bool) -> Self {
        let AppState { release, proposal, .. } = AppState::read(status);
        let rejected = release.rejected().filter(|it| refuses_rejected && !it.render_digest.is_empty());
        let rejected = rejected.map(|it| StoredRender {
            digest: it.render_digest.clone(),
            input_digest: it.input_digest.clone(),
            receipt: it.receipt.clone(),
            ..StoredRender::default()
        });
        Self { in_force: release.in_force().cloned(), pending: proposal.map(|it| it.render), rejected }
    }

    pub fn all(&self) -> impl Iterator<Item = &StoredRender> {
        [&self.in_force, &self.pending, &self.rejected].into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn next(status: Value) -> (i64, bool) {
        let History { revision, is_upgrade } = history(&serde_json::from_value(status).unwrap());
        (revision, is_upgrade)
    }

    #[test]
    fn an_app_is_installed_until_that_has_succeeded() {
        let deploy = json!({"kapp": {"associatedResources": {"label": "kapp.k14s.io/app=1"}}});
        assert_eq!(next(json!({})), (1, false));
        assert_eq!(
            next(json!({"pendingPlan": {"create": 0, "update": 0, "delete": 0, "orphan": 0, "unverified": 0},
            "pendingRender": {"revision": 1}})),
            (1, false)
        );
        assert_eq!(next(json!({"deploy": deploy, "render": {"revision": 1, "failed": true}})), (1, false));
        assert_eq!(next(json!({"deploy": deploy, "render": {"failed": true}})), (1, false));
        assert_eq!(next(json!({"deploy": deploy, "render": {"revision": 1, "applied": true}})), (2, true));
    }

    #[test]
    fn what_others_deployed_is_upgraded() {
        let deploy = json!({"kapp": {"associatedResources": {"label": "kapp.k14s.io/app=1"}}});
        assert_eq!(next(json!({"deploy": deploy})), (2, true));
        assert_eq!(next(json!({"render": {"applied": true}})), (2, true));
        assert_eq!(next(json!({"render": {"failed": true}, "packageVersion": "1.0.0"})), (2, true));
        assert_eq!(next(json!({"render": {"revision": 2, "isUpgrade": true, "failed": true}})), (3, true));
    }

    #[test]
    fn failed_upgrades_and_rollbacks_count() {
        let good = json!({"revision": 1, "applied": true});
        assert_eq!(next(json!({"render": {"revision": 2, "failed": true}, "lastGoodRender": good})), (3, true));
        let at = |revision| StoredRender { revision, ..StoredRender::default() };
        assert_eq!([(1, 4), (0, 2), (0, 0)].map(|(good, bad)| restored(&at(good), &at(bad)).revision), [5, 3, 0]);
    }
}
