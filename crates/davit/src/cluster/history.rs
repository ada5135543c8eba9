//! `davit history`.

use davit_api::{AppRun, Revision, RunResult};
use davit_client::{Session, run_number};

use super::flags::{ClusterFlags, Output, name};
use super::show::{self, age, field, or_dash};
use crate::terminal::{Outcome, Table, Text, Tone, note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none
    #[arg(value_parser = name)]
    name: String,
    /// Shows one run with its log and diff: its number, or last
    #[arg(long, value_name = "NUMBER")]
    run: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.name).await?;
        let runs = session.runs(&subject).await?;
        if let Some(wanted) = &self.run {
            let run = runs.iter().rfind(|run| wanted == "last" || wanted.parse() == Ok(run_number(run)));
            let all = self.cluster.hint(&format!("history {}", self.name));
            return self
                .describe(&session, run.ok_or_else(|| format!("{} has no run {wanted}; see {all}", self.name))?)
                .await;
        }
        if self.output.is_data() {
            return self.output.print(&runs);
        }
        let expired = subject.expired_revisions(&runs);
        if runs.is_empty() && expired.is_empty() {
            note(format!(
                "{} has no recorded runs. A run is kept for a day, unless its runTemplate says otherwise.",
                self.name
            ));
            return Ok(());
        }
        let mut table = Table::new(["RUN", "AGE", "TRIGGER", "VERSION", "RESULT", "DESCRIPTION"]);
        for Revision { run, package_version, succeeded, .. } in expired {
            let facts = [&run.to_string(), "-", "-", or_dash(package_version)].map(Text::from);
            let result = if *succeeded { Tone::Good.of("Succeeded") } else { Tone::Bad.of("Failed") };
            table.row(facts.into_iter().chain([result, "Expired; its version and values are kept".into()]));
        }
        for run in &runs {
            let facts =
                [run_number(run).to_string(), started(run), trigger(run), or_dash(&run.spec.package_version).into()];
            let description = run.status.as_ref().map_or("", |status| &status.description);
            table.row(facts.map(Text::from).into_iter().chain([result(run), description.into()]));
        }
        Ok(table.print(self.output.is_wide())?)
    }

    async fn describe(&self, session: &Session, run: &AppRun) -> Outcome {
        let (output, status) = (session.run_output(run).await?, run.status.clone().unwrap_or_default());
        if self.output.is_data() {
            let mut data = serde_json::json!({"run": run, "log": output.log, "diff": output.diff});
            output.hidden.iter().for_each(|hidden| data["hidden"] = hidden.as_str().into());
            return self.output.print(&data);
        }
        field("Run", format!("{}, {} ago", run_number(run), started(run)))?;
        field("Trigger", trigger(run))?;
        field("Approved by", &run.spec.approved_by)?;
        field("Version", &run.spec.package_version)?;
        field("Sources", run.spec.sources.join("\n"))?;
        field("Result", result(run) + format!("  {}", status.description))?;
        let steps = status.steps.iter().filter_map(|step| Some(format!("{} {}", step.name, step.duration.as_ref()?)));
        field("Steps", steps.collect::<Vec<_>>().join(", "))?;
        if let Some(hidden) = &output.hidden {
            let cause = run.completed().filter(|_| status.result == Some(RunResult::Failed));
            field("Cause", cause.map_or("", |completed| &completed.message))?;
            for (label, objects) in
                [("Created", &status.created), ("Updated", &status.updated), ("Deleted", &status.deleted)]
            {
                field(label, objects.join("\n"))?;
            }
            field("Log", Tone::Warn.of(format!("hidden, and so is the diff: {hidden}")))?;
        }
        field("Log", &output.log)?;
        if !output.diff.is_empty() {
            print("")?;
        }
        Ok(show::diff(&output.diff)?)
    }
}

fn started(run: &AppRun) -> String {
    age(run.metadata.creation_timestamp.as_ref().map(|time| time.0.into()).as_ref())
}

fn trigger(run: &AppRun) -> String {
    run.spec.trigger.map_or("-".to_owned(), |trigger| format!("{trigger:?}"))
}

fn result(run: &AppRun) -> Text {
    let Some((result, count)) = run.status.as_ref().and_then(|it| Some((it.result?, it.count.unwrap_or(1)))) else {
        return Tone::Warn.of("Running");
    };
    let tone = match result {
        RunResult::Succeeded => Tone::Good,
        RunResult::Failed => Tone::Bad,
        _ => Tone::Warn,
    };
    tone.of(if count > 1 { format!("{result:?} x{count}") } else { format!("{result:?}") })
}
