//! Rollback: after a failed upgrade the last good render is put in force, and then applied like any other.

use std::sync::Arc;

use davit_api::{OnFailure, Rollback, Trigger};
use davit_deploy::ObjectRef;

use super::decide::Depth;
use super::run::{Run, Stop};
use super::sync::Ending;
use crate::clients::Connection;
use crate::effective::Delivery;
use crate::failure::Failure;
use crate::status::{Notice, State, one_line};

/// These say nothing about the new version, and a rollback would meet them too.
const PASSING: [&str; 3] = ["ClusterUnavailable", "Unauthorized", "RequestRefused"];
const KEPT_LISTED: usize = 100;
const KEPT_SHOWN: usize = 5;

impl Run<'_> {
    /// Whether the last good render is in force, and not yet applied again.
    pub fn is_rolling_back(&self) -> bool {
        self.status.rollback.as_ref().is_some_and(|rollback| !rollback.completed)
    }

    /// New input goes first. A rollback that failed takes turns with a look for some.
    pub fn is_rollback_due(&mut self) -> bool {
        let has_news = self.is_new_generation() || self.journal.trigger == Trigger::InputChange;
        self.is_rolling_back() && !std::mem::take(&mut self.memory.rollback_failed) && !has_news
    }

    /// Whether a render is in force that never succeeded, and that a failure would roll back.
    pub fn is_upgrade_unjudged(&self) -> bool {
        let is_unproven = self.status.render.as_ref().is_some_and(|in_force| !in_force.applied);
        let may_go_back =
            self.app.spec.change.on_failure == Some(OnFailure::Rollback) && self.status.last_good_render.is_some();
        is_unproven && may_go_back
    }

    pub fn lift_rollback_if_kicked(&mut self) {
        if let Some(rollback) = self.status.rollback.as_mut().filter(|_| self.is_kicked) {
            (rollback.input_digest, rollback.render_digest) = Default::default();
        }
    }

    /// Puts the last good render in force, if `failure` calls for it. Once that is stored, a restart goes on from there.
    pub async fn start_rollback(&mut self, failure: &Failure) -> bool {
        let wanted = self.app.spec.change.on_failure == Some(OnFailure::Rollback) && self.journal.may_roll_back;
        let (Some(bad), Some(good)) = (self.status.render.clone(), self.status.last_good_render.clone()) else {
            return false;
        };
        if !wanted || bad.digest == good.digest || PASSING.contains(&&*failure.reason) {
            return false;
        }
        let asked = Delivery::of(&self.app.spec, &self.config.defaults, &self.context.settings).ok();
        let obstacle = match self.load(good.clone()).await {
            Ok(Some(loaded)) if asked.is_some_and(|asked| asked.cluster == loaded.delivery.cluster) => None,
            Ok(Some(_)) => Some("it was for another cluster"),
            Ok(None) => Some("its Secrets are missing or altered"),
            Err(_) => return false,
        };
        if let Some(obstacle) = obstacle {
            let message = format!("Cannot go back to the last good render: {obstacle}");
            self.announce(Notice::warning("RollbackImpossible", &message));
            self.status.last_good_render = None;
            return false;
        }
        self.status.rollback = Some(Rollback {
            failed_version: bad.package_version,
            restored_version: good.package_version.clone(),
            message: one_line(&failure.message, crate::status::MESSAGE_LIMIT),
            input_digest: bad.input_digest,
            render_digest: bad.digest,
            ..Rollback::default()
        });
        (self.status.render, self.status.last_good_render) = (Some(good), None);
        self.verdict.state = State::Failed(self.rollback_verdict());
        (self.memory.failures, self.memory.has_news) = (0, true);
        self.report().await.is_ok()
    }

    pub async fn roll_back(&mut self, connection: &Arc<Connection>) -> Result<Ending, Stop> {
        self.journal.trigger = Trigger::Rollback;
        self.verdict.state = match self.memory.failures {
            0 => State::Failed(self.rollback_verdict()),
            _ => self.verdict.state.clone(),
        };
        match self.sync_in_force(None, connection, Depth::Full).await {
            Ok(()) => Ok(Ending::RolledBack),
            Err(Stop::Failed(failure)) => {
                self.memory.rollback_failed = true;
                let upgrade = self.status.rollback.as_ref().map_or("", |rollback| &rollback.message);
                let message = format!("The rollback failed too: {}\nThe upgrade: {upgrade}", failure.cause());
                Err(Failure::new("RollbackFailed", message).into())
            }
            Err(stop) => Err(stop),
        }
    }

    pub fn rolled_back(&mut self, kept: &[ObjectRef]) {
        self.journal.is_news = true;
        if let Some(rollback) = &mut self.status.rollback {
            rollback.completed = true;
            rollback.kept = kept.iter().take(KEPT_LISTED).map(ObjectRef::to_string).collect();
        }
    }

    pub fn rollback_verdict(&self) -> Failure {
        describe(&self.status.rollback.clone().unwrap_or_default())
    }
}

fn describe(Rollback { failed_version, restored_version, message, completed, kept, .. }: &Rollback) -> Failure {
    let (reason, verb) = if *completed { ("RolledBack", "Rolled back") } else { ("RollingBack", "Rolling back") };
    let versions = match failed_version == restored_version {
        true => "to the last good render".to_owned(),
        false => format!("from {failed_version} to {restored_version}"),
    };
    let kept = match kept.len() {
        0 => String::new(),
        1..=KEPT_SHOWN => format!(" (kept {})", kept.join(", ")),
        _ => format!(" (kept {} and more)", kept[..KEPT_SHOWN].join(", ")),
    };
    let advice = "To try again, change the input, or pause and resume.";
    Failure::new(reason, format!("{verb} {versions}{kept}: {message}\n{advice}"))
}
