//! An install at a glance: what is wrong or waiting, what runs, and its objects.

use davit_client::{Hold, InstallState, Reason, Status, Step, counts};
use maud::{Markup, html};

use super::cause;
use super::view::{Tab, View};
use crate::parts::{self, Tone};
use crate::{Page, Params, paths};

/// Objects change without a word from the controller.
pub(super) const PERIOD: u32 = 5;

pub(super) async fn show(view: View, query: Params) -> Page {
    let status = view.subject.status();
    let content = html! {
        (notices(&view, &status))
        .columns.even { (parts::card("Details", facts(&view, &status))) (parts::card("Last run", steps(&status.steps))) }
        div.stack #objects data-load=(view.path("/objects", &[("all", query.get("all"))])) {
            (parts::card("Objects", html! { p.muted { "Loading…" } }))
        }
    };
    view.page(Tab::Summary, content).await.every(PERIOD)
}

fn notices(view: &View, status: &Status) -> Markup {
    let reason = view.subject.reason();
    let is_about_plan =
        status.pending_plan.is_some() && matches!(reason, Some(Reason::AwaitingApproval | Reason::AwaitingWindow));
    let is_quiet = match status.state {
        InstallState::Ready => true,
        InstallState::Failed => false,
        // A message that only repeats the reason adds nothing to the badge.
        _ => is_about_plan || status.paused || status.message == status.reason,
    };
    let has_run = view.subject.app.iter().flat_map(|app| &app.status).any(|status| !status.last_run.is_empty());
    let links = html! {
        @match reason {
            Some(Reason::DependencyNotReady | Reason::DependencyMissing | Reason::DependencyForbidden | Reason::DependencyCycle | Reason::HeldBack) => {
                a href=(view.path("/dependencies", &[])) { "See its dependencies" }
            }
            _ => {
                @if has_run && status.state == InstallState::Failed { a href=(view.path("/run", &[])) { "See the last run's log" } }
            }
        }
    };
    html! {
        @if !is_quiet { (cause::of(status, links)) }
        @if let Some(plan) = &status.pending_plan {
            @let title = match Hold::of(plan).filter(|_| reason != Some(Reason::AwaitingApproval)) {
                Some(hold) => format!("A change is {hold}"),
                None => "A change awaits approval".to_owned(),
            };
            #pending {
                (parts::notice(Tone::Warn, title, html! {
                    p {
                        @if !plan.version.is_empty() { "Version " (plan.version) ": " }
                        (counts(plan.create, plan.update, plan.delete, plan.orphan)) "."
                    }
                    a.button.primary href=(view.path("/change", &[("plan", &plan.digest)])) { "Review the change" }
                }))
            }
        }
        @if status.paused {
            (parts::notice(Tone::Plain, "It is paused", html! { p { "No run starts and no drift is repaired until it is resumed." } }))
        }
        @let warnings = view.subject.warnings_beside_plan();
        @if !warnings.is_empty() {
            (parts::notice(Tone::Warn, "Worth a look", html! { @for warning in &warnings { p { (parts::sentence(warning)) } } }))
        }
    }
}

fn facts(view: &View, status: &Status) -> Markup {
    let subject = &view.subject;
    let chart = subject.install.as_ref().and_then(|install| install.spec.chart.as_ref());
    let render = subject.app.as_ref().and_then(|app| app.status.as_ref()?.render.as_ref());
    let sources = render.filter(|_| subject.install.is_none()).map_or(&[][..], |render| &render.sources);
    html! {
        dl.facts {
            @if subject.install.is_some() {
                @if chart.is_some() {
                    dt { "Chart" } dd { (status.package) }
                } @else {
                    dt { "Package" } dd { a href=(paths::package(&subject.namespace, &status.package)) { (status.package) } }
                }
                dt { "Running" }
                dd { @if status.running_version.is_empty() { span.muted { "Nothing yet" } } @else { strong { (status.running_version) } } }
                @if !status.wanted_version.is_empty() && status.wanted_version != status.running_version {
                    dt { "Wanted" } dd { (status.wanted_version) }
                }
                dt { "Asks for" }
                dd { @if status.constraints.is_empty() { "Any version" } @else { code { (status.constraints) } } }
            }
            @if let Some(newer) = status.available.as_ref().filter(|it| it.reason.is_some() && it.newest != status.wanted_version) {
                dt { "Available" } dd { (newer.newest) " " span.muted { "· " (newer.message) } }
            }
            @if !sources.is_empty() { dt { "Sources" } dd { @for source in sources { p.mono { (source) } } } }
            @if let Some(rollback) = &status.rollback {
                dt { "Rolled back" } dd { "From " (rollback.failed_version) " to " (rollback.restored_version) }
                @if !rollback.kept.is_empty() { dt { "Left over" } dd { @for object in &rollback.kept { p { (object) } } } }
            }
            @if let Some((namespace, name)) = subject.install_set() {
                dt { "Rollout" } dd { a href=(paths::rollout(&namespace, &name)) { (namespace) "/" (name) } }
            }
            @if let Some(time) = &status.created_at { dt { "Created" } dd { (parts::ago(time)) } }
        }
    }
}

fn with_short_digests(text: &str) -> String {
    let mut pieces = text.split("sha256:");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| match piece.split_at_checked(64) {
        Some((digest, rest)) if digest.bytes().all(|it| it.is_ascii_hexdigit()) => {
            format!("{text}sha256:{}…{rest}", &digest[..12])
        }
        _ => format!("{text}sha256:{piece}"),
    })
}

pub(super) fn steps(steps: &[Step]) -> Markup {
    html! {
        @if steps.is_empty() { p.muted { "It has not run yet." } }
        ol.steps {
            @for step in steps {
                @let (tone, word) = match step.succeeded {
                    Some(true) => (Tone::Good, "succeeded"),
                    Some(false) => (Tone::Bad, "failed"),
                    None => (Tone::Busy, "under way"),
                };
                li {
                    (parts::icon(tone))
                    strong { (parts::sentence(step.name)) span.sr-only { " " (word) } }
                    span.muted.clamp title=(step.detail) { (with_short_digests(&step.detail)) }
                    span.muted { @if let Some(time) = &step.started_at { (parts::ago(time)) } }
                }
            }
        }
    }
}
