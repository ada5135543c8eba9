//! The page of an InstallSet's rollout.

mod controls;
mod stages;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use davit_api::{InstallSet, InstallSetStatus, Phase, RolloutPhase};
use davit_client::{Progress, Reason, Stages};
use maud::{Markup, html};

use crate::parts::{self, Tone};
use crate::{Page, Problem, Ui, install, local, paths};

/// The targets are in namespaces that the page does not watch.
const PERIOD: u32 = 5;

type Named = Path<(String, String)>;

pub(crate) fn routes() -> Router<Ui> {
    let path = |rest: &str| format!("/rollouts/{{namespace}}/{{name}}{rest}");
    Router::new()
        .route(&path(""), get(show))
        .route(&path("/approve"), post(controls::approve))
        .route(&path("/pause"), post(controls::pause))
        .route(&path("/resume"), post(controls::resume))
        .route(&path("/undo"), post(controls::undo))
}

/// The badge, and what there is to say beyond what the stages show.
fn standing(set: &InstallSet, status: &InstallSetStatus, stages: &Stages) -> (Markup, Markup) {
    let summary = &status.summary;
    let Some(ready) = summary.condition("Ready").filter(|_| summary.observed_generation == set.metadata.generation)
    else {
        return (parts::badge(Tone::Busy, "Pending"), html! {});
    };
    let has_failed = matches!(summary.phase(), Some(Phase::ReconcileFailed | Phase::DeleteFailed));
    let explained =
        install::explain(has_failed, &ready.reason, (&ready.message, &summary.useful_error_message), html! {});
    let is_soaking = stages.stages.iter().any(|stage| matches!(stage.progress, Progress::SoakingUntil(_)));
    let (tone, word, needs_words) = match Reason::named(&ready.reason) {
        Some(Reason::RollingBack) => (Tone::Bad, "Rolling back", true),
        Some(Reason::RolledBack) => (Tone::Bad, "Rolled back", true),
        _ if has_failed => (Tone::Bad, "Failed", true),
        Some(Reason::AwaitingApproval) => (Tone::Warn, "Needs approval", false),
        Some(_) => (Tone::Busy, "Waiting", true),
        None if set.metadata.deletion_timestamp.is_some() => (Tone::Busy, "Deleting", true),
        None if summary.phase() == Some(Phase::ReconcileSucceeded) => (Tone::Good, "Ready", false),
        None if is_soaking => (Tone::Busy, "Soaking", false),
        None => (Tone::Busy, "Rolling out", false),
    };
    (
        parts::badge(tone, word),
        if needs_words {
            explained
        } else {
            html! {}
        },
    )
}

fn facts(set: &InstallSet, status: &InstallSetStatus) -> Markup {
    let earlier =
        status.rollout.as_ref().filter(|it| it.phase == RolloutPhase::Progressing).and_then(|it| it.completed.as_ref());
    html! {
        dl.figures {
            div { dt { "Package" } dd { (set.spec.template.spec.source_name()) } }
            @if let Some(rollout) = &status.rollout {
                div {
                    dt { "Version" }
                    dd { @if let Some(earlier) = earlier.filter(|it| it.version != status.version) { span.muted { (earlier.version) " → " } } (status.version) }
                }
                div { dt { "Revision" } dd { (rollout.goal().id) } }
            }
            div { dt { "Updated" } dd { (status.counts.updated) " of " (status.counts.total) " targets" } }
            @if let Some(newer) = status.available.as_ref().filter(|it| it.reason.is_some() && it.newest != status.version) {
                div { dt { "Available" } dd title=(newer.message) { (newer.newest) } }
            }
        }
    }
}

fn problems(status: &InstallSetStatus) -> Markup {
    html! {
        dl.facts {
            @for problem in &status.problems {
                dt {
                    @match problem.install.split_once('/') {
                        Some((namespace, name)) => a href=(paths::install(namespace, name)) { (problem.target) },
                        None => (problem.target),
                    }
                }
                dd { span.tag { (problem.reason) } " " (problem.message) }
            }
        }
    }
}

async fn show(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Page, Problem> {
    local::run(move || async move {
        let session = ui.session(&namespace)?;
        let set = session.install_set(&name).await?;
        let (status, stages) = (set.status.clone().unwrap_or_default(), session.stages(&set).await?);
        let (actions, approve) = controls::of(&ui, &session, &name, &set).await;
        let (badge, words) = standing(&set, &status, &stages);
        let beside = html! { (badge) @if set.spec.paused { (parts::badge(Tone::Plain, "Paused")) } span.tag { "InstallSet" } };
        let content = html! {
            (parts::heading(&paths::crumbs(&namespace), &name, beside, actions))
            (words)
            @if set.spec.paused {
                (parts::notice(Tone::Plain, "It is paused", html! { p { "No further target changes until it is resumed." } }))
            }
            section.card { (facts(&set, &status)) }
            (stages::show(&stages, &approve))
            @if !status.problems.is_empty() { (parts::card("What is in the way", problems(&status))) }
        };
        Ok(Page::new(format!("{namespace}/{name}"), content).watching(&namespace).every(PERIOD))
    })
    .await
}
