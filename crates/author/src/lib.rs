//! Making, rendering, checking, publishing and copying packages. Nothing here touches a terminal, and only a
//! test touches a cluster.
//!
//! Each command is a method of [`Author`]. Rendering is the controller's own, through `davit_pipeline`.

mod copy;
mod documents;
mod error;
mod fields;
mod files;
mod folder;
mod init;
mod lint;
mod lock;
mod other_sources;
mod packages;
mod private_key;
mod published;
mod pull;
mod push;
mod registry;
mod render;
mod repository;
mod scenario;
mod schema;
mod sign;
mod spelling;
mod test;
mod ytt_files;

use std::path::PathBuf;

use davit_fetch::Fetcher;
use davit_pipeline::Pipeline;

pub use copy::{Copied, CopyRequest, Origin, Place};
pub use documents::to_yaml;
pub use error::Error;
pub use init::{InitRequest, UpdateRequest};
pub use lint::{Finding, LintRequest, Report, Rule, Severity};
pub use push::PushRequest;
pub use registry::docker_logins;
pub use render::RenderRequest;
pub use repository::RepositoryRequest;
pub use scenario::Surroundings;
pub use test::{CaseResult, StepResult, TestRequest, Trial};

type Result<T, E = Error> = std::result::Result<T, E>;

/// How many small registry requests, or lists of them, run at once.
const PARALLEL_REQUESTS: usize = 8;

/// What a command has to say while it works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Doing(String),
    Done(String),
    Warning(String),
    Found(Finding),
    /// Another program is about to use the terminal.
    Pause,
    /// Bytes of layers moved so far.
    Moved {
        bytes: u64,
        of: u64,
    },
}

/// How registries' certificates are checked.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// PEM files to trust beside the system's roots.
    pub ca_files: Vec<PathBuf>,
    /// Hosts whose certificate is not checked.
    pub unverified_hosts: Vec<String>,
}

/// One user's commands, with that user's Docker credentials.
pub struct Author {
    fetcher: Fetcher,
    repositories: registry::Repositories,
    trust: Trust,
    report: Box<dyn Fn(Event)>,
}

impl Author {
    pub fn new(trust: &Trust, report: impl Fn(Event) + 'static) -> Result<Self> {
        let mut settings = davit_fetch::Settings::default();
        for path in &trust.ca_files {
            settings.ca_certs.extend([&*String::from_utf8_lossy(&files::read(path)?), "\n"]);
        }
        settings.skip_tls_verify.clone_from(&trust.unverified_hosts);
        let fetcher = Fetcher::with_logins(settings, registry::docker_logins())?;
        let repositories = registry::Repositories::new(fetcher.clone());
        Ok(Self { repositories, fetcher, trust: trust.clone(), report: Box::new(report) })
    }

    fn pipeline(&self, look_up_images: bool) -> Result<Pipeline> {
        let mut settings = davit_pipeline::Settings::default();
        settings.template.look_up_images = look_up_images;
        Ok(Pipeline::with_fetcher(&settings, self.fetcher.clone()))
    }

    fn doing(&self, text: impl Into<String>) {
        (self.report)(Event::Doing(text.into()));
    }

    fn done(&self, text: impl Into<String>) {
        (self.report)(Event::Done(text.into()));
    }

    fn warn(&self, text: impl Into<String>) {
        (self.report)(Event::Warning(text.into()));
    }
}

/// `1 image`, `2 images`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
