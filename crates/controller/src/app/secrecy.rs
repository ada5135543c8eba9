//! Decides whether an App's status may show the values of its objects, and keeps the diff that it may not show.

use std::sync::Arc;

use davit_deploy::Secrecy;

use super::candidate::{Candidate, Documents};
use super::choose::{Choice, choose};
use super::renders;
use super::run::Run;
use crate::failure::Failure;

impl Run<'_> {
    /// For a render that holds `secret_values`, which is `None` where that is not known.
    pub fn secrecy(&self, secret_values: Option<Arc<[String]>>) -> Secrecy {
        let is_public = self.status.reads_secrets == Some(false);
        match secret_values {
            Some(values) if !is_public || !values.is_empty() => Secrecy::Values(values),
            None if !is_public => Secrecy::Anything,
            _ => Secrecy::Nothing,
        }
    }

    /// Once true it stays so, since a value can outlive its render: in an old ReplicaSet, or by a rebase rule.
    pub fn note_secrets(&mut self, offered: &Candidate) {
        if matches!(&offered.documents, Documents::Rendered(rendered) if rendered.reads_secrets()) {
            if self.status.reads_secrets.replace(true).is_none() {
                // An earlier release may have shown values here.
                self.status.inspect = None;
                self.status.run.deploy.iter_mut().for_each(|deploy| deploy.step.stdout.clear());
            }
        } else if self.status.reads_secrets.is_none() {
            let is_first = self.status.render.is_none() && self.footprint().is_none();
            let is_deployed = self.status.render.as_ref().is_some_and(|in_force| in_force.applied)
                && choose(&self.app, &self.status, offered) == Choice::Unchanged;
            self.status.reads_secrets = (is_first || is_deployed).then_some(false);
        }
    }

    /// Moves the diff of a plan that an earlier release made out of the status, and leaves its headings.
    pub async fn withhold_stored_plan(&mut self) -> Result<(), Failure> {
        let may_leak = self.status.reads_secrets != Some(false);
        let plan = self.status.pending_plan.as_mut().filter(|plan| may_leak && plan.diff_secret_name.is_empty());
        let Some(plan) = plan else { return Ok(()) };
        plan.diff_secret_name = renders::store_diff(&self.context.client, &self.app, &plan.digest, &plan.diff).await?;
        plan.diff = plan.diff.split_inclusive('\n').filter(|line| line.starts_with("@@ ")).collect();
        Ok(())
    }
}
