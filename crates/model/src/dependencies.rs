//! When an install meets a dependency. The controller and the CLI both go by these rules.

use davit_api::version::{Range, Version, parse_tag};
use davit_api::{App, AppStatus, InstallOffer, PackageInstall, Phase, Summary};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::ObjectMeta;

use crate::Reason;
use crate::app::{AppState, Release};
use crate::conditions::{Conditions, SyncState};

/// What the rules read of an install.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provider {
    pub namespace: String,
    pub name: String,
    pub ref_name: String,
    pub running: Option<Version>,
    selected: Option<Version>,
    /// The controller has yet to report on it.
    is_new: bool,
    offer_to: Vec<String>,
}

/// How a dependent comes to rely on a provider, the nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    SameNamespace,
    Offered,
    /// Only if the dependent's account may get the install.
    IfReadable,
}

impl Provider {
    pub fn at(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    pub fn named(meta: &ObjectMeta) -> Self {
        Self::at(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    pub fn is_offered(&self) -> bool {
        !self.offer_to.is_empty()
    }

    pub fn reach_from(&self, namespace: &str) -> Reach {
        if self.namespace == namespace {
            Reach::SameNamespace
        } else if self.offer_to.iter().any(|offered| offered == "*" || offered == namespace) {
            Reach::Offered
        } else {
            Reach::IfReadable
        }
    }

    /// The question that decides [`Reach::IfReadable`]. A provider that is no install is an App.
    pub fn access_review(&self, is_install: bool, namespace: &str, account: &str) -> SubjectAccessReview {
        let (group, resource) =
            if is_install { ("packaging.carvel.dev", "packageinstalls") } else { ("kappctrl.k14s.io", "apps") };
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{account}")),
            groups: Some(groups.map(Into::into).into()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some("get".into()),
                group: Some(group.into()),
                resource: Some(resource.into()),
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        SubjectAccessReview { spec, ..SubjectAccessReview::default() }
    }

    pub fn runs(&self, range: &Range) -> bool {
        self.running.as_ref().is_some_and(|version| range.accepts(version))
    }

    /// Whether it runs a version in range or is on its way to one, so that nobody should install another.
    pub fn suits(&self, range: &Range) -> bool {
        self.is_new || self.runs(range) || self.selected.as_ref().is_some_and(|version| range.accepts(version))
    }
}

impl From<&PackageInstall> for Provider {
    fn from(install: &PackageInstall) -> Self {
        let status = install.status.as_ref();
        let ref_name = install.spec.package_ref.as_ref().map(|it| it.ref_name.clone()).unwrap_or_default();
        // A chart has no refName, and so can pass for no package.
        let may_offer = ref_name == status.map_or("", |status| status.offered_package.as_str());
        Self {
            ref_name,
            running: status.and_then(|status| parse_tag(&status.running_version)),
            selected: status.and_then(|status| parse_tag(&status.version)),
            is_new: status.is_none_or(|status| status.summary.conditions.is_empty() && status.version.is_empty()),
            offer_to: if may_offer { install.spec.offer_to.clone() } else { Vec::new() },
            ..Self::named(&install.metadata)
        }
    }
}

impl From<&InstallOffer> for Provider {
    fn from(InstallOffer { metadata, spec }: &InstallOffer) -> Self {
        Self {
            ref_name: spec.ref_name.clone(),
            running: parse_tag(&spec.running_version),
            selected: parse_tag(&spec.version),
            offer_to: spec.namespaces.clone(),
            ..Self::named(metadata)
        }
    }
}

/// Whether a dependent may go ahead, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It runs a healthy version, even if a newer one waits, was refused or was rolled back.
    Usable,
    NotReady,
    Failed,
    Deleting,
}

impl Standing {
    /// By the conditions alone.
    pub fn shown(meta: &ObjectMeta, summary: Option<&Summary>) -> Self {
        match current(meta, summary).and_then(Summary::phase) {
            _ if meta.deletion_timestamp.is_some() => Self::Deleting,
            Some(Phase::ReconcileSucceeded) => Self::Usable,
            Some(Phase::ReconcileFailed) => Self::Failed,
            _ => Self::NotReady,
        }
    }

    pub fn of_app(app: &App) -> Self {
        let summary = app.status.as_ref().map(|status| &status.run.summary);
        let is_still = is_at_rest(&app.metadata, summary, app.spec.paused || app.spec.canceled);
        match Self::shown(&app.metadata, summary) {
            Self::NotReady | Self::Failed if is_still && app.status.as_ref().is_some_and(is_healthy) => Self::Usable,
            shown => shown,
        }
    }

    /// `app` is the standing of its App, if it has one. The install's status follows the App's a moment later.
    pub fn of_install(install: &PackageInstall, app: Option<Self>) -> Self {
        let summary = install.status.as_ref().map(|status| &status.summary);
        let has_run = install.status.as_ref().is_some_and(|status| !status.running_version.is_empty());
        let is_still = || is_at_rest(&install.metadata, summary, install.spec.paused || install.spec.canceled);
        match (Self::shown(&install.metadata, summary), app) {
            (Self::Usable, Some(app)) => app,
            (Self::NotReady | Self::Failed, Some(Self::Usable)) if has_run && is_still() => Self::Usable,
            (shown, _) => shown,
        }
    }
}

fn current<'a>(meta: &ObjectMeta, summary: Option<&'a Summary>) -> Option<&'a Summary> {
    summary.filter(|summary| summary.observed_generation == meta.generation)
}

/// Whether the current spec has been seen, and no run is on its way to change anything.
fn is_at_rest(meta: &ObjectMeta, summary: Option<&Summary>, is_paused: bool) -> bool {
    let conditions = current(meta, summary).and_then(Conditions::read);
    conditions.is_some_and(|conditions| is_paused || !matches!(conditions.state, SyncState::Working(_)))
}

/// Whether the objects are those of the last good render, and were ready when they were last looked at.
fn is_healthy(status: &AppStatus) -> bool {
    match AppState::read(status).release {
        Release::Absent | Release::Applying(_) | Release::RollingBack { .. } => false,
        Release::Failed(attempt) => attempt.good.is_some() && status.healthy == Some(true),
        // Release 0.1.0 kept no such record.
        Release::Deployed { .. } | Release::RolledBack { .. } => status.healthy.unwrap_or_else(|| {
            let reason =
                status.run.summary.condition(crate::conditions::READY).and_then(|it| Reason::named(&it.reason));
            !reason.is_some_and(is_ill_health)
        }),
    }
}

/// Whether a sync that ends for this reason has found an object that is not ready.
pub fn is_ill_health(reason: Reason) -> bool {
    matches!(reason, Reason::ObjectFailed | Reason::WaitTimedOut | Reason::Unhealthy)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(phase: &str, reason: &str, more: Value) -> Value {
        let conditions =
            json!([{"type": phase, "status": "True"}, {"type": "Ready", "status": "False", "reason": reason}]);
        let mut status = json!({"observedGeneration": 2, "conditions": conditions});
        more.as_object().unwrap().iter().for_each(|(key, value)| status[key] = value.clone());
        status
    }

    fn resource<K: serde::de::DeserializeOwned>(generation: i64, spec: Value, status: Value) -> K {
        let metadata = json!({"name": "db", "namespace": "platform", "generation": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn an_app_is_usable_unless_it_is_installing_changing_or_unhealthy() {
        let (good, bad) = (json!({"applied": true, "digest": "a"}), json!({"failed": true, "digest": "b"}));
        let deployed = |healthy: Value| json!({"render": good, "healthy": healthy});
        let attempt = |healthy: Value| json!({"render": bad, "lastGoodRender": good, "healthy": healthy});
        let undone = |completed| json!({"render": good, "rollback": {"completed": completed}, "healthy": true});
        for (phase, reason, more, expected) in [
            ("Reconciling", "AwaitingApproval", deployed(json!(true)), Standing::Usable),
            ("Reconciling", "AwaitingApproval", deployed(json!(false)), Standing::NotReady),
            ("Reconciling", "AwaitingApproval", json!({}), Standing::NotReady),
            ("Reconciling", "Reconciling", deployed(json!(true)), Standing::NotReady),
            ("ReconcileFailed", "FetchFailed", deployed(Value::Null), Standing::Usable),
            ("ReconcileFailed", "WaitTimedOut", deployed(Value::Null), Standing::Failed),
            ("ReconcileFailed", "ObjectRefused", attempt(json!(true)), Standing::Usable),
            ("ReconcileFailed", "ObjectRefused", attempt(json!(false)), Standing::Failed),
            ("ReconcileFailed", "ObjectRefused", attempt(Value::Null), Standing::Failed),
            ("ReconcileFailed", "RolledBack", undone(true), Standing::Usable),
            ("ReconcileFailed", "RollingBack", undone(false), Standing::Failed),
        ] {
            let status = status(phase, reason, more);
            assert_eq!(Standing::of_app(&resource(2, json!({}), status.clone())), expected, "{status}");
            assert_eq!(Standing::of_app(&resource(3, json!({}), status)), Standing::NotReady);
        }
        let paused = resource(2, json!({"paused": true}), status("Reconciling", "Reconciling", deployed(json!(true))));
        assert_eq!(Standing::of_app(&paused), Standing::Usable);
    }

    #[test]
    fn an_install_that_cannot_select_a_version_stands_as_its_own_app_does() {
        let lost = |running| {
            resource(2, json!({}), status("ReconcileFailed", "NoMatchingVersion", json!({"runningVersion": running})))
        };
        assert_eq!(Standing::of_install(&lost("1.0.0"), Some(Standing::Usable)), Standing::Usable);
        assert_eq!(Standing::of_install(&lost("1.0.0"), Some(Standing::NotReady)), Standing::Failed);
        assert_eq!(Standing::of_install(&lost("1.0.0"), None), Standing::Failed);
        assert_eq!(Standing::of_install(&lost(""), Some(Standing::Usable)), Standing::Failed);
    }

    #[test]
    fn an_offer_counts_only_for_the_package_that_the_controller_accepted() {
        let reach = |accepted: &str| {
            let spec = json!({"offerTo": ["*"], "packageRef": {"refName": "db.example.com"}});
            Provider::from(&resource::<PackageInstall>(1, spec, json!({"offeredPackage": accepted}))).reach_from("a")
        };
        let reaches = ["db.example.com", "other.example.com", ""].map(reach);
        assert_eq!(reaches, [Reach::Offered, Reach::IfReadable, Reach::IfReadable]);
    }

    #[test]
    fn an_offer_reaches_the_namespaces_that_it_names() {
        let provider = |to: Value| {
            let status = json!({"runningVersion": "1.0.0", "version": "2.0.0"});
            Provider::from(&resource::<PackageInstall>(1, json!({"offerTo": to}), status))
        };
        let reach = |to| ["platform", "a", "b"].map(|namespace| provider(json!([to])).reach_from(namespace));
        assert_eq!(reach("a"), [Reach::SameNamespace, Reach::Offered, Reach::IfReadable]);
        assert_eq!(reach("*"), [Reach::SameNamespace, Reach::Offered, Reach::Offered]);
        let suits = |range: &str| provider(json!([])).suits(&range.parse().unwrap());
        assert_eq!(["1.x", "2.x", "3.x"].map(suits), [true, true, false]);
    }
}
