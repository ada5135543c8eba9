//! An install's runs, and one of them with its diff and log.

use davit_api::{AppRun, RunResult, Trigger};
use davit_client::run_number;
use maud::{Markup, html};

use super::view::{Tab, View};
use super::{controls, diff, rollback};
use crate::parts::{self, Tone};
use crate::{Page, Params, Problem};

/// No watch covers AppRuns, and one can be written after the status that tells of it.
const PERIOD: u32 = 5;

fn result(run: &AppRun) -> Markup {
    let count = run.status.as_ref().and_then(|status| status.count).unwrap_or(1);
    let badge = match run.status.as_ref().and_then(|status| status.result) {
        None => parts::badge(Tone::Busy, "Running"),
        Some(RunResult::Succeeded) => parts::badge(Tone::Good, "Succeeded"),
        Some(RunResult::Failed) => parts::badge(Tone::Bad, "Failed"),
        Some(other) => parts::badge(Tone::Plain, format!("{other:?}")),
    };
    html! { (badge) @if count > 1 { " " span.tag { "×" (count) } } }
}

fn trigger(run: &AppRun) -> &'static str {
    run.spec.trigger.map_or("", |trigger| match trigger {
        Trigger::Install => "Install",
        Trigger::Upgrade => "Upgrade",
        Trigger::SpecChange => "Spec change",
        Trigger::InputChange => "Input change",
        Trigger::Sync => "Sync",
        Trigger::Retry => "Retry",
        Trigger::Approval => "Approval",
        Trigger::Window => "Window",
        Trigger::Rollback => "Rollback",
        Trigger::Drift => "Drift",
    })
}

fn started(run: &AppRun) -> Markup {
    html! { @if let Some(time) = &run.metadata.creation_timestamp { (parts::ago(&time.0.into())) } }
}

pub(super) async fn show(view: View) -> Result<Page, Problem> {
    let runs = view.session.runs(&view.subject).await?;
    let expired = view.subject.expired_revisions(&runs);
    let link =
        |number: u32| html! { a.name href=(view.path("/run", &[("number", &number.to_string())])) { "Run " (number) } };
    let content = html! {
        @if runs.is_empty() && expired.is_empty() {
            (parts::empty("No runs are on record", html! { p { "A run is recorded when it changes something or fails in a new way, and is kept for a day." } }))
        } @else {
            .card.flush {
                table.list.runs {
                    thead { tr { th { "Run" } th { "Result" } th { "Version" } th { "Trigger" } th { "Started" } th { "What happened" } } }
                    tbody {
                        @for run in runs.iter().rev() {
                            tr id={ "run-" (run_number(run)) } {
                                td { (link(run_number(run))) }
                                td { (result(run)) }
                                td data-label="Version" { (run.spec.package_version) }
                                td data-label="Trigger" { (trigger(run)) }
                                td data-label="Started" { (started(run)) }
                                td { span.clamp { (run.status.as_ref().map_or("", |status| &status.description)) } }
                            }
                        }
                        @for revision in expired.iter().rev() {
                            tr {
                                td { (link(revision.run)) }
                                td { @if revision.succeeded { (parts::badge(Tone::Good, "Succeeded")) } @else { (parts::badge(Tone::Bad, "Failed")) } }
                                td data-label="Version" { (revision.package_version) }
                                td {} td {}
                                td.muted { "Expired; its version and values are kept" }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(view.page(Tab::History, content).await.every(PERIOD))
}

/// For a run that succeeded with something other than the newest revision.
async fn way_back(view: &View, number: u32) -> Markup {
    let subject = &view.subject;
    let earlier = subject.revision(number).ok().filter(|it| it.succeeded && Some(*it) != subject.revisions().last());
    if earlier.is_none() || subject.install.is_none() {
        return html! {};
    }
    controls::buttons(vec![rollback::action(view, Some(number)).await], None)
}

fn facts(run: &AppRun) -> Markup {
    let status = run.status.clone().unwrap_or_default();
    let steps = status.steps.iter().filter_map(|step| Some(format!("{} {}", step.name, step.duration.as_ref()?)));
    let texts = [
        ("What happened", status.description.clone()),
        ("Trigger", trigger(run).to_owned()),
        ("Approved by", run.spec.approved_by.clone()),
        ("Version", run.spec.package_version.clone()),
        ("Steps", Vec::from_iter(steps).join(", ")),
    ];
    html! {
        dl.facts {
            @for (label, text) in texts.iter().filter(|(_, text)| !text.is_empty()) { dt { (label) } dd { (text) } }
            dt { "Started" } dd { (started(run)) }
            @if !run.spec.sources.is_empty() { dt { "Sources" } dd { @for source in &run.spec.sources { p.mono.digest { (source) } } } }
        }
    }
}

/// What the run's status says, for a user who may not read its output.
fn outline(run: &AppRun) -> Markup {
    let status = run.status.clone().unwrap_or_default();
    let lists = [("Deleted", status.deleted), ("Updated", status.updated), ("Created", status.created)];
    html! {
        dl.facts {
            @for (label, objects) in lists.iter().filter(|(_, objects)| !objects.is_empty()) {
                dt { (label) } dd { @for object in objects { p { (object) } } }
            }
        }
    }
}

/// With no number, the last.
pub(super) async fn run(view: View, query: Params) -> Result<Page, Problem> {
    let (runs, wanted) = (view.session.runs(&view.subject).await?, query.get("number"));
    let run = runs.iter().rfind(|run| wanted.is_empty() || wanted.parse() == Ok(run_number(run)));
    let number = run.map_or_else(|| wanted.parse().unwrap_or(0), run_number);
    let way_back = way_back(&view, number).await;
    let Some(run) = run else {
        let advice = html! {
            p { "Its diff and log are kept for a day, unless the install's runTemplate says otherwise." }
            (way_back)
            a href=(view.path("/history", &[])) { "All runs" }
        };
        return Ok(view.page(Tab::History, parts::empty("This run is not on record", advice)).await.every(PERIOD));
    };
    let output = match view.session.masked_run(&view.subject, run).await {
        Err(error) => html! { p.problem { (error) } },
        Ok((output, _)) if output.hidden.is_some() => parts::card(
            "The diff and the log are hidden",
            html! {
                p.muted { (parts::sentence(&output.hidden.unwrap_or_default())) "." }
                (outline(run))
            },
        ),
        Ok((output, changes)) => {
            let diff = diff::show(&changes, &view.command("history", &["--run", &number.to_string()]));
            let log = html! { @if !output.log.trim().is_empty() { (parts::card("Log", parts::code(output.log.trim_end()))) } };
            let has_failed = run.status.as_ref().is_some_and(|status| status.result == Some(RunResult::Failed));
            html! { @if has_failed { (log) (diff) } @else { (diff) (log) } }
        }
    };
    let content = html! {
        section.card {
            .lead { .row { h2 { "Run " (number) } (result(run)) } (way_back) }
            (facts(run))
        }
        (output)
    };
    let page = view.page(Tab::History, content).await;
    Ok(if run.completed().is_some() { page } else { page.every(PERIOD) })
}
