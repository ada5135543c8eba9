//! Which refusals are worth another try, and for how long.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Run;
use super::ledger::WaitMessage;
use crate::ObjectRef;
use crate::api::Refusal;
use crate::backoff::Backoff;
use crate::server_text::Complaint;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const CONFLICT_LIMIT: u32 = 20;
const HICCUP_LIMIT: u32 = 4;
/// How long the server may take to act on a Namespace, account or CRD that it has accepted.
const SETTLING: Duration = Duration::from_secs(3);

pub(super) struct Retry<'a> {
    run: &'a Run,
    key: &'a ObjectRef,
    shown: WaitMessage<'a>,
    /// Since the first refusal.
    since: Option<Instant>,
    backoff: Backoff,
    conflicts: u32,
    hiccups: u32,
}

impl<'a> Retry<'a> {
    pub(super) fn new(run: &'a Run, key: &'a ObjectRef) -> Self {
        let shown = run.ledger.wait_message(key);
        let backoff = Backoff::new(FIRST_PAUSE, run.policy.options.apply_check_interval.max(FIRST_PAUSE));
        Self { run, key, shown, since: None, backoff, conflicts: 0, hiccups: 0 }
    }

    pub(super) fn after_conflict(&mut self) -> bool {
        self.conflicts += 1;
        self.conflicts <= CONFLICT_LIMIT
    }

    /// Pauses and returns true if the same write may succeed later.
    pub(super) async fn after(&mut self, refusal: &Refusal, object: &Value) -> bool {
        let (run, message) = (self.run, refusal.message.as_str());
        let options = &run.policy.options;
        let new_kind = run.arriving_kinds.contains(&self.key.group_kind());
        let new_namespace = run.arriving_namespaces.contains(&self.key.namespace);
        let patience = match refusal.code {
            // The server may still go by the old schema.
            400 | 422 if new_kind => SETTLING,
            500.. if Complaint::WebhookDown.is_in(message) => options.apply_timeout,
            404 if new_kind || new_namespace => options.apply_timeout,
            403 if new_namespace && Complaint::NotFound.is_in(message) => SETTLING,
            _ if refusal.is_transient() && self.hiccups < HICCUP_LIMIT => {
                self.hiccups += 1;
                options.apply_timeout
            }
            _ => Duration::ZERO,
        };
        let Some(left) = patience.checked_sub(self.since.get_or_insert_with(Instant::now).elapsed()) else {
            return false;
        };
        if patience.is_zero() {
            return false;
        }
        self.shown.say(&run.redactor.clean_about(object, message));
        tokio::time::sleep(self.backoff.pause().min(left)).await;
        true
    }
}
