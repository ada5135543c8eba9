//! Small pieces of output that the commands share.

use std::io;

use davit_api::{PendingPlan, Timestamp};
pub(super) use davit_client::counts;
use davit_client::{InstallState, Line, Notes, Session, Sign, Step, Subject};

use crate::terminal::{Outcome, Text, Tone, note, one_line, print, warn};

pub(super) fn state(state: InstallState, paused: bool) -> Text {
    let tone = match state {
        InstallState::Ready => Tone::Good,
        InstallState::Failed => Tone::Bad,
        _ => Tone::Warn,
    };
    tone.of(format!("{state:?}")) + Tone::Warn.of(if paused { ", paused" } else { "" })
}

pub(super) fn step_result(step: &Step) -> Text {
    match step.succeeded {
        Some(true) => Tone::Good.of("ok"),
        Some(false) => Tone::Bad.of("failed"),
        None => Tone::Warn.of("running"),
    }
}

pub(super) fn age(time: Option<&Timestamp>) -> String {
    match time.map(|time| (Timestamp::now().unix_seconds() - time.unix_seconds()).max(0)) {
        None => "-".to_owned(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}

pub(super) fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// One line of at most `limit` characters, unless `whole`.
pub(super) fn clipped(text: &str, limit: usize, whole: bool) -> String {
    let line = one_line(text);
    match line.char_indices().nth(limit).filter(|_| !whole) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// `Label: text`, with later lines under the first. Nothing if the text is empty.
pub(super) fn field(label: &str, text: impl Into<Text>) -> io::Result<()> {
    let text = text.into();
    let (plain, head) = (text.to_string(), Tone::Bold.of(format!("{:<12} ", format!("{label}:"))));
    match plain.trim_end() {
        "" => Ok(()),
        lines if plain.contains('\n') => print(head + lines.replace('\n', &format!("\n{:13}", ""))),
        _ => print(head + text),
    }
}

pub(super) fn diff(text: &str) -> io::Result<()> {
    for line in text.lines() {
        let tone = match Line::parse(line).map(|line| line.sign) {
            Some(Sign::Added) => Tone::Good,
            Some(Sign::Removed) => Tone::Bad,
            None if line.starts_with('@') => Tone::Bold,
            _ => Tone::Plain,
        };
        print(tone.of(line))?;
    }
    Ok(())
}

/// The diff of a pending plan, with its values if the user may see them.
pub(super) async fn plan_diff(session: &Session, subject: &Subject, plan: &PendingPlan) -> Outcome<String> {
    Ok(session.full_diff(subject, plan).await?.unwrap_or_else(|| {
        note(format!("Only the changed paths are shown. The values are in Secret {}.", plan.diff_secret_name));
        plan.diff.clone()
    }))
}

/// A chart's notes. What came before them stands, whether or not they can be read.
pub(super) async fn notes(session: &Session, subject: &Subject) -> io::Result<()> {
    match session.notes(subject).await {
        Ok(Notes::None) => {}
        Ok(Notes::Text(text)) => {
            print("")?;
            print(Tone::Bold.of("Notes:"))?;
            print(text.trim_end())?;
        }
        Ok(Notes::Withheld) => note("The chart's notes are not shown, as you may not read Secrets here."),
        Err(error) => warn(format!("the chart's notes are not shown: {error}")),
    }
    Ok(())
}

pub(super) fn no_installs(namespace: &str, all_namespaces: bool) -> String {
    if all_namespaces { "No installs.".to_owned() } else { format!("No installs in namespace {namespace}.") }
}
