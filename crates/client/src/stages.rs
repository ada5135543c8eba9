//! The stages of a rollout with each of their targets, which an InstallSet's status only counts.

use std::collections::BTreeMap;

use davit_api::{InstallSet, PackageInstall, RolloutPhase, StageStatus, TargetCounts, Timestamp};
use davit_model::rollout::{self, Health, Record, SET_LABEL, TargetKind, health_of, stage_of};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::jiff;
use kube::api::{ListParams, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};

use crate::error::{Attempt, Result, Tolerate};
use crate::rollout::awaited_approval;
use crate::session::{Session, is_name, list_all};
use crate::subject::Subject;

/// Where the user may not list the cluster's installs, this many namespaces are asked one by one.
const NAMESPACES_ASKED: usize = 50;

type Installs = BTreeMap<(String, String), PackageInstall>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetState {
    Failed,
    Unreachable,
    Changing,
    /// Its turn has not come.
    Queued,
    Updated,
    /// The user may not read its install.
    Hidden,
}

pub struct Target {
    pub name: String,
    /// The namespace and name of its install, if there is one to see.
    pub install: Option<(String, String)>,
    pub running_version: String,
    pub state: TargetState,
    pub message: String,
    ready_since: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Ahead,
    AwaitingApproval,
    AtWork,
    SoakingUntil(Timestamp),
    Passed,
}

pub struct Stage {
    pub name: String,
    pub is_manual: bool,
    pub soak_seconds: i64,
    pub progress: Progress,
    pub counts: TargetCounts,
    pub targets: Vec<Target>,
}

pub struct Stages {
    pub stages: Vec<Stage>,
    /// The set's installs whose target no longer matches, or cannot be seen.
    pub others: Vec<Target>,
    /// What the user may not list, if that leaves targets out.
    pub limit: Option<String>,
}

impl Subject {
    /// The namespace and name of the InstallSet that writes it.
    pub fn install_set(&self) -> Option<(String, String)> {
        let install = self.install.as_ref().filter(|install| install.labels().contains_key(SET_LABEL))?;
        Record::of(install).map(|record| record.set).filter(|(namespace, name)| is_name(namespace) && is_name(name))
    }
}

impl Target {
    fn of(name: String, install: PackageInstall, kind: TargetKind, is_updated: bool) -> Self {
        let health = health_of(&install, kind);
        let state = match health {
            Health::Failed { .. } => TargetState::Failed,
            Health::Unreachable => TargetState::Unreachable,
            Health::Ready { .. } if is_updated => TargetState::Updated,
            Health::Ready { .. } | Health::Absent => TargetState::Queued,
            Health::Changing => TargetState::Changing,
        };
        let namespace = install.namespace().unwrap_or_default();
        let subject = Subject { namespace, name: install.name_any(), install: Some(install), app: None };
        Self {
            name,
            running_version: subject.running_version().to_owned(),
            state,
            message: subject.message().to_owned(),
            ready_since: if let Health::Ready { since } = health { Some(since) } else { None },
            install: Some((subject.namespace, subject.name)),
        }
    }

    fn without_install(name: String, state: TargetState, message: &str) -> Self {
        Self { name, install: None, running_version: String::new(), state, message: message.into(), ready_since: None }
    }
}

fn progress(set: &InstallSet, stage: &Stage) -> Progress {
    let Some((status, rollout)) = set.status.as_ref().and_then(|it| Some((it, it.rollout.as_ref()?))) else {
        return Progress::Ahead;
    };
    let has_passed = rollout.passed.get(&stage.name) == Some(&rollout.revision);
    // A stage that lapsed after it passed soaks again, from when its last install was Ready.
    let again =
        || stage.targets.iter().try_fold(0, |since, it| Some(it.ready_since?.max(since))).filter(|_| has_passed);
    let since = rollout.soaking_since.as_ref().map(Timestamp::unix_seconds).or_else(again);
    let until =
        since.filter(|since| *since > 0 && stage.soak_seconds > 0).map(|it| it.saturating_add(stage.soak_seconds));
    match rollout.phase {
        RolloutPhase::Complete | RolloutPhase::RolledBack => Progress::Passed,
        RolloutPhase::RollingBack if status.stage == stage.name => Progress::AtWork,
        RolloutPhase::RollingBack if stage.counts.updated == stage.counts.total => Progress::Passed,
        RolloutPhase::RollingBack => Progress::Ahead,
        _ if status.stage != stage.name && has_passed => Progress::Passed,
        _ if status.stage != stage.name => Progress::Ahead,
        _ if awaited_approval(set).is_ok() => Progress::AwaitingApproval,
        _ if rollout.started_stage != stage.name && !has_passed => Progress::Ahead,
        _ => match until.and_then(|until| jiff::Timestamp::from_second(until).ok()) {
            Some(until) => Progress::SoakingUntil(until.into()),
            None => Progress::AtWork,
        },
    }
}

