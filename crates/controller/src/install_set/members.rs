//! Observes a set's installs, and has them written and deleted.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{InstallSet, PackageInstall, RolloutPhase, SetRevision, TargetProblem};
use davit_model::conditions::{CHANGE_HELD, READY};
use davit_model::rollout::{
    Health, Member, Observed, Plan, Record, Refusal, SET_LABEL, Seen, Snapshot, Target, health_of, stage_of,
};
use davit_model::schedule::backoff;
use davit_model::text::{DESCRIPTION_LIMIT, one_line};
use davit_model::{Failure, Reason, status_code};
use davit_runtime::Key;
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};

use super::Pass;
use super::writer::Writer;

const ADOPT: &str = "davit.dev/adopt-installs";
const WRITES_IN_FLIGHT: usize = 16;
/// The next pass sees a failure, a pause or an undo.
const WRITES_IN_A_PASS: usize = 64;
const WATCH_LAG: Duration = Duration::from_millis(200);

pub(super) type Live = Option<Arc<PackageInstall>>;

/// The last write of an install failed.
pub(super) struct Refused {
    failure: Failure,
    times: u32,
    retry_at: Instant,
}

pub(super) fn key_of(set: &InstallSet, target: &Target) -> Key {
    let (namespace, name) = target.install(set);
    Key { namespace, name }
}

