//! Puts on record why Pods are not well when a wait fails. A rollback is about to remove them.

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Run;
use super::explain::{LOG_PATIENCE, has_pods};
use crate::api::Resource;
use crate::object::Object;
use crate::report::one_line;
use crate::{ObjectRef, names, pod_log, readiness};

const OTHER_WORKLOADS: usize = 5;
const PODS: usize = 3;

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
    /// Also covers the other workloads that are awaited. The first failure ends their waits, and its cause may be there.
    pub(super) async fn record_failed_pods(&self, failed: Option<&Value>) {
        // Held throughout, so that a second failure cannot end the run before the record is whole.
        let mut recorded = self.recorded_failures.lock().await;
        // For all logs together. A node that is down answers no sooner than the request's own timeout.
        let deadline = Instant::now() + LOG_PATIENCE;
        if let Some(failed) = failed.filter(|failed| recorded.insert(ObjectRef::of(failed).id())) {
            self.record_pods_of(failed, deadline).await;
        }
        let kinds = names::WORKLOADS.into_iter().chain([names::POD]);
        let awaited = kinds
            .flat_map(|kind| self.ledger.awaited(kind, OTHER_WORKLOADS + 1).into_iter().map(move |key| (kind, key)));
        let others: Vec<_> = awaited.filter(|(_, key)| recorded.insert(key.id())).take(OTHER_WORKLOADS).collect();
        for (kind, key) in others {
            if let Ok(Some(live)) = self.read(&Resource::well_known(kind), &key).await {
                self.record_pods_of(&live, deadline).await;
            }
        }
    }

    async fn record_pods_of(&self, live: &Value, deadline: Instant) {
        let pods = match live {
            pod if pod.is(names::POD) => vec![pod.clone()],
            workload if has_pods(workload) => self.children(workload, names::POD).await,
            _ => return,
        };
        let mut unwell = Vec::new();
        for pod in pods.iter().filter(|pod| pod["status"]["phase"] != "Succeeded" && !pod.condition_is("Ready", "True"))
        {
            unwell.extend(Some((pod, container_states(pod))).filter(|(_, states)| !states.is_empty()));
        }
        for (pod, states) in unwell.into_iter().take(PODS) {
            states.iter().for_each(|state| self.ledger.log(&one_line(&self.redactor.clean(state), 600)));
            let end = timeout_at(deadline, pod_log::end_of(&self.api, pod, &self.redactor)).await;
            if end.ok().flatten().is_some_and(|end| self.ledger.keep_pod_log(&end)) {
                self.ledger.log(&format!("the run's output has more on the log of Pod {}", pod.name()));
            }
        }
    }
}
