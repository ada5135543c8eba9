//! `davit pause`, `resume`, `kick` and `approve`.

use std::time::Duration;

use davit_client::{ANSWER_PATIENCE, Hold, Session};
use tokio::signal::unix::{SignalKind, signal};

use super::flags::{ClusterFlags, Consent, DryRun, Wait};
use super::follow::follow;
use super::repository::{self, Found, Named, named};
use super::show;
use crate::terminal::{Outcome, Progress, print, warn};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// An install, an App that has none, or a repository, also as repository/NAME
    #[arg(value_parser = named)]
    name: Named,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    /// Approves only if this is the pending plan's digest, and then does not ask
    #[arg(long, value_name = "DIGEST")]
    plan: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    run: RunArgs,
}

impl Target {
    async fn open(&self) -> Outcome<(Session, Found)> {
        let session = self.cluster.connect().await?;
        let found = self.name.find(&session).await?;
        Ok((session, found))
    }

    pub async fn pause(self) -> Outcome {
        let (session, found) = self.open().await?;
        self.dry_run.send(set_pause(&session, &found, true, self.dry_run.is_on())).await?;
        Ok(print(format!("{found} paused{}", self.dry_run.suffix()))?)
    }
}

async fn set_pause(session: &Session, found: &Found, paused: bool, dry_run: bool) -> davit_client::Result<()> {
    match found {
        Found::Install(subject) if paused => session.pause(subject, dry_run).await,
        Found::Install(subject) => session.resume(subject, dry_run).await,
        Found::Repository(repository) => session.pause_repository(repository, paused, dry_run).await,
    }
}

/// A signal in the middle must not leave it paused.
pub(super) async fn kick(session: &Session, found: &Found, timeout: Duration) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut stop = Box::pin(async move {
        tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 }
    });
    let _progress = Progress::start(format!("Starting a run of {found}"));
    let (patience, stopped) = (timeout.min(ANSWER_PATIENCE), async { _ = (&mut stop).await });
    match found {
        Found::Install(subject) => session.kick(subject, patience, stopped).await?,
        Found::Repository(repository) => session.kick_repository(repository, patience, stopped).await?,
    }
    // The handlers stay for good, so from here on they have to end the process.
    tokio::spawn(async move { std::process::exit(stop.await) });
    Ok(())
}

impl RunArgs {
    async fn finish(&self, session: &Session, found: &Found, done: &str) -> Outcome {
        let Target { dry_run, cluster, .. } = &self.target;
        print(format!("{found} {done}{}", dry_run.suffix()))?;
        match found {
            _ if dry_run.is_on() => Ok(()),
            Found::Install(subject) => follow(session, cluster, subject, &self.wait).await,
            Found::Repository(it) => repository::follow(session, cluster, it, &self.wait).await,
        }
    }

    pub async fn resume(self) -> Outcome {
        let ((session, found), dry_run) = (self.target.open().await?, &self.target.dry_run);
        dry_run.send(set_pause(&session, &found, false, dry_run.is_on())).await?;
        self.finish(&session, &found, "resumed").await
    }

    pub async fn kick(self) -> Outcome {
        let ((session, found), dry_run) = (self.target.open().await?, &self.target.dry_run);
        match dry_run.is_on() {
            true => dry_run.send(set_pause(&session, &found, true, true)).await?,
            false => kick(&session, &found, self.wait.timeout).await?,
        }
        self.finish(&session, &found, "kicked").await
    }
}

impl ApproveArgs {
    pub async fn run(self) -> Outcome {
        let ((session, found), dry_run) = (self.run.target.open().await?, &self.run.target.dry_run);
        let Found::Install(subject) = &found else { return Err(format!("{found} has no plans to approve").into()) };
        let plan = subject.plan_to_approve(self.plan.as_deref())?;
        show::diff(&show::plan_diff(&session, subject, plan).await?)?;
        show::field("Version", &plan.version)?;
        show::field("Changes", show::counts(plan.create, plan.update, plan.delete, plan.orphan))?;
        show::field("Hooks", plan.hooks.join("\n"))?;
        show::field("Plan", &plan.digest)?;
        subject.warnings().iter().for_each(warn);
        show::field("Note", Hold::of(plan).map(|it| format!("{it}; approval sends it out now")).unwrap_or_default())?;
        if self.plan.is_none() && !dry_run.is_on() {
            self.consent.demand("Apply this plan?")?;
        }
        dry_run.send(session.approve(subject, &plan.digest, dry_run.is_on())).await?;
        self.run.finish(&session, &found, "approved").await
    }
}
