//! What a status says that is worth telling. Only a status is read, so no notice holds more than a status may.

use std::collections::BTreeMap;

use davit_api::version::parse_loose;
use davit_api::{
    App, AppRun, Available, HasStatus, NoticeEvent, NoticeSubject, Obstacle, PackageInstall, PackageRepository,
    PendingPlan, Phase, Rollback, RunResult, Summary, Trigger,
};
use kube::{Resource, ResourceExt};

use crate::Reason;
use crate::conditions::{DRIFTED, PAUSED, READY, WITHDRAWN};
use crate::digest::digest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct News {
    pub event: NoticeEvent,
    pub reason: String,
    pub version: String,
    pub message: String,
}

impl News {
    pub(super) fn new(event: NoticeEvent, reason: &str, version: &str, message: &str) -> Self {
        Self { event, reason: reason.to_owned(), version: version.to_owned(), message: message.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    /// Forms of a state with the same digest are one, however their messages differ.
    Holds {
        digest: String,
        news: News,
    },
    Over,
}

/// The lasting states of one resource. One that is left out cannot be judged now, as while a retry is under way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub subject: NoticeSubject,
    /// The version that runs.
    pub(super) running: String,
    pub(super) states: BTreeMap<NoticeEvent, State>,
}

impl Facts {
    pub(super) fn of<K: Resource<DynamicType = ()>>(resource: &K) -> Self {
        let (namespace, name) = (resource.namespace().unwrap_or_default(), resource.name_any());
        Self { subject: NoticeSubject { kind: K::kind(&()).into_owned(), namespace, name }, ..Self::default() }
    }

    pub(super) fn holds(&mut self, identity: [&str; 2], news: News) {
        self.states.insert(news.event, State::Holds { digest: digest(&identity)[..8].to_owned(), news });
    }

    pub(super) fn is_over(&mut self, event: NoticeEvent) {
        self.states.insert(event, State::Over);
    }

    /// Failure and drift. `version` is the one that was tried, and `undone` names the input that was rolled back.
    pub(super) fn read(&mut self, summary: &Summary, version: &str, undone: &str) {
        let Some((ready, phase)) = summary.condition(READY).zip(summary.phase()) else { return };
        let news = |event| News::new(event, &ready.reason, version, &ready.message);
        match (phase, Reason::named(&ready.reason)) {
            (Phase::ReconcileSucceeded, _) => {
                self.is_over(NoticeEvent::Failed);
                self.is_over(NoticeEvent::RolledBack);
            }
            (_, Some(reason @ (Reason::RollingBack | Reason::RolledBack))) => {
                self.holds([undone, version], news(NoticeEvent::Failed));
                if reason == Reason::RolledBack {
                    self.holds([undone, version], news(NoticeEvent::RolledBack));
                }
            }
            (Phase::ReconcileFailed | Phase::DeleteFailed, _) | (_, Some(Reason::Unhealthy)) => {
                self.holds([&ready.reason, version], news(NoticeEvent::Failed));
            }
            _ => {}
        }
        match summary.condition(DRIFTED) {
            Some(drift) => {
                let news = News::new(NoticeEvent::Drift, &drift.reason, &self.running, &drift.message);
                self.holds([&drift.reason, ""], news);
            }
            None if phase == Phase::ReconcileSucceeded && summary.condition(PAUSED).is_none() => {
                self.is_over(NoticeEvent::Drift);
            }
            None => {}
        }
    }

    pub(super) fn read_versions(&mut self, summary: &Summary, available: Option<&Available>) {
        match available.map(|available| (available, available.reason)) {
            // Each of these has an event of its own.
            None | Some((_, Some(Obstacle::Upgrading | Obstacle::Approval | Obstacle::Failed))) => {}
            Some((_, None)) => self.is_over(NoticeEvent::NewerVersion),
            Some((Available { in_range, newest, message, .. }, Some(obstacle))) => {
                // An upgrade within the range does not make the version outside it news again.
                let version = if obstacle == Obstacle::Range { newest } else { in_range };
                let message = format!("It runs {}: {message}", self.running);
                self.holds(
                    [version, newest],
                    News::new(NoticeEvent::NewerVersion, &format!("{obstacle:?}"), version, &message),
                );
            }
        }
        match summary.condition(WITHDRAWN) {
            Some(it) => {
                let news = News::new(NoticeEvent::VersionWithdrawn, &it.reason, &self.running, &it.message);
                self.holds([&it.message, ""], news);
            }
            None if summary.phase() == Some(Phase::ReconcileSucceeded) => self.is_over(NoticeEvent::VersionWithdrawn),
            None => {}
        }
    }

