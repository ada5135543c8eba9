//! `davit values`.

use davit_author::docker_logins;
use davit_client::ShownValues;

use super::flags::{ClusterFlags, Output, name};
use crate::terminal::{Outcome, note, print_data, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none
    #[arg(value_parser = name)]
    name: String,
    /// Shows those of an earlier run: its number, or last
    #[arg(long, value_name = "NUMBER", value_parser = run)]
    run: Option<Run>,
    /// Adds the package's own values and the defaults of its schema
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy)]
enum Run {
    Number(u32),
    Last,
}

fn run(text: &str) -> Result<Run, &'static str> {
    if text == "last" { Ok(Run::Last) } else { text.parse().map(Run::Number).map_err(|_| "a run is a number, or last") }
}

impl Args {
    pub async fn run(self) -> Outcome {
        self.output.refuse_wide()?;
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.name).await?;
        let run = self.run.map(|run| if let Run::Number(number) = run { number } else { subject.last_run() });
        let ShownValues { documents, templates, left_out } = match self.all {
            true => session.all_values(&subject, run, docker_logins()).await?,
            false => session.values(&subject, run).await?,
        };
        if documents.is_empty() && left_out.is_empty() {
            self.output.print(&serde_json::json!({}))?;
        }
        for (index, document) in documents.iter().enumerate() {
            print_data(if index > 0 && !self.output.is_json() { "---\n" } else { "" })?;
            self.output.print(document)?;
        }
        for (name, text) in &templates {
            match self.output.is_json() {
                true => warn(format!("{name} is left out, as only its step can evaluate it; --all does")),
                false => print_data(&format!("---\n# {name}\n{}\n", text.trim_end()))?,
            }
        }
        if let Some(restored) = subject.restored_run().filter(|_| run.is_none()) {
            let hint = self.cluster.hint(&format!("values {} --run {restored}", self.name));
            note(format!("A change was rolled back. {hint} shows the values that are deployed."));
        }
        // Output that goes into a file must not pass for all of them.
        if left_out.is_empty() {
            Ok(())
        } else {
            Err(format!("some values are left out: {}", left_out.join("; ")).into())
        }
    }
}
