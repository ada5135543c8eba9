//! The flags that these commands share, and how their progress, errors and results are shown.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::rc::Rc;

use clap::{Args, ValueEnum};
use davit_author::{Author, Error, Event, Surroundings, Trust};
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
    #[arg(long, value_name = "VERSION", value_parser = kubernetes_version,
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

fn kubernetes_version(text: &str) -> Result<String, &'static str> {
    let version = [text.to_owned(), format!("{text}.0")].iter().find_map(|it| davit_api::version::parse_tag(it));
    version.map(|version| version.to_string()).ok_or("expected a version such as 1.33 or 1.33.2")
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Yaml,
    Json,
}

impl Format {
    /// As kubectl does, JSON puts several objects into a List.
    pub fn print(self, objects: &[Value]) -> Outcome {
        let text = match (self, objects) {
            (Self::Yaml, _) => davit_author::to_yaml(objects)?,
            (Self::Json, [object]) => format!("{object:#}\n"),
            (Self::Json, _) => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        };
        Ok(terminal::print_data(&text)?)
    }
}

/// Does `work` with its events on stderr. An error is its first line, or if `verbose`, all of it.
pub(super) fn run<T>(
    flags: RegistryFlags,
    verbose: Option<bool>,
    work: impl AsyncFnOnce(&Author) -> Result<T, Error>,
) -> Outcome<T> {
    let trust = Trust { ca_files: flags.registry_ca_cert, unverified_hosts: flags.registry_skip_tls_verify };
    let screen = Rc::new(Screen::default());
    let shown = screen.clone();
    let outcome = terminal::block_on(async { Ok(work(&Author::new(&trust, move |event| shown.show(event))?).await?) });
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
