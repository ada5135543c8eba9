//! Sync now, pause and resume.

use davit_client::{ANSWER_PATIENCE, Right};
use maud::{Markup, html};

use super::rollback;
use super::view::View;
use crate::action::Action;
use crate::{Done, Problem, local};

/// A row of actions, which says once why any is refused. `refusal` holds for all of them.
pub(crate) fn buttons(actions: Vec<Action>, refusal: Option<String>) -> Markup {
    let actions = Vec::from_iter(actions.into_iter().map(|action| action.refused(refusal.clone())));
    html! {
        .controls {
            .row { @for action in &actions { (action) } }
            @if let Some(refusal) = actions.iter().find_map(Action::refusal) { small.muted { (refusal) } }
        }
    }
}

/// What each of the three does to one kind of resource, in a sentence or two.
pub(super) struct Effects {
    pub sync: &'static str,
    pub pause: &'static str,
    pub resume: &'static str,
}

const ON_AN_INSTALL: Effects = Effects {
    sync: "A run starts now: it fetches, renders and applies what has changed. Approvals and windows still hold.",
    pause: "No run starts and no drift is repaired until it is resumed. A run under way finishes.",
    resume: "A run starts now, and applies whatever has changed since the pause.",
};

impl Effects {
    /// For the resource whose page is at `path`. `command` gives the `davit` command with a verb.
    pub fn actions(&self, name: &str, is_paused: bool, path: &str, command: impl Fn(&str) -> String) -> Vec<Action> {
        let action = |label, rest, verb, question: String, detail: &str| {
            let action = Action::new(label, format!("{path}/{rest}")).question(question);
            action.detail(html! { p { (detail) } }).command(command(verb))
        };
        if is_paused {
            return vec![action("Resume", "resume", "resume", format!("Resume {name}?"), self.resume).primary()];
        }
        vec![
            action("Sync now", "sync", "kick", format!("Sync {name} now?"), self.sync),
            action("Pause", "pause", "pause", format!("Pause {name}?"), self.pause),
        ]
    }
}

pub(super) async fn of_install(view: &View) -> Markup {
    let (subject, path) = (&view.subject, view.path("", &[]));
    let mut actions =
        ON_AN_INSTALL.actions(&subject.name, subject.is_held_by_pause(), &path, |verb| view.command(verb, &[]));
    let has_moved_on = subject.revisions().len() > 1 || subject.running_version() != subject.wanted_version();
    if has_moved_on && !subject.running_version().is_empty() {
        actions.push(rollback::action(view, None).await);
    }
    buttons(actions, view.ui.refusal(&view.session, &[Right::to_change(subject)]).await)
}

pub(super) async fn sync(View { ui, session, subject }: View) -> Result<Done, Problem> {
    local::run(move || async move {
        session.kick(&subject, ANSWER_PATIENCE, ui.stopping()).await?;
        Ok(Done::new(format!("A run of {} has started.", subject.name)))
    })
    .await
}

pub(super) async fn pause(View { session, subject, .. }: View) -> Result<Done, Problem> {
    session.pause(&subject, false).await?;
    Ok(Done::new(format!("{} is paused.", subject.name)))
}

pub(super) async fn resume(View { session, subject, .. }: View) -> Result<Done, Problem> {
    session.resume(&subject, false).await?;
    Ok(Done::new(format!("{} is resumed.", subject.name)))
}
