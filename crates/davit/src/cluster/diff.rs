//! `davit diff`.

use davit_api::PendingPlan;
use davit_author::docker_logins;
use davit_client::Difference;
use serde_json::json;

use super::flags::{ClusterFlags, Output};
use super::request::RequestFlags;
use super::show;
use crate::terminal::{Exit, Outcome, Progress, note, warn};

/// As with `kubectl diff`.
const DIFFERS: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: RequestFlags,
    /// Shows the plan that awaits approval, as the controller made it. It needs no right to write
    #[arg(long, conflicts_with_all = ["package", "chart", "chart_secret", "version", "value_flags", "reset_values", "default_namespace"])]
    pending: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        self.output.refuse_wide()?;
        if self.pending {
            let is_pending = self.show_pending().await.map_err(|error| Exit::with(TROUBLE, error))?;
            return if is_pending { Err(Exit::with(DIFFERS, "")) } else { Ok(()) };
        }
        let Difference { version, preview, warnings } =
            self.compare().await.map_err(|error| Exit::with(TROUBLE, error))?;
        warnings.iter().for_each(warn);
        let (created, updated, deleted) = (&preview.created, &preview.updated, &preview.deleted);
        let differs = created.len() + updated.len() + deleted.len() + preview.orphaned.len() > 0;
        if self.output.is_data() {
            let [create, update, delete, unverified] = [created, updated, deleted, &preview.unverified]
                .map(|objects| objects.iter().map(ToString::to_string).collect::<Vec<_>>());
            let orphan: Vec<_> = preview.orphaned.iter().map(|orphan| orphan.object.to_string()).collect();
            self.output.print(&json!({
                "version": version, "create": create, "update": update, "delete": delete, "unverified": unverified,
                "orphan": orphan, "diff": preview.diff,
            }))?;
        } else {
            show::diff(&preview.diff)?;
            preview.orphaned.iter().for_each(|orphan| note(format!("Stays in the cluster: {orphan}")));
            let summary = match differs {
                true => show::counts(created.len(), updated.len(), deleted.len(), preview.orphaned.len()),
                false => "no changes".into(),
            };
            note(format!("{}: {summary}", format!("{} {version}", self.request.name).trim_end()));
            if !preview.unverified.is_empty() {
                note(format!(
                    "The server could not try {} of them, as they need others first.",
                    preview.unverified.len()
                ));
            }
        }
        if differs { Err(Exit::with(DIFFERS, "")) } else { Ok(()) }
    }

    /// Returns whether there is a plan.
    async fn show_pending(&self) -> Outcome<bool> {
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.request.name).await?;
        let Some(plan) = subject.pending_plan() else {
            note(format!("{subject} has no pending plan"));
            return Ok(false);
        };
        let plan = PendingPlan { diff: show::plan_diff(&session, &subject, plan).await?, ..plan.clone() };
        if self.output.is_data() {
            self.output.print(&plan)?;
        } else {
            show::diff(&plan.diff)?;
            note(format!("{}: {}", plan.digest, show::counts(plan.create, plan.update, plan.delete, plan.orphan)));
        }
        Ok(true)
    }

    async fn compare(&self) -> Outcome<Difference> {
        let (session, request) = (self.cluster.connect().await?, self.request.request());
        let mut progress = None;
        let starting = || progress = Some(Progress::start("Rendering, and trying the changes on the server"));
        Ok(session.diff(&request, docker_logins(), starting).await?)
    }
}
