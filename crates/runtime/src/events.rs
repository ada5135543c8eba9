//! Events: one for each change of state.

use davit_api::{Phase, Summary};
use davit_model::conditions::{DRIFTED, EXTRA, PAUSED, READY};
use davit_model::names::derived_name;
use davit_model::text::{MESSAGE_LIMIT, one_line};
use k8s_openapi::api::core::v1::{self as core, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::ObjectMeta;

use crate::key::Key;
use crate::raw::Raw;
use crate::store::Stored;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(reason: &str, message: &str) -> Self {
        Self { warning: false, reason: reason.to_owned(), message: one_line(message, MESSAGE_LIMIT) }
    }

    pub fn warning(reason: &str, message: &str) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}

/// Which changes of a status get an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tell {
    Changes,
    /// The owner's Events tell that work began and went well, so only trouble and its end get one here.
    Trouble,
    /// The stored status never showed that work began, so the result is news even if it is the same as before.
    ChangesAndResult,
}

/// What changed between two stored statuses. Comparing those makes a retry or a restart repeat nothing.
pub(super) fn changes(old: &Summary, new: &Summary, tell: Tell) -> Vec<Event> {
    let said = |summary: &Summary, kind| summary.condition(kind).map(|it| (it.reason.clone(), it.message.clone()));
    let mut events = Vec::new();
    match (said(old, PAUSED), said(new, PAUSED)) {
        (Some(_), None) if new.phase() != Some(Phase::Deleting) => {
            events.push(Event::normal("Resumed", "Runs start again"))
        }
        (before, Some(now)) if before.as_ref() != Some(&now) => events.push(Event::normal(&now.0, &now.1)),
        _ => {}
    }
    if let Some((reason, message)) = said(new, READY) {
        let has_new_reason = said(old, READY).is_some_and(|(before, _)| before != reason);
        let in_progress = matches!(new.phase(), Some(Phase::Reconciling | Phase::Deleting)) && !has_new_reason;
        let failed = matches!(new.phase(), Some(Phase::ReconcileFailed | Phase::DeleteFailed));
        let is_change = old.phase() != new.phase() || (!in_progress && said(old, READY) != said(new, READY));
        let is_news = match tell {
            Tell::Changes => is_change,
            Tell::Trouble => is_change && !(is_routine(old) && is_routine(new)),
            Tell::ChangesAndResult => is_change || !in_progress,
        };
        if is_news {
            events.push(Event { warning: failed, ..Event::normal(&reason, &message) });
        }
    }
    for kind in [DRIFTED].into_iter().chain(EXTRA) {
        let news = said(new, kind).filter(|now| said(old, kind).as_ref() != Some(now));
        if let Some((reason, message)) = news.filter(|now| events.iter().all(|told| told.reason != now.0)) {
            events.push(Event::warning(&reason, &message));
        }
    }
    events
}

fn is_routine(summary: &Summary) -> bool {
    let is_plain = |phase: Phase| summary.condition(READY).is_none_or(|ready| ready.reason == phase.as_str());
    summary
        .phase()
        .is_none_or(|phase| matches!(phase, Phase::Reconciling | Phase::ReconcileSucceeded) && is_plain(phase))
}

/// Logs an event and records it in the background. An Event that cannot be written holds nothing up.
pub fn announce(client: &Client, object: &impl Stored, event: Event) {
    tokio::spawn(record_event(client, object, event));
}

/// Logs an event, and returns the write of its Event.
pub fn record_event<K: Stored>(client: &Client, object: &K, event: Event) -> impl Future<Output = ()> + use<K> {
    let Event { warning, reason, message } = event;
    match warning {
        true => tracing::warn!(reason, "{message}"),
        false => tracing::info!(reason, "{message}"),
    }
    let (key, now) = (Key::of(object), Timestamp::now());
    let name = derived_name(&key.name, &format!(".{:x}", now.as_nanosecond()));
    let event = core::Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: object.object_ref(&()),
        type_: Some(if warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason),
        message: Some(message),
        source: Some(EventSource { component: Some("davit".to_owned()), host: None }),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        ..core::Event::default()
    };
    let client = client.clone();
    async move {
        if let Err(error) = Raw::create(&client, &key.namespace, &event).await {
            tracing::debug!(resource = %key, "cannot record an Event: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use davit_model::conditions::{Conditions, Pause, SyncState};
    use davit_model::{Failure, Reason};

    use super::*;

    #[test]
    fn each_change_is_told_once() {
        let failed = |message| Conditions::from(SyncState::Failed(Failure::new(Reason::FetchFailed, message)));
        let succeeded = Conditions::from(SyncState::Succeeded(String::new()));
        let history = [
            SyncState::Working(String::new()).into(),
            SyncState::Working("waiting".into()).into(),
            failed("a"),
            failed("a"),
            failed("b"),
            succeeded.clone(),
            succeeded.clone(),
            Conditions { pause: Some(Pause::Paused), ..succeeded.clone() },
            succeeded,
        ];
        let all = ["Reconciling", "FetchFailed", "FetchFailed", "ReconcileSucceeded", "Paused", "Resumed"];
        assert_eq!(told(&history, Tell::Changes), all);
        assert_eq!(told(&history, Tell::Trouble), all[1..]);
    }

    #[test]
    fn a_run_that_goes_well_is_told_once_between_an_owner_and_its_app() {
        let (working, succeeded) = (SyncState::Working(String::new()), SyncState::Succeeded(String::new()));
        let two_runs = [working.clone(), succeeded.clone(), working, succeeded.clone()].map(Conditions::from);
        assert!(told(&two_runs, Tell::Trouble).is_empty());
        let results = [succeeded.clone(), succeeded].map(Conditions::from);
        assert_eq!(told(&results, Tell::ChangesAndResult), ["ReconcileSucceeded"; 2]);
    }

    fn told(history: &[Conditions], tell: Tell) -> Vec<String> {
        let (mut old, mut reasons) = (Summary::default(), Vec::new());
        for verdict in history {
            let new = verdict.summary(Some(1), &old, &davit_api::Timestamp::now());
            reasons.extend(changes(&old, &new, tell).into_iter().map(|event| event.reason));
            old = new;
        }
        reasons
    }
}
