//! Manual approval: a change is planned and stored, and applied only once the spec names its plan.

use std::sync::Arc;

use davit_api::{Approval, DriftPolicy, PendingPlan, Trigger};
use davit_deploy::Mode;

use super::candidate::{Candidate, request_digest, versions_digest};
use super::choose::plan_digest;
use super::decide::Depth;
use super::renders;
use super::run::{Meanwhile, Run, Stop};
use super::sync::Ending;
use crate::clients::Connection;
use crate::effective::drift_policy;
use crate::failure::Failure;
use crate::status::{OUTPUT_LIMIT, Waiting, cut};

impl Run<'_> {
    pub fn drop_plan(&mut self) {
        (self.status.pending_plan, self.status.pending_render) = (None, None);
    }

    /// A plan that was made for another spec must be neither shown nor approved.
    pub fn drop_stale_plan(&mut self) {
        let Some(pending) = &self.status.pending_render else { return };
        if pending.spec_digest != request_digest(&self.app.spec) || pending.package_version != self.package_version() {
            self.drop_plan();
        }
    }

    /// Whether no Secret or ConfigMap has changed since the pending plan was last found to be the one for them.
    pub fn is_plan_checked(&self) -> bool {
        self.status
            .pending_render
            .as_ref()
            .is_some_and(|it| it.input_versions == versions_digest(&self.memory.input_versions))
    }

    pub fn note_plan_checked(&mut self, offered: &Candidate) {
        if let Some(pending) = &mut self.status.pending_render {
            pending.input_versions.clone_from(&offered.record.input_versions);
        }
    }

    /// The stored render of the pending plan, if the spec approves it. It needs no source.
    pub async fn approved_candidate(&mut self) -> Result<Option<Candidate>, Failure> {
        let policy = &self.app.spec.change;
        let approved = self.status.pending_plan.as_ref().is_some_and(|plan| plan.digest == policy.approved_plan);
        let approved = approved && policy.approval == Some(Approval::Manual);
        let Some(record) = self.status.pending_render.clone().filter(|_| approved) else { return Ok(None) };
        self.journal.trigger = Trigger::Approval;
        let candidate = self.load(record).await?;
        if candidate.is_none() {
            self.drop_plan();
        }
        Ok(candidate)
    }

    pub async fn propose(&mut self, candidate: Candidate, connection: &Arc<Connection>) -> Result<Ending, Stop> {
        self.drop_plan();
        let previewed = async {
            let (_, plan) = self.plan(&candidate, connection, Mode::Preview).await?;
            Ok(self.supervise(async move { plan.preview().await }, Meanwhile::Nothing).await??)
        };
        let preview = previewed.await.map_err(|stop| match stop {
            Stop::Failed(failure) => Stop::Failed(failure.during("Planning")),
            other => other,
        })?;
        let record = self.store(&candidate).await?;
        let count = |objects: &[_]| i64::try_from(objects.len()).unwrap_or(i64::MAX);
        let digest = plan_digest(&self.app, &self.status, &record);
        let mut diff_secret_name = String::new();
        if preview.changed_paths.is_some() {
            let stored = renders::store_diff(&self.context.client, &self.app, &digest, &preview.diff).await;
            diff_secret_name = stored.inspect_err(|_| self.memory.tidy_soon())?;
        }
        self.status.pending_plan = Some(PendingPlan {
            digest,
            version: record.package_version.clone(),
            create: count(&preview.created),
            update: count(&preview.updated),
            delete: count(&preview.deleted),
            orphan: i64::try_from(preview.orphaned.len()).unwrap_or(i64::MAX),
            unverified: count(&preview.unverified),
            diff: cut(preview.changed_paths.as_ref().unwrap_or(&preview.diff), OUTPUT_LIMIT),
            diff_secret_name,
        });
        self.status.pending_render = Some(record);
        Ok(self.awaiting_approval())
    }

    /// With no watch to repair drift, the periodic sync does, also while a plan is pending.
    pub async fn sync_approved_state(&mut self, connection: &Arc<Connection>, depth: Depth) -> Result<(), Stop> {
        let unwatched = drift_policy(&self.app.spec, &self.context.settings) == DriftPolicy::Ignore;
        if unwatched && self.status.render.as_ref().is_some_and(|in_force| in_force.applied) {
            self.sync_in_force(None, connection, depth).await?;
        }
        Ok(())
    }

    pub fn awaiting_approval(&self) -> Ending {
        let PendingPlan { digest, create, update, delete, .. } = self.status.pending_plan.clone().unwrap_or_default();
        let message = format!(
            "waiting for approval to create {create}, update {update} and delete {delete} objects; \
             set spec.approvedPlan to {digest}"
        );
        Ending::Waiting(Waiting { reason: "AwaitingApproval".to_owned(), message })
    }
}
