//! `davit pause`, `resume`, `kick`, `approve` and `rollback`.

use std::time::Duration;

use davit_client::{Session, Subject};
use tokio::signal::unix::{SignalKind, signal};

use super::flags::{ClusterFlags, Consent, DryRun, Wait, name};
use super::follow::follow;
use super::show;
use crate::terminal::{Outcome, Progress, print};

/// A controller that is running shows a pause at once.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Target {
    /// An install, or an App that has none
    #[arg(value_parser = name)]
    name: String,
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

#[derive(clap::Args)]
pub(crate) struct RollbackArgs {
    /// The version to pin [default: the last earlier one that ran]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    #[command(flatten)]
    run: RunArgs,
}

impl Target {
    async fn open(&self) -> Outcome<(Session, Subject)> {
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.name).await?;
        Ok((session, subject))
    }

    pub async fn pause(self) -> Outcome {
        let (session, subject) = self.open().await?;
        self.dry_run.send(session.pause(&subject, self.dry_run.is_on())).await?;
        Ok(print(format!("{subject} paused{}", self.dry_run.suffix()))?)
    }
}

/// A signal in the middle must not leave the install paused.
pub(super) async fn kick(session: &Session, subject: &Subject, timeout: Duration) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut stop = Box::pin(async move {
        tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 }
    });
    let _progress = Progress::start(format!("Starting a run of {}", subject.name));
    session.kick(subject, timeout.min(ANSWER_PATIENCE), async { _ = (&mut stop).await }).await?;
    // The handlers stay for good, so from here on they have to end the process.
    tokio::spawn(async move { std::process::exit(stop.await) });
    Ok(())
}

impl RunArgs {
    async fn finish(&self, session: &Session, subject: &Subject, done: &str) -> Outcome {
        print(format!("{subject} {done}{}", self.target.dry_run.suffix()))?;
        if self.target.dry_run.is_on() {
            Ok(())
        } else {
            follow(session, &self.target.cluster, subject, &self.wait).await
        }
    }

    pub async fn resume(self) -> Outcome {
        let ((session, subject), dry_run) = (self.target.open().await?, &self.target.dry_run);
        dry_run.send(session.resume(&subject, dry_run.is_on())).await?;
        self.finish(&session, &subject, "resumed").await
    }

    pub async fn kick(self) -> Outcome {
        let ((session, subject), dry_run) = (self.target.open().await?, &self.target.dry_run);
        match dry_run.is_on() {
            true => dry_run.send(session.pause(&subject, true)).await?,
            false => kick(&session, &subject, self.wait.timeout).await?,
        }
        self.finish(&session, &subject, "kicked").await
    }
}

impl ApproveArgs {
    pub async fn run(self) -> Outcome {
        let ((session, subject), dry_run) = (self.run.target.open().await?, &self.run.target.dry_run);
        let plan =
            subject.pending_plan().ok_or_else(|| format!("{subject} has no plan to approve: {}", subject.message()))?;
        if self.plan.as_ref().is_some_and(|given| *given != plan.digest) {
            return Err(format!("the pending plan of {subject} is now {}; look at it again", plan.digest).into());
        }
        show::diff(&show::plan_diff(&session, &subject, plan).await?)?;
        show::field("Version", &plan.version)?;
        show::field("Changes", show::counts(plan.create, plan.update, plan.delete, plan.orphan))?;
        show::field("Plan", &plan.digest)?;
        if self.plan.is_none() && !dry_run.is_on() {
            self.consent.demand("Apply this plan?")?;
        }
        dry_run.send(session.approve(&subject, &plan.digest, dry_run.is_on())).await?;
        self.run.finish(&session, &subject, "approved").await
    }
}

impl RollbackArgs {
    pub async fn run(self) -> Outcome {
        let ((session, subject), dry_run) = (self.run.target.open().await?, &self.run.target.dry_run);
        let version = session.rollback_version(&subject, self.to.as_deref()).await?;
        dry_run.send(session.pin(&subject, &version, dry_run.is_on())).await?;
        let before = if subject.constraints().is_empty() { "any version" } else { subject.constraints() };
        self.run.finish(&session, &subject, &format!("pinned to {version}, in place of {before}")).await
    }
}
