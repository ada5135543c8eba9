//! `davit diff`.

use davit_api::PendingPlan;
use davit_author::docker_logins;
use davit_client::{Difference, Manifests, Subject};
use serde_json::json;

use super::flags::{ClusterFlags, Output, name};
use super::request::RequestFlags;
use super::show;
use crate::terminal::{Exit, Outcome, Progress, Tone, note, print, warn};

/// As with `kubectl diff`.
const DIFFERS: u8 = 1;
const TROUBLE: u8 = 2;
const TRYING: &str = "Rendering, and trying the changes on the server";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none. Without it, -f takes manifests: files, directories, or - for standard input
    #[arg(value_parser = name, required_unless_present = "values")]
    name: Option<String>,
    #[command(flatten)]
    request: RequestFlags,
    /// Shows the plan that awaits approval, as the controller made it. It needs no right to write
    #[arg(long, requires = "name", conflicts_with_all = ["package", "chart", "chart_secret", "images_copied_to", "version", "value_flags", "reset_values", "default_namespace"])]
    pending: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        self.output.refuse_wide()?;
        let differs = match &self.name {
            Some(name) if self.pending => self.show_pending(name).await,
            Some(name) => self.compare(name).await,
            None => self.compare_manifests().await,
        };
        if differs.map_err(|error| Exit::with(TROUBLE, error))? { Err(Exit::with(DIFFERS, "")) } else { Ok(()) }
    }

    /// Returns whether there is a difference.
    async fn compare(&self, name: &str) -> Outcome<bool> {
        let (session, mut progress) = (self.cluster.connect().await?, None);
        let starting = || progress = Some(Progress::start(TRYING));
        let difference = session.diff(&self.request.request(name), docker_logins(), starting).await?;
        drop(progress);
        difference.warnings.iter().for_each(warn);
        if self.output.is_data() {
            self.output.print(&data(&difference))?
        } else {
            describe(name, &difference)?
        }
        Ok(differs(&difference))
    }

    /// One that fails does not hide what the others would do.
    async fn compare_manifests(&self) -> Outcome<bool> {
        let mut request = self.request.request("");
        let files = std::mem::take(&mut request.values.files);
        if !request.is_empty() {
            return Err("with no name, -f takes manifests, and they say what each install gets".into());
        }
        let session = self.cluster.connect().await?;
        let manifests = Manifests::read(&files, &session.namespace)?;
        manifests.warnings.iter().for_each(warn);
        let progress = Progress::start(TRYING);
        let results = session.diff_manifests(&manifests, docker_logins()).await?;
        drop(progress);
        if results.is_empty() {
            note("The manifests hold no install or App, and nothing that one in the cluster reads.");
        }
        let (mut all, mut failures) = (Vec::new(), Vec::new());
        for (Subject { namespace, name, .. }, result) in &results {
            let title = format!("{namespace}/{name}");
            let mut entry = result.as_ref().map_or_else(|error| json!({"error": error.to_string()}), data);
            (entry["namespace"], entry["name"]) = (json!(namespace), json!(name));
            all.push(entry);
            let Ok(difference) = result.as_ref().map_err(|error| failures.push(format!("{title}: {error}"))) else {
                continue;
            };
            difference.warnings.iter().for_each(|warning| warn(format!("{title}: {warning}")));
            if !self.output.is_data() {
                if differs(difference) {
                    print(Tone::Bold.of(format!("# {title}")))?;
                }
                describe(&title, difference)?;
            }
        }
        if self.output.is_data() {
            self.output.print(&all)?;
        }
        match failures.is_empty() {
            true => Ok(results.iter().any(|(_, result)| result.as_ref().is_ok_and(differs))),
            false => Err(failures.join("; ").into()),
        }
    }

    /// Returns whether there is a plan.
    async fn show_pending(&self, name: &str) -> Outcome<bool> {
        let session = self.cluster.connect().await?;
        let subject = session.subject(name).await?;
        let Some(plan) = subject.pending_plan() else {
            note(format!("{subject} has no pending plan"));
            return Ok(false);
        };
        let plan = PendingPlan { diff: show::plan_diff(&session, &subject, plan).await?, ..plan.clone() };
        if self.output.is_data() {
            self.output.print(&plan)?;
        } else {
            show::diff(&plan.diff)?;
            show::field("Hooks", plan.hooks.join("\n"))?;
            note(format!("{}: {}", plan.digest, show::counts(plan.create, plan.update, plan.delete, plan.orphan)));
        }
        Ok(true)
    }
}

fn differs(Difference { preview, hooks, .. }: &Difference) -> bool {
    preview.created.len() + preview.updated.len() + preview.deleted.len() + preview.orphaned.len() + hooks.len() > 0
}

fn data(Difference { version, preview, hooks, .. }: &Difference) -> serde_json::Value {
    let [create, update, delete, unverified] =
        [&preview.created, &preview.updated, &preview.deleted, &preview.unverified]
            .map(|objects| objects.iter().map(ToString::to_string).collect::<Vec<_>>());
    let orphan: Vec<_> = preview.orphaned.iter().map(|orphan| orphan.object.to_string()).collect();
    json!({
        "version": version, "create": create, "update": update, "delete": delete, "unverified": unverified,
        "orphan": orphan, "hooks": hooks, "diff": preview.diff,
    })
}

fn describe(name: &str, difference @ Difference { version, preview, hooks, .. }: &Difference) -> Outcome {
    show::diff(&preview.diff)?;
    show::field("Hooks", hooks.join("\n"))?;
    preview.orphaned.iter().for_each(|orphan| note(format!("Stays in the cluster: {orphan}")));
    let summary = match differs(difference) {
        true => {
            show::counts(preview.created.len(), preview.updated.len(), preview.deleted.len(), preview.orphaned.len())
        }
        false => "no changes".into(),
    };
    note(format!("{}: {summary}", format!("{name} {version}").trim_end()));
    if !preview.unverified.is_empty() {
        let count = preview.unverified.len();
        note(format!("The server could not try {count} of them, as they need others first, or rights that you lack."));
    }
    Ok(())
}
