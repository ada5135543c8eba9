//! An install, App, repository or InstallSet in one line, small enough to keep for a whole cluster.

use davit_api::{App, InstallSet, PackageInstall, PackageRepository};
use davit_model::Reason;
use davit_model::conditions::READY;
use davit_model::upgrades::Hold;
use kube::ResourceExt;

use crate::changes::counts;
use crate::repository::Repository;
use crate::rollout::awaited_approval;
use crate::subject::{InstallState, Subject, state_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    #[default]
    Install,
    App,
    Repository,
    InstallSet,
}

/// What a change waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A person has to accept what this describes.
    Approval(String),
    /// It goes out by itself, when this says.
    Time(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub version: String,
    /// A newer version, and what keeps the install from it.
    pub newer: Option<(String, String)>,
    pub state: InstallState,
    pub paused: bool,
    pub awaited: Option<Awaited>,
    /// Empty if all is well.
    pub message: String,
}

impl Entry {
    pub(crate) fn unreadable(kind: EntryKind, namespace: String, name: String) -> Self {
        let message = "it has a field that davit cannot read".to_owned();
        Self { kind, namespace, name, state: InstallState::Failed, message, ..Self::default() }
    }

    fn of_subject(kind: EntryKind, subject: Subject) -> Self {
        let awaited = subject.pending_plan().map(|plan| match Hold::of(plan) {
            Some(hold) if subject.reason() != Some(Reason::AwaitingApproval) => Awaited::Time(hold.to_string()),
            _ => Awaited::Approval(counts(plan.create, plan.update, plan.delete, plan.orphan)),
        });
        let message = match subject.state() {
            InstallState::Ready => subject.remarks().next().map(|it| format!("{}: {}", it.kind, it.message)),
            _ => Some(subject.message().to_owned()),
        };
        Self {
            kind,
            package: subject.package().into(),
            version: subject.running_version().into(),
            newer: newer(subject.available()),
            state: subject.state(),
            paused: subject.is_paused(),
            awaited,
            message: message.unwrap_or_default(),
            namespace: subject.namespace,
            name: subject.name,
        }
    }
}

fn newer(available: Option<&davit_api::Available>) -> Option<(String, String)> {
    available.filter(|it| it.reason.is_some()).map(|it| (it.newest.clone(), it.message.clone()))
}

impl From<PackageInstall> for Entry {
    fn from(install: PackageInstall) -> Self {
        let (namespace, name) = (install.namespace().unwrap_or_default(), install.name_any());
        Self::of_subject(EntryKind::Install, Subject { namespace, name, install: Some(install), app: None })
    }
}

impl From<App> for Entry {
    fn from(app: App) -> Self {
        let (namespace, name) = (app.namespace().unwrap_or_default(), app.name_any());
        Self::of_subject(EntryKind::App, Subject { namespace, name, install: None, app: Some(app) })
    }
}

impl From<PackageRepository> for Entry {
    fn from(repository: PackageRepository) -> Self {
        let status = Repository(repository).status();
        Self {
            kind: EntryKind::Repository,
            namespace: status.namespace,
            name: status.name,
            state: status.state,
            paused: status.paused,
            message: if status.state == InstallState::Ready { String::new() } else { status.message },
            ..Self::default()
        }
    }
}

impl From<InstallSet> for Entry {
    fn from(set: InstallSet) -> Self {
        let status = set.status.as_ref().filter(|it| it.summary.observed_generation == set.metadata.generation);
        let ready = status.and_then(|status| status.summary.condition(READY));
        let state = state_of(status.map(|it| &it.summary), set.metadata.deletion_timestamp.is_some());
        let message = ready.map_or("waiting for the controller to see it", |ready| &ready.message);
        let stage = awaited_approval(&set).ok().filter(|_| status.is_some());
        Self {
            kind: EntryKind::InstallSet,
            namespace: set.namespace().unwrap_or_default(),
            name: set.name_any(),
            package: set.spec.template.spec.source_name().into(),
            version: set.status.as_ref().map(|it| it.version.clone()).unwrap_or_default(),
            newer: newer(set.status.as_ref().and_then(|it| it.available.as_ref())),
            state,
            paused: set.spec.paused,
            awaited: stage.map(|it| Awaited::Approval(format!("stage {}", it.stage))),
            message: if state == InstallState::Ready { String::new() } else { message.to_owned() },
        }
    }
}