    /// The diff is left out: a channel has more readers than a namespace.
    fn read_plan(&mut self, summary: &Summary, plan: Option<&PendingPlan>) {
        let reason = summary.condition(READY).and_then(|ready| Reason::named(&ready.reason));
        match plan {
            Some(PendingPlan { digest, version, create, update, delete, .. })
                if reason == Some(Reason::AwaitingApproval) =>
            {
                let NoticeSubject { namespace, name, .. } = &self.subject;
                let what = if version.is_empty() { "A change".to_owned() } else { format!("Version {version}") };
                let message = format!(
                    "{what} would create {create}, update {update} and delete {delete} objects. \
                     To review it: davit approve {name} -n {namespace}"
                );
                let reason = Reason::AwaitingApproval.as_str();
                self.holds([digest, ""], News::new(NoticeEvent::AwaitingApproval, reason, version, &message));
            }
            _ if summary.phase() == Some(Phase::ReconcileSucceeded) => self.is_over(NoticeEvent::AwaitingApproval),
            None if summary.phase() == Some(Phase::ReconcileFailed) => self.is_over(NoticeEvent::AwaitingApproval),
            _ => {}
        }
    }
}

fn undone(rollback: Option<&Rollback>) -> &str {
    rollback.map_or("", |rollback| &rollback.input_digest)
}

/// A kind that Notifiers tell of.
pub trait Reported: Resource<DynamicType = ()> + HasStatus {
    fn facts(&self) -> Facts;

    /// What happened since `earlier` that leaves no lasting state.
    fn news_since(&self, _earlier: &Self) -> Vec<News> {
        Vec::new()
    }

    /// False where another resource speaks for it.
    fn is_subject(&self) -> bool {
        true
    }
}

impl Reported for PackageInstall {
    fn facts(&self) -> Facts {
        let mut facts = Facts::of(self);
        let Some(status) = &self.status else { return facts };
        facts.running.clone_from(&status.running_version);
        facts.read(&status.summary, &status.version, undone(status.rollback.as_ref()));
        facts.read_versions(&status.summary, status.available.as_ref());
        facts.read_plan(&status.summary, status.pending_plan.as_ref());
        facts
    }

    fn news_since(&self, earlier: &Self) -> Vec<News> {
        let [from, to] = [earlier, self].map(|it| it.status.as_ref().map_or("", |status| &status.running_version));
        if from == to || from.is_empty() || to.is_empty() {
            return Vec::new();
        }
        let (event, reason, verb) = match parse_loose(to) < parse_loose(from) {
            true => (NoticeEvent::RolledBack, "Downgraded", "went back"),
            false => (NoticeEvent::Upgraded, "Upgraded", "went"),
        };
        vec![News::new(event, reason, to, &format!("{} {verb} from {from} to {to}", self.spec.source_name()))]
    }
}

impl Reported for App {
    fn facts(&self) -> Facts {
        let mut facts = Facts::of(self);
        let Some(status) = &self.status else { return facts };
        facts.read(&status.run.summary, "", undone(status.rollback.as_ref()));
        facts.read_plan(&status.run.summary, status.pending_plan.as_ref());
        facts
    }

    /// An App has no version, so other content in its sources is its upgrade.
    fn news_since(&self, earlier: &Self) -> Vec<News> {
        let deployed = [earlier, self].map(|app| {
            let status = app.status.as_ref()?;
            status.render.as_ref().filter(|render| render.applied).or(status.last_good_render.as_ref())
        });
        match deployed {
            [Some(from), Some(to)] if from.sources != to.sources && from.digest != to.digest => {
                let message = format!("Deployed {}", to.sources.join(", "));
                vec![News::new(NoticeEvent::Upgraded, "Upgraded", "", &message)]
            }
            _ => Vec::new(),
        }
    }

    fn is_subject(&self) -> bool {
        !self.owner_references().iter().any(|owner| owner.kind == PackageInstall::kind(&()))
    }
}

impl Reported for PackageRepository {
    fn facts(&self) -> Facts {
        let mut facts = Facts::of(self);
        self.status.iter().for_each(|status| facts.read(&status.summary, "", ""));
        facts
    }
}

/// Drift that was undone leaves no condition behind, only the record of its repair.
pub fn repair(earlier: Option<&AppRun>, run: &AppRun) -> Option<News> {
    let repairs = |run: &AppRun| {
        let status = run.status.as_ref().filter(|status| status.result == Some(RunResult::Succeeded));
        status.filter(|_| run.spec.trigger == Some(Trigger::Drift)).map_or(0, |status| status.count.unwrap_or(1))
    };
    let status = run.status.as_ref().filter(|_| repairs(run) > earlier.map_or(0, repairs))?;
    Some(News::new(NoticeEvent::Drift, "DriftRepaired", &run.spec.package_version, &status.description))
}
