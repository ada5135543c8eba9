//! The stages of a rollout, with a cell for each target.

use davit_client::{Progress, Stage, Stages, Target, TargetState};
use maud::{Markup, html};

use crate::parts::{self, Tone};
use crate::paths;

/// A stage with more targets has small cells, but for those in trouble.
const LARGE_CELLS: usize = 60;
/// In one stage. Those in trouble come first, so they are among them.
const MOST_CELLS: usize = 1000;

fn look(state: TargetState) -> (Tone, &'static str) {
    match state {
        TargetState::Failed => (Tone::Bad, "Failed"),
        TargetState::Unreachable => (Tone::Warn, "Unreachable"),
        TargetState::Changing => (Tone::Busy, "Changing"),
        TargetState::Queued => (Tone::Plain, "Queued"),
        TargetState::Updated => (Tone::Good, "Updated"),
        TargetState::Hidden => (Tone::Plain, "Hidden"),
    }
}

fn cell(target: &Target, is_crowded: bool) -> Markup {
    let (tone, word) = look(target.state);
    let is_small = is_crowded && !matches!(target.state, TargetState::Failed | TargetState::Unreachable);
    let path = target.install.as_ref().map(|(namespace, name)| paths::install(namespace, name));
    html! {
        li.small[is_small] {
            a.cell.(tone.class()) href=[path] title={ (target.name) ": " (target.message) } {
                (parts::icon(tone))
                span.sr-only[is_small] {
                    strong { (target.name) } " "
                    span.muted { (word) @if !target.running_version.is_empty() { " · runs " (target.running_version) } }
                }
            }
        }
    }
}

fn cells(targets: &[Target]) -> Markup {
    let is_crowded = targets.len() > LARGE_CELLS;
    let mut targets = Vec::from_iter(targets);
    if is_crowded {
        targets.sort_by_key(|target| target.state);
    }
    let rest = targets.split_off(targets.len().min(MOST_CELLS));
    html! {
        ul.cells { @for target in targets { (cell(target, is_crowded)) } }
        @if !rest.is_empty() { p.muted { "And " (rest.len()) " more, which the overview lists." } }
    }
}

fn stage(stage: &Stage, approve: &Markup) -> Markup {
    let (tone, word) = match stage.progress {
        _ if stage.counts.failed > 0 => (Tone::Bad, "Failing"),
        Progress::Ahead => (Tone::Plain, "Not started"),
        Progress::AwaitingApproval => (Tone::Warn, "Needs approval"),
        Progress::AtWork => (Tone::Busy, "In progress"),
        Progress::SoakingUntil(_) => (Tone::Busy, "Soaking"),
        Progress::Passed => (Tone::Good, "Done"),
    };
    let units =
        [(stage.soak_seconds / 3600, "h"), (stage.soak_seconds / 60 % 60, "min"), (stage.soak_seconds % 60, "s")];
    let soak =
        Vec::from_iter(units.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count} {unit}")))
            .join(" ");
    html! {
        li.stage.(tone.class()) id={ "stage-" (stage.name) } {
            section.card {
                .lead {
                    div {
                        .row { h2 { (stage.name) } (parts::badge(tone, word)) }
                        p.muted {
                            (stage.counts.updated) " of " (stage.counts.total) " updated"
                            @if stage.counts.failed > 0 { " · " (stage.counts.failed) " failed" }
                            @if stage.is_manual { " · starts on approval" }
                            @if stage.soak_seconds > 0 { " · soaks for " (soak) }
                        }
                    }
                    @match &stage.progress {
                        Progress::SoakingUntil(until) => p.soak { span.muted { "The soak ends in" } " " (parts::countdown(until)) },
                        Progress::AwaitingApproval => (approve),
                        _ => {}
                    }
                }
                @if stage.counts.total == 0 { p.muted { "No target matches this stage." } }
                @if !stage.targets.is_empty() { (cells(&stage.targets)) }
            }
        }
    }
}

pub(super) fn show(Stages { stages, others, limit }: &Stages, approve: &Markup) -> Markup {
    html! {
        @if let Some(limit) = limit {
            (parts::notice(Tone::Plain, "Not every target is shown", html! { p { (parts::sentence(limit)) ". The counts are complete." } }))
        }
        @if stages.is_empty() {
            (parts::empty("No stage has started", html! { p { "The stages appear once the controller has selected a version and found the targets." } }))
        } @else {
            ol.stages { @for each in stages { (stage(each, approve)) } }
        }
        @if !others.is_empty() {
            (parts::card(if limit.is_some() { "Its installs that you may see" } else { "Installs whose target no longer matches" }, cells(others)))
        }
    }
}
