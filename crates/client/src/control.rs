//! Small changes to an install: pause, resume, kick and approve.

use std::time::Duration;

use davit_api::PendingPlan;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::ResourceExt;
use serde_json::json;

use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::Session;
use crate::subject::Subject;

const MANUALLY_CONTROLLED: &str = "ext.packaging.carvel.dev/manually-controlled";
/// A controller that is running shows a pause at once.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(60);

impl Subject {
    /// The pending plan, unless the user has `seen` the digest of another.
    pub fn plan_to_approve(&self, seen: Option<&str>) -> Result<&PendingPlan> {
        match self.pending_plan() {
            None => Err(Error::new(format!("{self} has no plan to approve: {}", self.message()))),
            Some(plan) if seen.is_some_and(|seen| seen != plan.digest) => {
                Err(Error::new(format!("the pending plan of {self} is now {}; look at it again", plan.digest)))
            }
            Some(plan) => Ok(plan),
        }
    }

    /// Whether the resource that a pause or a resume would change is paused.
    pub fn is_held_by_pause(&self) -> bool {
        in_charge(self).is_paused()
    }
}

impl Session {
    pub async fn pause(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        self.change(&in_charge(subject), &json!({"spec": {"paused": true}}), dry_run).await
    }

    /// Also ends a cancel.
    pub async fn resume(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        self.change(&in_charge(subject), &json!({"spec": {"paused": null, "canceled": null}}), dry_run).await
    }

    /// Starts a run now: pauses, waits until the App shows that, and resumes, also if `stop` comes first.
    pub async fn kick(&self, subject: &Subject, patience: Duration, stop: impl Future<Output = ()>) -> Result<()> {
        if subject.is_held_by_pause() {
            return Err(Error::new(format!("{subject} is paused; `davit resume` starts a run")));
        }
        let shows_pause = |subject: &Subject| {
            subject.is_observed() && subject.summary().is_some_and(|summary| summary.condition("Paused").is_some())
        };
        let seen = |now: Option<Subject>| {
            let Some(now) = now.as_ref().map(in_charge) else { return Some(()) };
            let app = Subject { install: None, ..now.clone() };
            // An App of that name that is someone else's never hears of the pause.
            (shows_pause(&now) && (!app.is_paused() || shows_pause(&app))).then_some(())
        };
        let paused = async {
            self.pause(subject, false).await?;
            self.poll(subject, patience, seen).await
        };
        pulse(paused, stop, self.change(&in_charge(subject), &json!({"spec": {"paused": null}}), false)).await
    }

    /// The controller applies the plan only while it is the pending one.
    pub async fn approve(&self, subject: &Subject, digest: &str, dry_run: bool) -> Result<()> {
        let approver = self.user().await?.map(|user| json!({"user": user, "plan": digest}));
        let patch = json!({"spec": {"approvedPlan": digest, "approvedBy": approver}});
        self.change(&in_charge(subject), &patch, dry_run).await
    }

    /// The caller's name, as admission sees it. `None` where the cluster does not tell.
    pub async fn user(&self) -> Result<Option<String>> {
        let (reviews, params) = (kube::Api::all(self.client.clone()), kube::api::PostParams::default());
        let review = reviews.create(&params, &SelfSubjectReview::default()).await;
        let review = review.to("ask who you are").unless(&[403, 404])?;
        Ok(review.and_then(|review| review.status?.user_info?.username))
    }
}

/// Runs `resume` once `pause` has been seen, has failed, or `stop` has come.
pub(crate) async fn pulse(
    pause: impl Future<Output = Result<Option<()>>>,
    stop: impl Future<Output = ()>,
    resume: impl Future<Output = Result<()>>,
) -> Result<()> {
    let paused = tokio::select! {
        biased;
        () = stop => Err(Error::new("interrupted")),
        seen = pause => seen.and_then(|seen| seen.ok_or_else(|| Error::new("the controller did not answer; is it running?"))),
    };
    paused.and(resume.await.map_err(|error| Error::new(format!("{error}; it stays paused until `davit resume`"))))
}

/// An App under manual control no longer hears from its install.
pub(crate) fn in_charge(subject: &Subject) -> Subject {
    let is_manual = subject.app.as_ref().is_some_and(|app| app.annotations().contains_key(MANUALLY_CONTROLLED));
    Subject { install: subject.install.clone().filter(|_| !is_manual), ..subject.clone() }
}
