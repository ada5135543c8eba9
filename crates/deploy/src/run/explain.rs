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
use crate::{Action, readiness};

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

impl Run {
    /// The newest first.
    pub(super) async fn children(&self, workload: &Value, kind: Kind) -> Vec<Value> {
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
