//! Gives the controller of a custom object a moment to report on a write. Many kinds have none that ever does.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Run;
use crate::names::Kind;
use crate::object::Object;
use crate::plan::step::Upsert;
use crate::readiness::{self, Silence};
use crate::state::Arrival;
use crate::{Action, names};

/// However long the App's workloads take, since one of them may need what comes after the object.
const LONGEST: Duration = Duration::from_mins(2);
const CONTROLLERS: [Kind; 3] = [names::DEPLOYMENT, names::STATEFUL_SET, names::DAEMON_SET];

/// What one wait remembers.
pub(super) struct Patience {
    is_new: bool,
    /// The generation that was judged before, if the object is not new.
    known: Option<Value>,
    started: Instant,
    /// When the controller could first have reported. `None` while it may be among the workloads that are starting.
    since: Option<Instant>,
}

impl Run {
    /// `None` if the object has a rule, which says itself what to wait for.
    pub(super) fn patience(&self, Upsert { desired, action, live }: &Upsert) -> Option<Patience> {
        let is_unproven = self.ledger.entry(&desired.key).is_some_and(|it| it.arrival == Some(Arrival::Created));
        let is_new = is_unproven || matches!(action, Action::Create | Action::Replace);
        let known = live.as_ref().filter(|_| !is_new).map(|live| live["metadata"]["generation"].clone());
        let patience = Patience { is_new, known, started: Instant::now(), since: None };
        (!readiness::has_rule(&desired.body, &self.policy.config)).then_some(patience)
    }

    /// Why and until when to wait for an object whose status shows nothing wrong.
    pub(super) async fn expects_report(
        &self,
        Upsert { desired, .. }: &Upsert,
        live: &Value,
        patience: &mut Patience,
    ) -> Option<(Silence, Instant)> {
        let has_changed = patience.known.as_ref() != Some(&live["metadata"]["generation"]);
        let silence = Silence::of(live, patience.is_new).filter(|_| has_changed)?;
        let schema = match silence {
            Silence::Total => self.schemas.of(&desired.resource, &self.api).await.unwrap_or_default(),
            Silence::Earlier | Silence::Undated => Default::default(),
        };
        let (now, allowed) = (Instant::now(), silence.patience(&schema));
        let is_starting = CONTROLLERS.iter().any(|kind| !self.ledger.awaited(*kind, 1).is_empty());
        let since = patience.since.unwrap_or(now);
        patience.since = (!is_starting || silence == Silence::Undated).then_some(since);
        // Silence must never be what a wait times out on.
        let latest = patience.started + LONGEST.min(self.policy.options.wait_timeout / 2);
        let until = latest.min(patience.since.unwrap_or(now) + allowed);
        if until <= now && silence != Silence::Undated && !allowed.is_zero() {
            self.ledger.log(&format!(
                "{} {} is taken to be ready, though {}",
                live.kind(),
                live.name(),
                silence.as_str()
            ));
        }
        (now < until).then_some((silence, until))
    }
}
