//! `davit package test`.

use std::path::PathBuf;
use std::time::Duration;

use davit_author::{CaseResult, StepResult, TestRequest, Trial, counted};
use serde_json::json;

use super::session::{self, RegistryFlags, ReportFormat};
use crate::cluster::flags::{ClusterFlags, duration};
use crate::terminal::{Exit, Outcome, Text, Tone, note, print, print_data};

pub(super) const EXAMPLES: &str = "A case is a file in tests/, beside package.yml. With --cluster, each install gets a namespace of its own, unless -n names one.

Examples:
  davit package test web --update
  davit package test web --case ha
  davit package test web --cluster --upgrade-from catalog";

#[derive(clap::Args)]
#[command(mut_args(needs_cluster))]
pub(crate) struct TestArgs {
    /// It has package.yml, bundle/ and tests/
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Runs only this case
    #[arg(long, value_name = "NAME")]
    case: Vec<String>,
    /// Writes what the cases render now as their expected objects
    #[arg(long)]
    update: bool,
    /// Replaces the version in package.yml
    #[arg(long)]
    version: Option<String>,
    /// Also installs each case, upgrades to it and uninstalls it, in the cluster of your kubeconfig
    #[arg(long)]
    cluster: bool,
    /// The published versions: a repository's folder, a file of Packages, or a registry reference [default: the cluster's]
    #[arg(long, value_name = "SOURCE", requires = "cluster")]
    upgrade_from: Option<PathBuf>,
    /// Gives the cluster the bundle through this repository, with no version's tag [default: inside the Package]
    #[arg(long, value_name = "REGISTRY/REPOSITORY", requires = "cluster")]
    to: Option<String>,
    /// Fails if an uninstall leaves anything behind
    #[arg(long, requires = "cluster")]
    strict: bool,
    /// How long each install, upgrade and uninstall may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration, requires = "cluster")]
    timeout: Duration,
    /// How the results are printed
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    /// Shows the details of each error, every object of each step, and the diff of an upgrade
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    connection: ClusterFlags,
    #[command(flatten)]
    registries: RegistryFlags,
}

fn needs_cluster(flag: clap::Arg) -> clap::Arg {
    if ["namespace", "context", "kubeconfig"].contains(&flag.get_id().as_str()) {
        flag.requires("cluster")
    } else {
        flag
    }
}

impl TestArgs {
    pub fn run(self) -> Outcome {
        let request = TestRequest { folder: self.folder, version: self.version, cases: self.case, update: self.update };
        let results = session::run(self.registries, Some(self.verbose), async |author| -> Outcome<_> {
            let session = if self.cluster { Some(self.connection.connect().await?) } else { None };
            let (registry, upgrade_from, timeout) = (self.to, self.upgrade_from, self.timeout);
            let trial = session.map(|session| Trial { session, registry, upgrade_from, timeout });
            Ok(author.test(&request, trial).await?)
        })?;
        let failed = results.iter().filter(|result| !result.passed).count();
        if self.output == ReportFormat::Json {
            print_data(&format!(
                "{:#}\n",
                json!({"cases": results, "passed": results.len() - failed, "failed": failed})
            ))?;
        } else {
            results.iter().flat_map(|result| lines(result, self.verbose)).try_for_each(print)?;
        }
        let steps = results.iter().flat_map(|result| &result.steps);
        let leaves = steps.filter(|step| step.action == "uninstall").any(|step| !step.left_behind.is_empty());
        match (failed, counted(results.len(), "case")) {
            (0, _) if self.strict && leaves => Err(Exit::with(Exit::FAILED, "an uninstall left objects behind")),
            (0, all) => {
                note(Tone::Good.of(format!("{all} passed")));
                Ok(())
            }
            (_, all) => Err(Exit::with(Exit::FAILED, format!("{failed} of {all} failed"))),
        }
    }
}

fn lines(result: &CaseResult, verbose: bool) -> Vec<Text> {
    let verdict = if result.passed { Tone::Good.of("ok    ") } else { Tone::Bad.of("FAIL  ") };
    let mut lines = vec![verdict + &result.name + if result.updated { " (updated)" } else { "" }];
    for StepResult { action, version, created, updated, deleted, left_behind, diff } in &result.steps {
        let changes = [("created", created), ("updated", updated), ("deleted", deleted)];
        let counts =
            changes.iter().filter(|(_, all)| !all.is_empty()).map(|(verb, all)| format!("{} {verb}", all.len()));
        let counts = Some(Vec::from_iter(counts).join(", ")).filter(|it| !it.is_empty()).unwrap_or("no change".into());
        lines.push(format!("  {action} {version}: {counts}").into());
        for (verb, all) in changes.iter().filter(|_| verbose || *action == "upgrade") {
            lines.extend(all.iter().map(|object| format!("    {verb} {object}").into()));
        }
        lines.extend(left_behind.iter().map(|object| Tone::Warn.of(format!("    left behind {object}"))));
        lines.extend(diff.lines().filter(|_| verbose).map(|line| format!("    {line}").into()));
    }
    let shown = result.problems.iter().flat_map(|problem| problem.lines().take(if verbose { usize::MAX } else { 1 }));
    lines.extend(shown.map(|line| format!("  {line}").into()));
    lines
}