impl Pass<'_> {
    /// Each target's live install, and how that stands to `goal`.
    pub(super) fn observe(
        &mut self,
        targets: &[Target],
        goal: &SetRevision,
        snapshot: &Snapshot,
    ) -> (Vec<Live>, Vec<Seen>) {
        let (mut claimed, now, mut retry_at) = (HashSet::new(), Instant::now(), None);
        let observe = |target: &Target| {
            let key = key_of(self.set, target);
            let live = self.context.installs.get(&key);
            let own = live.as_deref().filter(|install| self.owns(install));
            let (member, record) =
                (Member::new(self.set, snapshot, target), own.and_then(Record::of).unwrap_or_default());
            let is_updated = own.zip(member.as_ref().ok()).is_some_and(|(own, it)| it.is_written_to(own, &record));
            let mut health = live.as_deref().map_or(Health::Absent, |install| health_of(install, target.kind));
            let is_done = is_updated && matches!(health, Health::Ready { .. });
            let shared = (!claimed.insert(key.clone())).then(|| conflict(format!("another target's install is {key}")));
            let obstacle = shared.or(member.err()).or_else(|| self.obstacle(&key, live.as_deref(), is_done));
            if obstacle.is_some() && own.is_none() {
                health = Health::Absent;
            }
            let refused = self.memory.refusals.get(&key).filter(|_| !is_updated);
            retry_at = refused.map(|it| it.retry_at).filter(|time| *time > now).into_iter().chain(retry_at).min();
            let refusal = match refused {
                _ if obstacle.is_some() => Some(Refusal::Stands),
                Some(refused) if refused.retry_at <= now => Some(Refusal::MayRetry),
                refused => refused.map(|_| Refusal::Stands),
            };
            let failure = obstacle.as_ref().or(refused.map(|it| &it.failure));
            let problem =
                failure.map(|it| (it.reason.as_str(), it.cause())).or_else(|| trouble(live.as_deref()?, health));
            let problem = problem.map(|(reason, message)| TargetProblem {
                target: target.to_string(),
                install: key.to_string(),
                reason: reason.to_owned(),
                message: one_line(message, DESCRIPTION_LIMIT),
            });
            let (stage, was_changed) = (stage_of(&self.set.spec, &target.labels), record.revision == goal.id);
            (live, Seen { observed: Observed { stage, health, is_updated, was_changed, refusal }, problem })
        };
        let observed = targets.iter().map(observe).unzip();
        self.memory.refusals.retain(|key, _| claimed.contains(key));
        self.next = self.next.into_iter().chain(retry_at).min();
        observed
    }

    fn owns(&self, install: &PackageInstall) -> bool {
        install.labels().get(SET_LABEL) == self.set.metadata.uid.as_ref()
    }

    /// Why the install must not be written.
    fn obstacle(&self, key: &Key, live: Option<&PackageInstall>, is_done: bool) -> Option<Failure> {
        if !self.context.settings.covers(&key.namespace) {
            return Some(Failure::invalid_spec("the controller's --namespace leaves this namespace out"));
        }
        let live = live?;
        if !self.owns(live) {
            let holder =
                Record::of(live).and_then(|record| self.context.sets.get(&Key::new(&record.set.0, &record.set.1)));
            if let Some(holder) = holder.filter(|set| live.labels().get(SET_LABEL) == set.metadata.uid.as_ref()) {
                return Some(conflict(format!("install {key} belongs to the set {}", Key::of(&*holder))));
            }
            if self.set.annotations().get(ADOPT).is_none_or(|value| value == "false") {
                return Some(conflict(format!(
                    "install {key} was not made by this set; to take it over, annotate the set with {ADOPT}=true"
                )));
            }
        }
        let state = match (&live.metadata.deletion_timestamp, live.spec.paused || live.spec.canceled) {
            (Some(_), _) => "being deleted",
            (None, true) if !is_done => "paused",
            _ => return None,
        };
        Some(conflict(format!("install {key} is {state}")))
    }

    /// All that it made or adopted, whether or not their targets still match.
    pub(super) fn own_installs(&self) -> Vec<Arc<PackageInstall>> {
        self.context.installs.indexed(&self.set.uid().unwrap_or_default())
    }

    pub(super) fn unmatched(&self, targets: &[Target]) -> Vec<Arc<PackageInstall>> {
        let wanted: HashSet<_> = targets.iter().map(|target| key_of(self.set, target)).collect();
        let mut installs = self.own_installs();
        installs.retain(|it| it.metadata.deletion_timestamp.is_none() && !wanted.contains(&Key::of(&**it)));
        installs
    }

    pub(super) async fn write_members(
        &mut self,
        plan: &Plan,
        targets: &[Target],
        installs: &[Live],
    ) -> Result<(), Failure> {
        let goes_back = matches!(plan.rollout.phase, RolloutPhase::RollingBack | RolloutPhase::RolledBack);
        let writer = Writer { context: self.context, set: self.set, account: self.account().await?, goes_back };
        let mut writes = Vec::new();
        for (index, SetRevision { id, .. }) in plan.writes.iter().take(WRITES_IN_A_PASS) {
            let (target, live, writer) = (&targets[*index], installs[*index].as_deref(), &writer);
            let Some(snapshot) = self.memory.snapshots.get(id).cloned() else { continue };
            writes.push(async move { (key_of(writer.set, target), writer.write(target, live, id, &snapshot).await) });
        }
        let results: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_IN_FLIGHT).collect().await;
        for (key, result) in results {
            let times = self.memory.refusals.remove(&key).map_or(1, |refused| refused.times.saturating_add(1));
            if let Err(failure) = result {
                self.memory.refusals.insert(key, Refused { failure, times, retry_at: Instant::now() + backoff(times) });
            }
            self.wake_in(WATCH_LAG);
        }
        Ok(())
    }

    /// Tries them all, and returns the first failure.
    pub(super) async fn delete_members(&self, installs: &[Arc<PackageInstall>]) -> Result<(), Failure> {
        let (account, store) = (self.account().await?, &self.context.installs);
        let mut deletions = Vec::new();
        for install in installs.iter().filter(|install| install.metadata.deletion_timestamp.is_none()) {
            let key = Key::of(&**install);
            let api = Api::<PackageInstall>::namespaced(account.clone(), &key.namespace);
            // With the version, an install that has just lost the set's label is safe.
            let unchanged = Preconditions { uid: install.uid(), resource_version: install.resource_version() };
            deletions.push(async move {
                match api.delete(&key.name, &DeleteParams::background().preconditions(unchanged)).await {
                    Ok(reply) => drop(reply.left().map(|going| store.observed(going))),
                    Err(error) if matches!(status_code(&error), Some(404 | 409)) => {}
                    Err(error) => return Err(Failure::request(format!("delete install {key}"), &error)),
                }
                Ok(())
            });
        }
        stream::iter(deletions).buffer_unordered(WRITES_IN_FLIGHT).collect::<Vec<_>>().await.into_iter().collect()
    }
}

fn conflict(message: String) -> Failure {
    Failure::new(Reason::InstallConflict, message)
}

/// The reason and message of an install that is not merely at work.
fn trouble(install: &PackageInstall, health: Health) -> Option<(&str, &str)> {
    let summary = &install.status.as_ref()?.summary;
    let ready = summary.condition(READY).filter(|_| summary.observed_generation == install.metadata.generation)?;
    let is_troubled = Reason::named(&ready.reason).is_some() || matches!(health, Health::Failed { .. });
    let condition = if is_troubled { ready } else { summary.condition(CHANGE_HELD)? };
    Some((&condition.reason, &condition.message))
}
