//! A StatefulSet does not replace a Pod that never became ready, even once its template has gone back.

use serde_json::{Value, json};

use super::Run;
use crate::annotations::is_kept;
use crate::api::Resource;
use crate::object::Object;
use crate::{Mode, names, readiness};

impl Run {
    /// In a rollback, deletes the unready Pods that the bad version's template made.
    pub(super) async fn unstick(&self, set: &Value) {
        let rolls = set.is(names::STATEFUL_SET) && set["spec"]["updateStrategy"]["type"] == "RollingUpdate";
        let goes_back = self.policy.mode == Mode::Rollback || self.policy.options.unsticks;
        if !goes_back || !rolls || readiness::unobserved(set).is_some() {
            return;
        }
        let good = ["currentRevision", "updateRevision"].map(|field| set["status"][field].text());
        let is_stuck = |pod: &&Value| {
            pod["metadata"]["ownerReferences"][0]["uid"] == set.uid()
                && pod.label("controller-revision-hash").is_some_and(|revision| !good.contains(&revision))
                && !pod.condition_is("Ready", "True")
                && !is_kept(pod)
        };
        let resource = Resource::well_known(names::POD);
        for pod in self.labelled(set, &set["spec"]["selector"]["matchLabels"], names::POD).await.iter().filter(is_stuck)
        {
            let (key, _permit) = (resource.key(pod), self.write_permit().await);
            let unchanged = json!({"uid": pod.uid(), "resourceVersion": pod.resource_version()});
            match self.api.delete(&resource, &key, unchanged).await {
                Ok(_) => self.ledger.log(&format!("deleted {key}, which held up its StatefulSet")),
                Err(refusal) if refusal.code == 409 => {}
                Err(refusal) => self.ledger.warn(&format!(
                    "{key} holds up its StatefulSet until someone deletes it: {}",
                    self.redactor.clean(&refusal.message)
                )),
            }
        }
    }
}
