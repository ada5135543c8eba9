//! A pending change, and its approval.
//!
//! The page's address names the plan that it shows. A refresh therefore never puts another plan under the reader's eyes.

use axum::response::{IntoResponse, Redirect, Response};
use davit_api::PendingPlan;
use davit_client::{Hold, Reason, Right, counts};
use maud::{Markup, html};

use super::view::{Tab, View};
use super::{controls, diff};
use crate::action::Action;
use crate::parts::{self, Tone};
use crate::{Done, Params, Problem, paths};

const NO_PLAN: &str = "none";
const DELETIONS_NAMED: usize = 8;

pub(super) async fn show(view: View, query: Params) -> Result<Response, Problem> {
    let content = match (view.subject.pending_plan(), query.get("plan")) {
        (plan, "") => {
            let digest = plan.map_or(NO_PLAN, |plan| &plan.digest);
            return Ok(Redirect::to(&paths::with_query("change", &[("plan", digest)])).into_response());
        }
        (Some(plan), shown) if plan.digest == shown => pending(&view, plan).await?,
        (Some(plan), shown) => replaced(&view, plan, shown == NO_PLAN),
        (None, shown) => nothing(&view, shown),
    };
    Ok(view.page(Tab::Change, content).await.into_response())
}

fn size(plan: &PendingPlan) -> String {
    counts(plan.create, plan.update, plan.delete, plan.orphan)
}

fn replaced(view: &View, plan: &PendingPlan, is_first: bool) -> Markup {
    let title = if is_first { "A change has come in" } else { "The plan changed while you were reading" };
    let body = html! {
        p { @if !is_first { "The one that you saw can no longer be approved. " } "The new plan has " (size(plan)) "." }
        a.button.primary href=(view.path("/change", &[("plan", &plan.digest)])) { "Read the new plan" }
    };
    html! { #replaced role="alert" { (parts::notice(Tone::Warn, title, body)) } }
}

fn nothing(view: &View, shown: &str) -> Markup {
    let advice = html! {
        @if shown == NO_PLAN {
            p { "A change waits here when " code { "approval" } " is " code { "Manual" } ", or until its window opens." }
        } @else {
            p { "The plan that was here has been approved, has gone out, or no longer fits what is asked for." }
        }
        a href=(view.path("/history", &[])) { "See what has run" }
    };
    parts::empty("No change is pending", advice)
}

/// Admission can ask for more than RBAC does, and only trying tells.
async fn refusal(view: &View, plan: &PendingPlan) -> Option<String> {
    if let Some(refusal) = view.ui.refusal(&view.session, &[Right::to_change(&view.subject)]).await {
        return Some(refusal);
    }
    let tried = view.session.approve(&view.subject, &plan.digest, true).await;
    Some(format!("You may not approve: {}.", tried.err()?.denial()?))
}

fn why_held(view: &View, plan: &PendingPlan) -> Markup {
    let (hold, needs_approval) = (Hold::of(plan), view.subject.reason() == Some(Reason::AwaitingApproval));
    html! {
        @if needs_approval || hold.is_none() { p { "Each change to it needs a person's approval." } }
        @if let Some(hold) = hold {
            p { "It is " (hold) ". Approval sends it out now." }
            @if let Some(time) = plan.not_before.as_ref().filter(|_| !needs_approval) {
                p.muted { "Otherwise it goes out in " (parts::countdown(time)) "." }
            }
        }
        @if view.subject.is_paused() { p { "It is paused, so nothing goes out until it is resumed." } }
    }
}

async fn pending(view: &View, plan: &PendingPlan) -> Result<Markup, Problem> {
    let (subject, refusal) = (&view.subject, refusal(view, plan).await);
    let changes = view.session.masked_plan(subject, plan).await?;
    let title = match (subject.running_version(), plan.version.as_str()) {
        (_, "") => "A change to its objects".to_owned(),
        ("", version) => format!("Install {version}"),
        (running, version) if running == version => format!("A change within {version}"),
        (running, version) => format!("From {running} to {version}"),
    };
    let lost = Vec::from_iter(changes.objects.iter().filter(|it| ["delete", "replace"].contains(&it.verb.as_str())));
    let listed = lost.iter().filter(|it| it.verb == "delete").count();
    let unlisted = usize::try_from(plan.delete).unwrap_or_default().saturating_sub(listed);
    let detail = html! {
        // The stylesheet shows it once the page behind the dialog has lost this plan.
        .outdated role="alert" { (parts::notice(Tone::Bad, "This plan is no longer the pending one", html! {})) }
        p { (title) ": " (size(plan)) "." }
        @if !lost.is_empty() || unlisted > 0 {
            (parts::notice(Tone::Warn, "It deletes", html! {
                @for change in lost.iter().take(DELETIONS_NAMED) { p.digest { (change.object) } }
                @if lost.len() > DELETIONS_NAMED { p { "and " (lost.len() - DELETIONS_NAMED) " more" } }
                @if unlisted > 0 { p { (unlisted) " that the diff does not show" } }
            }))
        }
        @if changes.is_cut { p { "The diff is too long to be shown whole, so the plan may also replace objects that it lacks." } }
        @if let Some(hold) = Hold::of(plan) { p { "It is " (hold) ", and approval sends it out now." } }
    };
    let approve = Action::new("Approve", view.path("/approve", &[]))
        .question(format!("Apply this plan to {}?", subject.name))
        .detail(detail)
        .command(view.command("approve", &["--plan", &plan.digest]))
        .field("plan", &plan.digest)
        .primary();
    let warnings = subject.warnings_beside_plan();
    Ok(html! {
        section.card #plan {
            .lead { h2 { (title) } (controls::buttons(vec![approve], refusal)) }
            dl.facts {
                dt { "Changes" } dd { (size(plan)) }
                dt { "Why it waits" } dd { (why_held(view, plan)) }
                @if plan.unverified > 0 {
                    dt { "Not checked" } dd { (plan.unverified) " of the new objects, as their Namespace or CRD is in this plan" }
                }
                @if !plan.hooks.is_empty() {
                    dt { "Hooks, in order" }
                    dd {
                        ol.hooks {
                            @for (event, hook) in plan.hooks.iter().map(|hook| hook.split_once(' ').unwrap_or(("", hook))) {
                                li { span.tag { (event) } " " (hook) }
                            }
                        }
                    }
                }
                dt { "Plan" } dd.mono.muted.digest { (plan.digest) }
            }
        }
        @for warning in &warnings { (parts::notice(Tone::Warn, parts::sentence(warning), html! {})) }
        (diff::show(&changes, &view.command("diff", &["--pending"])))
    })
}

pub(super) async fn approve(view: View, form: Params) -> Result<Done, Problem> {
    let plan = view.subject.plan_to_approve(Some(form.get("plan"))).map_err(|_| {
        Problem::new(
            "Nothing was approved: the plan changed after it was shown. Close this to see what is pending now.",
        )
    })?;
    view.session.approve(&view.subject, &plan.digest, false).await?;
    Ok(Done::new(format!("The change to {} is approved.", view.subject.name)).then(view.path("", &[])))
}
