//! Looks beneath a workload, at its ReplicaSets and Pods. An account without the right to just learns less.

use std::time::Duration;

use serde_json::Value;

use super::Run;
use crate::annotations::MinimumReplicas;
use crate::api::{Detail, Resource, escape};
use crate::names::{self, Kind};
use crate::object::Object;
use crate::plan::step::Upsert;
use crate::report::one_line;
use crate::state::pods::selector;
use crate::{Action, pod_log, readiness};

const LOOKED_AT: usize = 100;
const LOGGED_PODS: usize = 3;
pub(super) const LOG_PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn has_pods(live: &Value) -> bool {
    names::WORKLOADS.iter().any(|kind| live.is(*kind)) && !live.has_annotation(names::DISABLE_ASSOCIATED_WAIT)
}

/// Matches a workload's Pods, whichever of its templates they are from.
pub(super) fn pod_selector(workload: &Value) -> String {
    let selected = &workload["spec"]["selector"]["matchLabels"];
    selector(if selected.is_object() { selected } else { &workload["spec"]["template"]["metadata"]["labels"] })
}

/// A line for each container of `pod` that is not well, or was not before its last restart.
fn container_states(pod: &Value) -> Vec<String> {
    let status = &pod["status"];
    let describe = |container: &Value| {
        let (state, before) = (&container["state"], readiness::last_ending(container));
        let now = match state["terminated"]["exitCode"].as_i64() {
            Some(0) if before.is_none() => return None,
            Some(code) => format!("ended with exit code {code} ({})", state["terminated"]["reason"].text()),
            None if state["waiting"].is_object() => {
                format!("is waiting ({})", readiness::explanation(&state["waiting"]))
            }
            None if container["ready"] != true => "is running and not ready".into(),
            None => before.as_ref().map(|_| "is ready".to_owned())?,
        };
        let restarts = container["restartCount"].as_i64().unwrap_or(0);
        let before = before.map(|ending| format!("; restarts: {restarts}; last state: {ending}")).unwrap_or_default();
        Some(format!("Pod {}, container {} {now}{before}", pod.name(), container["name"].text()))
    };
    let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    containers.filter_map(describe).collect()
}

impl Run {
    /// Puts on record why the Pods of an object that failed are not well. A rollback is about to remove them.
    pub(super) async fn record_failed_pods(&self, live: Option<&Value>) {
        let pods = match live {
            Some(pod) if pod.is(names::POD) => vec![pod.clone()],
            Some(workload) if has_pods(workload) => self.children(workload, names::POD).await,
            _ => return,
        };
        let is_unwell = |pod: &&Value| pod["status"]["phase"] != "Succeeded" && !pod.condition_is("Ready", "True");
        let unwell = pods.iter().filter(is_unwell).map(|pod| (pod, container_states(pod)));
        for (pod, states) in unwell.filter(|(_, states)| !states.is_empty()).take(LOGGED_PODS) {
            states.iter().for_each(|state| self.ledger.log(&one_line(&self.redactor.clean(state), 600)));
            // A node that is down answers no sooner than the request's own timeout.
            let end = tokio::time::timeout(LOG_PATIENCE, pod_log::end_of(&self.api, pod, &self.redactor)).await;
            if end.ok().flatten().is_some_and(|end| self.ledger.keep_pod_log(&end)) {
                self.ledger.log(&format!("the run's output has more on the log of Pod {}", pod.name()));
            }
        }
    }

    /// The newest first.
    async fn children(&self, workload: &Value, kind: Kind) -> Vec<Value> {
        self.labelled(workload, &workload["spec"]["template"]["metadata"]["labels"], kind).await
    }

    pub(super) async fn labelled(&self, workload: &Value, labels: &Value, kind: Kind) -> Vec<Value> {
        let selector = selector(labels);
        let mut children = Vec::new();
        let keep = |child| {
            children.push(child);
            children.len() < LOOKED_AT
        };
        let _permit = self.reads.acquire().await;
        let _ = self.api.visit(&Resource::well_known(kind), workload.namespace(), &selector, Detail::Whole, keep).await;
        children.retain(|child| !child.is_terminating());
        children
            .sort_by_cached_key(|child| std::cmp::Reverse(child["metadata"]["creationTimestamp"].text().to_owned()));
        children
    }

    pub(super) async fn pod_trouble(&self, workload: &Value) -> Option<String> {
        let pods = self.children(workload, names::POD).await;
        let mut unfinished = pods.iter().filter(|pod| pod["status"]["phase"] != "Succeeded");
        unfinished.find_map(|pod| Some(format!("Pod {}: {}", pod.name(), readiness::pod_trouble(pod)?)))
    }

    pub(super) async fn has_minimum_replicas(&self, deployment: &Value, minimum: MinimumReplicas) -> bool {
        const REVISION: &str = "deployment.kubernetes.io/revision";
        if !deployment.is(names::DEPLOYMENT) || readiness::unobserved(deployment).is_some() {
            return false;
        }
        let wanted = u64::try_from(readiness::wanted_replicas(deployment)).unwrap_or(0);
        let needed = match minimum {
            MinimumReplicas::Count(count) => u64::from(count),
            MinimumReplicas::Percent(percent) => (wanted * u64::from(percent)).div_ceil(100),
        };
        let sets = self.children(deployment, names::REPLICA_SET).await;
        let owned = |set: &&Value| set["metadata"]["ownerReferences"][0]["uid"] == deployment.uid();
        let newest = sets.iter().filter(owned).find(|set| set.annotation(REVISION) == deployment.annotation(REVISION));
        newest.and_then(|set| set["status"]["availableReplicas"].as_u64()) >= Some(needed.min(wanted).max(1))
    }

    /// Adds the last lines of each Pod that asks for it to the log.
    pub(super) async fn show_logs(&self, upsert: &Upsert, live: Option<&Value>) {
        let (Some(live), options) = (live, &self.policy.options) else { return };
        let template = if live.is(names::POD) { live } else { &live["spec"]["template"] };
        let new = upsert.action != Action::Keep;
        let wanted = match template.annotation(names::DEPLOY_LOGS) {
            Some("" | "for-new") => new,
            Some("for-existing") => upsert.live.is_some(),
            Some("for-new-or-existing") => true,
            _ => false,
        };
        if !(options.logs && wanted || options.logs_all && new) || !template["spec"]["containers"].is_array() {
            return;
        }
        let pods = if live.is(names::POD) { vec![live.clone()] } else { self.children(live, names::POD).await };
        let resource = Resource::well_known(names::POD);
        for pod in pods.iter().take(LOGGED_PODS) {
            let all = pod["spec"]["initContainers"].items().iter().chain(pod["spec"]["containers"].items());
            let containers: Vec<&str> = match pod.annotation(names::DEPLOY_LOGS_CONTAINERS).filter(|n| !n.is_empty()) {
                Some(named) => named.split(',').map(str::trim).take(LOOKED_AT).collect(),
                None => all.map(|container| container["name"].text()).collect(),
            };
            for container in containers {
                let path = resource.path(&resource.key(pod));
                let path = format!("{path}/log?tailLines=40&limitBytes=65536&container={}", escape(container));
                let text = self.api.get_text(&path).await.unwrap_or_else(|refusal| format!("({})", refusal.message));
                self.ledger.log(&format!("logs of Pod {}, container {container}:", pod.name()));
                for line in self.redactor.clean(&text).lines() {
                    self.ledger.log(&format!("  {}", one_line(line, 300)));
                }
            }
        }
    }
}
