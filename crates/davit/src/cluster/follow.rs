//! Shows a run as it goes, and turns its end into an exit code.

use davit_client::{Ending, Hold, Reason, Session, Subject, Update};

use super::flags::{ClusterFlags, Wait};
use super::show;
use crate::terminal::{Exit, Outcome, Progress, Text, Tone, note, print, warn};

pub(super) const HELD: u8 = 3;
pub(super) const TIMED_OUT: u8 = 4;

pub(super) fn tell(progress: &Progress, update: Update<'_>) {
    match update {
        Update::Activity(text) => progress.set(text),
        // The last word gives the cause of a failure.
        Update::Step(step) if step.succeeded == Some(false) => {
            progress.note(Text::from(format!("  {:<9}", step.name)) + show::step_result(step));
        }
        Update::Step(step) => {
            let detail = Tone::Dim.of(format!("  {}", step.detail).trim_end());
            progress.note(Text::from(format!("  {:<9}", step.name)) + show::step_result(step) + detail);
        }
    }
}

pub(super) async fn follow(session: &Session, cluster: &ClusterFlags, before: &Subject, wait: &Wait) -> Outcome {
    if wait.no_wait {
        return Ok(());
    }
    let progress = Progress::start(format!("Waiting for {}", before.name));
    let (ending, subject) = session.follow(before, wait.timeout, |update| tell(&progress, update)).await?;
    drop(progress);
    conclude(cluster, ending, &subject)
}

pub(super) fn conclude(cluster: &ClusterFlags, ending: Ending, subject: &Subject) -> Outcome {
    let (name, message) = (&subject.name, subject.message());
    let hint = |command: &str| cluster.hint(&format!("{command} {name}"));
    // Where the values are the cause, the error itself lists what is wrong with them.
    if ending != Ending::Ready && subject.reason() != Some(Reason::ValuesInvalid) {
        subject.warnings().iter().for_each(warn);
    }
    match ending {
        Ending::Ready => {
            let version = Some(subject.running_version()).filter(|version| !version.is_empty());
            let version = version.map(|version| format!(": {} {version}", subject.package())).unwrap_or_default();
            let warnings = subject.warnings();
            warnings.iter().for_each(warn);
            let proviso = Tone::Warn.of(if warnings.is_empty() { "" } else { ", with warnings" });
            Ok(print(Tone::Good.of(format!("{name} is ready")) + version + proviso)?)
        }
        Ending::Failed => {
            let error = Some(subject.error().trim_end()).filter(|error| !error.is_empty()).unwrap_or(message);
            note(error);
            let advice = match subject.reason() {
                Some(Reason::Forbidden) if subject.install.is_some() && !subject.is_being_deleted() => {
                    let create = cluster.hint(&format!("install {name} --create-rbac"));
                    format!("{create} grants the rights that it needs, and --print-rbac shows them")
                }
                _ => format!("see {}", hint("status")),
            };
            Err(format!("{name} failed ({}); {advice}", subject.reason_as_shown()).into())
        }
        Ending::Held => Err(Exit::with(
            HELD,
            match subject.pending_plan() {
                _ if subject.is_paused() => format!("{name} is paused; {} lets it run", hint("resume")),
                Some(plan) if let Some(hold) = Hold::of(plan).filter(|_| subject.reason().is_none()) => {
                    format!("the change to {name} is {hold}; {} sends it out now", hint("approve"))
                }
                Some(plan) => {
                    format!(
                        "{name} awaits approval ({}); run {}",
                        show::counts(plan.create, plan.update, plan.delete, plan.orphan),
                        hint("approve")
                    )
                }
                None => format!("{name} is {message}"),
            },
        )),
        Ending::TimedOut => {
            Err(Exit::with(TIMED_OUT, format!("timed out, though {name} goes on: {message}; see {}", hint("tree"))))
        }
    }
}
