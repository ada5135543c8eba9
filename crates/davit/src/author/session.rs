//! The flags that these commands share, and how their progress, errors and results are shown.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::rc::Rc;

use clap::{Args, ValueEnum};
use davit_author::{Author, Event, Finding, Rule, Severity, Surroundings, Trust};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::Outcome;
use crate::terminal::{self, Progress, Text, Tone};

#[derive(Args, Default)]
#[command(next_help_heading = "Registries (credentials are Docker's)")]
pub(super) struct RegistryFlags {
    /// Trusts the PEM certificates in this file too
    #[arg(long, value_name = "FILE")]
    registry_ca_cert: Vec<PathBuf>,
    /// Does not check the certificate of this host
    #[arg(long, value_name = "HOST")]
    registry_skip_tls_verify: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "In place of a cluster")]
pub(super) struct ClusterFlags {
    /// A file of Secrets and ConfigMaps that the steps read, or with a PackageInstall
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    #[arg(long, value_name = "VERSION", value_parser = Surroundings::parse_version,
        help = format!("The Kubernetes version that templates see [default: {}]", Surroundings::DEFAULT_KUBERNETES_VERSION))]
    kube_version: Option<String>,
    /// APIs that templates see beside the built-in ones, such as monitoring.coreos.com/v1
    #[arg(long, value_name = "GROUP/VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
}

impl From<ClusterFlags> for Surroundings {
    fn from(ClusterFlags { with, kube_version, api_versions }: ClusterFlags) -> Self {
        Self { objects: with, kubernetes_version: kube_version, api_versions }
    }
}

#[derive(Args)]
pub(super) struct LintFlags {
    /// Leaves out the findings of this rule of lint, such as unknown-field
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub allow: Vec<Rule>,
}

pub(super) fn finding_line(Finding { file, line, severity, rule, message, .. }: &Finding) -> Text {
    let label = if *severity == Severity::Error { Tone::Bad.of("error: ") } else { Tone::Warn.of("warning: ") };
    Text::from(format!("{file}:{line}: ")) + label + message + Tone::Dim.of(format!(" [{rule}]"))
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Yaml,
    Json,
}

impl Format {
    /// JSON is a List, whatever the count.
    pub fn print(self, objects: &[Value]) -> Outcome {
        let text = match self {
            Self::Yaml => davit_author::to_yaml(objects)?,
            Self::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        };
        Ok(terminal::print_data(&text)?)
    }
}

/// Does `work` with its events on stderr. An error is its first line, or if `verbose`, all of it.
pub(super) fn run<T, E: Into<Box<dyn std::error::Error>>>(
    flags: RegistryFlags,
    verbose: Option<bool>,
    work: impl AsyncFnOnce(&Author) -> Result<T, E>,
) -> Outcome<T> {
    let trust = Trust { ca_files: flags.registry_ca_cert, unverified_hosts: flags.registry_skip_tls_verify };
    let screen = Rc::new(Screen::default());
    let shown = screen.clone();
    let outcome = terminal::block_on(async {
        work(&Author::new(&trust, move |event| shown.show(event))?).await.map_err(Into::into)
    });
    screen.progress.take();
    outcome.map_err(|error| {
        let text = error.to_string();
        match (text.split_once('\n'), verbose) {
            (Some((cause, details)), Some(true)) => {
                terminal::note(details);
                cause.into()
            }
            (Some((cause, _)), Some(false)) => format!("{cause} (--verbose says more)").into(),
            _ => error,
        }
    })
}

#[derive(Default)]
struct Screen {
    progress: RefCell<Option<Progress>>,
    activity: RefCell<String>,
    tenths_shown: Cell<u64>,
}

impl Screen {
    fn show(&self, event: Event) {
        match event {
            Event::Doing(activity) => {
                self.set(&activity);
                self.activity.replace(activity);
            }
            Event::Done(line) => self.note(line.into()),
            Event::Warning(line) => self.note(Tone::Warn.of("Warning: ") + line),
            Event::Found(finding) => self.note(finding_line(&finding)),
            Event::Pause => drop(self.progress.take()),
            Event::Moved { bytes, of } => {
                // A log gets a line for each tenth, and only of a copy that takes a while.
                const QUICK: u64 = 32 << 20;
                let tenths = bytes / (of / 10).max(1);
                if std::io::stderr().is_terminal() || (of > QUICK && self.tenths_shown.replace(tenths) != tenths) {
                    self.set(&format!("{} of {}: {}", HumanBytes(bytes), HumanBytes(of), self.activity.borrow()));
                }
            }
        }
    }

    fn set(&self, activity: &str) {
        self.progress.borrow_mut().get_or_insert_with(|| Progress::start(activity)).set(activity);
    }

    fn note(&self, line: Text) {
        match &*self.progress.borrow() {
            Some(progress) => progress.note(line),
            None => terminal::note(line),
        }
    }
}
