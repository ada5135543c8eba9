//! `davit rollout`.

use davit_api::{InstallSet, InstallSetStatus};
use davit_client::{Ending, Session, stage_to_approve, way_back};

use super::flags::{ClusterFlags, Consent, DryRun, Output, Wait, name};
use super::follow::{HELD, TIMED_OUT};
use crate::terminal::{Exit, Outcome, Progress, Table, Tone, print};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Follows a rollout until it ends or needs a person, and shows its stages
    #[command(after_help = "Examples:\n  davit rollout status web\n  davit rollout status web --no-wait")]
    Status(StatusArgs),
    /// Starts the stage that awaits approval
    #[command(after_help = "Example:\n  davit rollout approve web --stage prod")]
    Approve(ApproveArgs),
    /// Changes no further target
    #[command(after_help = "Example:\n  davit rollout pause web")]
    Pause(PauseArgs),
    /// Ends a pause
    #[command(after_help = "Example:\n  davit rollout resume web")]
    Resume(Change),
    /// Returns every target to the revision that completed before the newest
    #[command(after_help = "Example:\n  davit rollout undo web --yes")]
    Undo(UndoArgs),
}

#[derive(clap::Args)]
struct Target {
    /// An InstallSet
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
pub(crate) struct StatusArgs {
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct PauseArgs {
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Change {
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    /// Approves only if this is the stage that waits
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Approves only if this is the revision that waits
    #[arg(long, value_name = "ID")]
    revision: Option<String>,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub(crate) struct UndoArgs {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    change: Change,
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Self::Status(args) => args.run().await,
            Self::Approve(args) => args.run().await,
            Self::Pause(PauseArgs { dry_run, target }) => {
                let session = target.cluster.connect().await?;
                dry_run.send(session.pause_rollout(&target.name, true, dry_run.is_on())).await?;
                Ok(print(format!("{} is paused{}", target.name, dry_run.suffix()))?)
            }
            Self::Resume(change) => {
                let (session, dry_run) = (change.target.cluster.connect().await?, &change.dry_run);
                dry_run.send(session.pause_rollout(&change.target.name, false, dry_run.is_on())).await?;
                change.conclude(&session, format!("{} is resumed", change.target.name)).await
            }
            Self::Undo(args) => args.run().await,
        }
    }
}

impl StatusArgs {
    async fn run(self) -> Outcome {
        let session = self.target.cluster.connect().await?;
        let (ending, set) = match self.wait.no_wait {
            true => (None, session.install_set(&self.target.name).await?),
            false => self.target.follow(&session, &self.wait).await.map(|(ending, set)| (Some(ending), set))?,
        };
        let status = set.status.unwrap_or_default();
        match self.output.is_data() {
            true => self.output.print(&status)?,
            false => show(&status, self.output.is_wide())?,
        }
        ending.map_or(Ok(()), |ending| self.target.exit(ending, &status))
    }
}

impl ApproveArgs {
    async fn run(self) -> Outcome {
        let Change { target, dry_run, .. } = &self.change;
        let session = target.cluster.connect().await?;
        let set = session.install_set(&target.name).await?;
        let approval = stage_to_approve(&set, self.stage.as_deref(), self.revision.as_deref())?;
        let what = format!("stage {} of revision {}", approval.stage, approval.revision);
        dry_run.send(session.approve_stage(&target.name, &approval, dry_run.is_on())).await?;
        self.change.conclude(&session, format!("Approved {what}")).await
    }
}

impl UndoArgs {
    async fn run(self) -> Outcome {
        let Change { target, dry_run, .. } = &self.change;
        let session = target.cluster.connect().await?;
        let set = session.install_set(&target.name).await?;
        let (from, to) = way_back(&set)?;
        let way = format!("from revision {} ({}) to {} ({})", from.id, from.version, to.id, to.version);
        if !dry_run.is_on() {
            self.consent.demand(&format!("Return every target of {} {way}?", target.name))?;
        }
        dry_run.send(session.undo_rollout(&target.name, from, dry_run.is_on())).await?;
        self.change.conclude(&session, format!("Returning {way}")).await
    }
}

impl Change {
    async fn conclude(&self, session: &Session, done: String) -> Outcome {
        print(done + self.dry_run.suffix())?;
        if self.wait.no_wait || self.dry_run.is_on() {
            return Ok(());
        }
        let (ending, set) = self.target.follow(session, &self.wait).await?;
        let status = set.status.unwrap_or_default();
        show(&status, false)?;
        self.target.exit(ending, &status)
    }
}

impl Target {
    async fn follow(&self, session: &Session, wait: &Wait) -> Outcome<(Ending, InstallSet)> {
        let progress = Progress::start(format!("Waiting for {}", self.name));
        let show = |set: &InstallSet| {
            if let Some(status) =
                set.status.as_ref().filter(|it| it.summary.observed_generation == set.metadata.generation)
            {
                progress.set(&status.summary.friendly_description);
            }
        };
        Ok(session.follow_rollout(&self.name, wait.timeout, show).await?)
    }

    fn exit(&self, ending: Ending, status: &InstallSetStatus) -> Outcome {
        let (name, state) = (&self.name, message(status));
        match ending {
            Ending::Ready => Ok(()),
            Ending::Failed => Err(format!("{name} failed: {state}").into()),
            Ending::Held if status.summary.condition("Paused").is_some() => {
                let resume = self.cluster.hint(&format!("rollout resume {name}"));
                Err(Exit::with(HELD, format!("{name} is paused; {resume} lets it go on")))
            }
            Ending::Held => Err(Exit::with(HELD, format!("{name} waits: {state}"))),
            Ending::TimedOut => Err(Exit::with(TIMED_OUT, format!("timed out, though {name} goes on: {state}"))),
        }
    }
}

fn message(status: &InstallSetStatus) -> &str {
    status.summary.condition("Ready").map_or("the controller has not seen it yet", |ready| &ready.message)
}

fn show(status: &InstallSetStatus, whole: bool) -> Outcome {
    if let Some(rollout) = &status.rollout {
        let paused = if status.summary.condition("Paused").is_some() { ", paused" } else { "" };
        let heading = format!("Revision {} ({})", rollout.revision.id, rollout.revision.version);
        print(Tone::Bold.of(heading) + format!(": {:?}{paused}", rollout.phase))?;
    }
    print(message(status))?;
    let mut stages = Table::new(["STAGE", "UPDATED", "READY", "FAILED", "UNREACHABLE", "TOTAL"]);
    for stage in &status.stages {
        let (it, mark) = (&stage.counts, if stage.name == status.stage { " (now)" } else { "" });
        let counts = [it.updated, it.ready, it.failed, it.unreachable, it.total].map(|count| count.to_string());
        stages.row([format!("{}{mark}", stage.name)].into_iter().chain(counts));
    }
    print("")?;
    stages.print(true)?;
    if !status.problems.is_empty() {
        let mut problems = Table::new(["TARGET", "INSTALL", "REASON", "MESSAGE"]);
        status.problems.iter().for_each(|it| problems.row([&it.target, &it.install, &it.reason, &it.message]));
        print("")?;
        problems.print(whole)?;
    }
    if status.unmatched > 0 {
        print(Tone::Warn.of(format!(
            "\nNo longer matched ({}): {}",
            status.unmatched,
            status.unmatched_installs.join(", ")
        )))?;
    }
    Ok(())
}
