//! Finds out which workloads still run Pods from before a change to what they read.

use jiff::Timestamp;
use serde_json::Value;

use super::Run;
use super::explain::pod_selector;
use crate::api::{Detail, Resource};
use crate::object::Object;
use crate::plan::step::{Step, Upsert};
use crate::render::restart::{Stale, rolls};
use crate::state::Entry;
use crate::{Action, digest, names};

fn stale_of(entry: &Entry) -> Option<Stale> {
    entry.reads.as_ref()?.stale
}

impl Run {
    /// Lists them in the outcome, and forgets those that have restarted. It costs nothing while none is stale.
    pub(super) async fn review_stale(&self, steps: &[Step]) {
        for step in steps {
            if let Step::Upsert(upsert) = step
                && let Some(stale) = upsert.desired.notes.reads.as_ref().and_then(|reads| reads.stale)
            {
                let stale = self.still_stale(upsert, stale).await;
                self.ledger.edit_inventory(|inventory| {
                    let reads = inventory.get_mut(step.key()).and_then(|entry| entry.reads.as_mut());
                    reads.into_iter().for_each(|reads| reads.stale = stale);
                });
            }
        }
        let mut keys = Vec::new();
        self.ledger.edit_inventory(|inventory| {
            keys.extend(inventory.iter().filter(|(_, entry)| stale_of(entry).is_some()).map(|(key, _)| key.clone()));
        });
        self.ledger.edit_outcome(|outcome| outcome.stale = keys);
    }

    async fn still_stale(&self, Upsert { desired, action, live: before }: &Upsert, mut stale: Stale) -> Option<Stale> {
        if matches!(action, Action::Create | Action::Replace) {
            return None;
        }
        let Ok(live) = self.read(&desired.resource, &desired.key).await else { return Some(stale) };
        let (live, template) = (live?, |workload: &Value| digest::of_json(&workload["spec"]["template"]));
        if stale.template == 0 {
            stale.template = template(before.as_ref().unwrap_or(&live));
        }
        let has_restarted = rolls(&live) && stale.template != template(&live);
        (!has_restarted && self.may_have_pod_from(&live, stale.since).await).then_some(stale)
    }

    /// Pods can also be deleted one by one. An account that may not list them cannot tell.
    async fn may_have_pod_from(&self, workload: &Value, second: i64) -> bool {
        let mut found = false;
        let look = |pod: Value| {
            let created = pod["metadata"]["creationTimestamp"].text().parse::<Timestamp>();
            found = !pod.is_terminating() && created.is_ok_and(|created| created.as_second() <= second);
            !found
        };
        let (pods, selector) = (Resource::well_known(names::POD), pod_selector(workload));
        let _permit = self.reads.acquire().await;
        self.api.visit(&pods, workload.namespace(), &selector, Detail::Metadata, look).await.is_err() || found
    }
}