impl Session {
    /// `None` if the user may not list them.
    async fn candidates(&self, kind: TargetKind) -> Result<Option<Vec<ObjectMeta>>> {
        let (client, params) = (self.client.clone(), ListParams::default());
        let listed = match kind {
            TargetKind::Namespace => {
                let listed = list_all(&Api::<PartialObjectMeta<Namespace>>::all(client), params).await;
                listed.map(|all| all.into_iter().map(|it| it.metadata).collect())
            }
            TargetKind::Cluster => {
                let api = Api::<PartialObjectMeta<Secret>>::namespaced(client, &self.namespace);
                list_all(&api, params).await.map(|all| all.into_iter().map(|it| it.metadata).collect())
            }
        };
        listed.to("list the targets").unless(&[403])
    }

    /// The set's installs, and the namespaces that they were looked for in, unless that was all.
    async fn members(&self, set: &InstallSet, targets: &[rollout::Target]) -> Result<(Installs, Option<Vec<String>>)> {
        let params = ListParams::default().labels(&format!("{SET_LABEL}={}", set.uid().unwrap_or_default()));
        let mut installs = self.list::<PackageInstall>(None, params.clone()).await.unless(&[403])?;
        let mut seen = installs.is_none().then(Vec::new);
        if let Some(seen) = &mut seen {
            let others = targets.iter().map(|target| target.install(set).0).filter(|it| *it != self.namespace);
            let namespaces: Vec<_> =
                [self.namespace.clone()].into_iter().chain(others).take(NAMESPACES_ASKED).collect();
            for namespace in namespaces {
                if let Some(found) = self.list(Some(&namespace), params.clone()).await.unless(&[403])? {
                    installs.get_or_insert_default().extend(found);
                    seen.push(namespace);
                }
            }
        }
        let keyed = |it: PackageInstall| ((it.namespace().unwrap_or_default(), it.name_any()), it);
        Ok((installs.into_iter().flatten().map(keyed).collect(), seen))
    }

    /// For a set of this namespace.
    pub async fn stages(&self, set: &InstallSet) -> Result<Stages> {
        let (mut targets, mut limit) = (Vec::new(), None);
        for (kind, what) in
            [(TargetKind::Namespace, "namespaces"), (TargetKind::Cluster, "the Secrets of its clusters")]
        {
            if kind.selectors(&set.spec).next().is_none() {
                continue;
            }
            match self.candidates(kind).await? {
                Some(all) => targets.extend(all.iter().filter_map(|it| rollout::Target::of(&set.spec, kind, it))),
                None => limit = Some(format!("you may not list {what}")),
            }
        }
        let (installs, seen) = self.members(set, &targets).await?;
        Ok(Stages { limit, ..arrange(set, &targets, installs, seen.as_deref()) })
    }
}

fn arrange(set: &InstallSet, targets: &[rollout::Target], mut installs: Installs, seen: Option<&[String]>) -> Stages {
    let status = set.status.clone().unwrap_or_default();
    let goal = status.rollout.as_ref().map_or("", |rollout| &rollout.goal().id);
    let is_written = |install: &PackageInstall| Record::of(install).is_some_and(|record| record.revision == goal);
    let mut stages = Vec::new();
    for (index, rollout::Stage { name, is_manual, soak_seconds, .. }) in
        rollout::stages(&set.spec).into_iter().enumerate()
    {
        let Some(StageStatus { counts, .. }) = status.stages.iter().find(|it| it.name == name).cloned() else {
            continue;
        };
        let mut cells = Vec::new();
        for target in targets.iter().filter(|target| stage_of(&set.spec, &target.labels) == index) {
            let (key, name) = (target.install(set), target.name.clone());
            let problem = status.problems.iter().find(|problem| problem.target == target.to_string());
            cells.push(match (installs.remove(&key), problem) {
                (Some(install), _) => {
                    // An install that a revision leaves as it is keeps the record of an earlier one.
                    let is_updated = counts.updated == counts.total || is_written(&install);
                    Target::of(name, install, target.kind, is_updated)
                }
                _ if seen.is_some_and(|seen| !seen.contains(&key.0)) => {
                    Target::without_install(name, TargetState::Hidden, "you may not list its installs")
                }
                (None, Some(problem)) => Target::without_install(name, TargetState::Failed, &problem.message),
                (None, None) => Target::without_install(name, TargetState::Queued, "it has no install yet"),
            });
        }
        let stage = Stage { name, is_manual, soak_seconds, progress: Progress::Ahead, counts, targets: cells };
        stages.push(Stage { progress: progress(set, &stage), ..stage });
    }
    let other = |((namespace, name), install): ((String, String), PackageInstall)| {
        let kind = if install.spec.cluster.is_some() { TargetKind::Cluster } else { TargetKind::Namespace };
        let is_updated = is_written(&install);
        Target::of(format!("{namespace}/{name}"), install, kind, is_updated)
    };
    Stages { stages, others: installs.into_iter().map(other).collect(), limit: None }
}
