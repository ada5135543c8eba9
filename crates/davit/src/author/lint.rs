//! `davit package lint`.

use std::path::PathBuf;

use davit_author::{LintRequest, Severity};
use serde_json::json;

use super::session::{self, ClusterFlags, LintFlags, RegistryFlags, ReportFormat};
use crate::terminal::{Exit, Tone, note, print, print_data};

pub(super) const EXAMPLES: &str =
    "It needs no cluster and no network. It exits 1 on an error, and with --strict on a warning too.

Examples:
  davit package lint web
  davit package lint web --values production.yml --strict -o json";

#[derive(clap::Args)]
pub(crate) struct LintArgs {
    /// The folder of a package, a repository, a chart or ytt templates
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Also checks what these values give. Each file is a render of its own
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Replaces the version in package.yml
    #[arg(long)]
    version: Option<String>,
    /// Fails on a warning too
    #[arg(long)]
    strict: bool,
    /// Fetches the sources that are not in the folder, to check their templates too
    #[arg(long)]
    fetch: bool,
    #[command(flatten)]
    lint: LintFlags,
    /// How the findings are printed
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    /// Shows the details of a template's error
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl LintArgs {
    pub fn run(self) -> crate::Outcome {
        let request = LintRequest {
            folder: self.folder,
            version: self.version,
            values_files: self.values,
            fetch: self.fetch,
            allowed: self.lint.allow,
            surroundings: self.cluster.into(),
        };
        let report = session::run(self.registries, Some(self.verbose), async |author| author.lint(&request).await)?;
        let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
        if self.output == ReportFormat::Json {
            print_data(&format!(
                "{:#}\n",
                json!({"findings": report.findings, "errors": errors, "warnings": warnings})
            ))?;
        } else {
            for finding in &report.findings {
                print(session::finding_line(finding))?;
                finding.details.lines().filter(|_| self.verbose).try_for_each(|line| print(format!("  {line}")))?;
            }
        }
        let summary =
            format!("{} and {}", davit_author::counted(errors, "error"), davit_author::counted(warnings, "warning"));
        if errors > 0 || self.strict && warnings > 0 {
            return Err(Exit::with(Exit::FAILED, summary));
        }
        note(if warnings == 0 { Tone::Good.of("No findings") } else { summary.into() });
        Ok(())
    }
}
