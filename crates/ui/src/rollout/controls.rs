//! Approving a stage, and pausing, resuming or undoing a rollout.

use axum::extract::{Path, State};
use davit_api::InstallSet;
use davit_client::{Right, Session, awaited_approval, stage_to_approve, way_back};
use maud::{Markup, html};

use super::Named;
use crate::action::Action;
use crate::install::buttons;
use crate::{Done, Params, Problem, Ui, paths};

/// Those of the heading, and the one of the stage that awaits approval.
pub(super) async fn of(ui: &Ui, session: &Session, name: &str, set: &InstallSet) -> (Markup, Markup) {
    let namespace = &session.namespace;
    let refusal = ui.refusal(session, &[Right::patch::<InstallSet>(namespace, name)]).await;
    let action = |label, verb, flags: &[&str], question: String, detail: &str| {
        let action = Action::new(label, format!("{}/{verb}", paths::rollout(namespace, name))).question(question);
        action
            .detail(html! { p { (detail) } })
            .command(ui.command(namespace, &[&["rollout", verb, name], flags].concat()))
    };
    let mut actions = vec![if set.spec.paused {
        action("Resume", "resume", &[], format!("Resume the rollout of {name}?"), "It goes on from where it stopped.")
            .primary()
    } else {
        let detail = "No further target changes until it is resumed. Those that are changing go on.";
        action("Pause", "pause", &[], format!("Pause the rollout of {name}?"), detail)
    }];
    if let Ok((from, to)) = way_back(set) {
        let detail = format!(
            "Every target returns from revision {} ({}) to {} ({}). That waits for no soak, approval or window.{}",
            from.id,
            from.version,
            to.id,
            to.version,
            if set.spec.paused { " It also ends the pause." } else { "" }
        );
        let undo = action("Roll back", "undo", &[], format!("Roll {name} back?"), &detail);
        actions.push(undo.field("from", &from.id).field("to", &to.id).danger());
    }
    let mut approve = html! {};
    if let (Ok(waits), Some(status)) = (awaited_approval(set), &set.status) {
        let mut refusal = refusal.clone();
        if refusal.is_none() {
            // Admission can ask for more than RBAC does, and only trying tells.
            let denied = session.approve_stage(name, &waits, true).await.err();
            refusal = denied.and_then(|error| Some(format!("You may not approve: {}.", error.denial()?)));
        }
        let total = status.stages.iter().find(|stage| stage.name == waits.stage).map_or(0, |stage| stage.counts.total);
        let detail = format!("Version {} then goes out to its targets, of which there are {total}.", status.version);
        let flags = ["--stage", &waits.stage, "--revision", &waits.revision];
        let action = action("Approve", "approve", &flags, format!("Start stage {} of {name}?", waits.stage), &detail);
        approve =
            buttons(vec![action.field("stage", &waits.stage).field("revision", &waits.revision).primary()], refusal);
    }
    (buttons(actions, refusal), approve)
}

pub(super) async fn approve(
    State(ui): State<Ui>,
    Path((namespace, name)): Named,
    form: Params,
) -> Result<Done, Problem> {
    let session = ui.session(&namespace)?;
    let set = session.install_set(&name).await?;
    let approval = stage_to_approve(&set, Some(form.get("stage")), Some(form.get("revision")))?;
    session.approve_stage(&name, &approval, false).await?;
    Ok(Done::new(format!("Stage {} is approved.", approval.stage)))
}

pub(super) async fn pause(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Done, Problem> {
    ui.session(&namespace)?.pause_rollout(&name, true, false).await?;
    Ok(Done::new(format!("{name} is paused.")))
}

pub(super) async fn resume(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Done, Problem> {
    ui.session(&namespace)?.pause_rollout(&name, false, false).await?;
    Ok(Done::new(format!("{name} is resumed.")))
}

pub(super) async fn undo(State(ui): State<Ui>, Path((namespace, name)): Named, form: Params) -> Result<Done, Problem> {
    let session = ui.session(&namespace)?;
    let set = session.install_set(&name).await?;
    let (from, to) = way_back(&set)?;
    if from.id != form.get("from") || to.id != form.get("to") {
        return Err(Problem::new(format!(
            "Nothing was changed, as the newest revision is now {}. Close this and look again.",
            from.id
        )));
    }
    session.undo_rollout(&name, from, false).await?;
    Ok(Done::new(format!("{name} is returning to version {}.", to.version)))
}
