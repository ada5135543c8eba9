//! What `status`, `kick`, `pause` and `resume` do with a repository.

use std::fmt;

use davit_client::{Ending, Repository, Session, Subject};

use super::flags::{ClusterFlags, Wait, name};
use super::follow::{HELD, TIMED_OUT};
use crate::terminal::{Exit, Outcome, Progress, Tone, note, print};

/// `NAME`, or `repository/NAME` for a repository that has the name of an install.
#[derive(Clone)]
pub(super) struct Named {
    name: String,
    is_repository: bool,
}

pub(super) fn named(text: &str) -> Result<Named, &'static str> {
    match text.split_once('/') {
        Some(("repository" | "pkgr" | "packagerepository", rest)) => {
            Ok(Named { name: name(rest)?, is_repository: true })
        }
        _ => Ok(Named { name: name(text)?, is_repository: false }),
    }
}

pub(super) enum Found {
    Install(Box<Subject>),
    Repository(Box<Repository>),
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(subject) => subject.fmt(f),
            Self::Repository(repository) => repository.fmt(f),
        }
    }
}

impl Named {
    pub async fn find(&self, session: &Session) -> Outcome<Found> {
        let (name, namespace) = (&self.name, &session.namespace);
        if !self.is_repository
            && let Some(subject) = session.find(namespace, name).await?
        {
            return Ok(Found::Install(subject.into()));
        }
        match session.repository(name).await {
            Ok(Some(repository)) => Ok(Found::Repository(repository.into())),
            Err(error) if self.is_repository => Err(error.into()),
            _ if self.is_repository => {
                Err(format!("no PackageRepository named {name} in namespace {namespace}").into())
            }
            _ => {
                Err(format!("no PackageInstall or App named {name} in namespace {namespace}, and no repository").into())
            }
        }
    }
}

pub(super) async fn follow(session: &Session, cluster: &ClusterFlags, repository: &Repository, wait: &Wait) -> Outcome {
    if wait.no_wait {
        return Ok(());
    }
    let progress = Progress::start(format!("Waiting for {repository}"));
    let (ending, status) = session.follow_repository(repository, wait.timeout).await?;
    drop(progress);
    let hint = |command: &str| cluster.hint(&format!("{command} repository/{}", status.name));
    match ending {
        Ending::Ready => Ok(print(Tone::Good.of(format!("{} is ready", status.name)))?),
        Ending::Failed => {
            note(status.error.trim_end());
            Err(format!("{} failed ({}); see {}", status.name, status.reason, hint("status")).into())
        }
        Ending::Held => Err(Exit::with(HELD, format!("{repository} is paused; {} lets it sync", hint("resume")))),
        Ending::TimedOut => {
            Err(Exit::with(TIMED_OUT, format!("timed out, though the sync goes on; see {}", hint("status"))))
        }
    }
}
