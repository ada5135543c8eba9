//! Rolling back: first what it would do, and then exactly that.

use davit_client::{Destination, Right, WayBack};
use maud::html;

use super::view::View;
use crate::action::Action;
use crate::parts::{self, Tone};
use crate::{Done, Params, Part, Problem, local};

/// To `run`, or else to what ran before. Its dialog asks where that leads.
pub(super) async fn action(view: &View, run: Option<u32>) -> Action {
    let (run, name) = (run.map(|run| run.to_string()).unwrap_or_default(), &view.subject.name);
    let label = if run.is_empty() { "Roll back" } else { "Roll back to this run" };
    let preview = html! {
        div.stack data-load=(view.path("/rollback", &[("run", &run)])) data-once { p.muted { "Finding the way back…" } }
    };
    let action = Action::new(label, view.path("/rollback", &[])).question(format!("Roll {name} back?"));
    action.detail(preview).danger().refused(view.ui.refusal(&view.session, &Right::to_roll_back(&view.subject)).await)
}

async fn way_back(view: &View, params: &Params) -> Result<WayBack, Problem> {
    let destination = match params.get("run") {
        "" => Destination::Previous,
        run => Destination::Run(run.parse().map_err(|_| Problem::new("A run is a number."))?),
    };
    // A page does without an App that the user may not read, and the way back cannot.
    let subject = view.session.subject(&view.subject.name).await?;
    Ok(view.session.way_back(&subject, destination).await?)
}

pub(super) async fn preview(view: View, query: Params) -> Result<Part, Problem> {
    local::run(move || async move {
        let way = way_back(&view, &query).await?;
        let run = way.run.map(|run| run.to_string()).unwrap_or_default();
        let flags = if run.is_empty() { ["--to", way.change.version()] } else { ["--run", run.as_str()] };
        Ok(Part(html! {
            p { (view.subject.name) " " (way.summary()) "." }
            @for warning in &way.warnings { (parts::notice(Tone::Warn, parts::sentence(warning), html! {})) }
            @if let Some((_, set)) = view.subject.install_set() {
                (parts::notice(Tone::Warn, format!("The rollout {set} undoes this, unless it is paused."), html! {}))
            }
            div { p.caption { "The same from a terminal" } (parts::command(view.command("rollback", &flags))) }
            input type="hidden" name="run" value=(run);
            input type="hidden" name="shown" value=(way.summary());
        }))
    })
    .await
}

pub(super) async fn go_back(view: View, form: Params) -> Result<Done, Problem> {
    local::run(move || async move {
        let (way, name) = (way_back(&view, &form).await?, &view.subject.name);
        match form.get("shown") {
            "" => return Err(Problem::new("Nothing was changed. Wait until the way back is shown.")),
            shown if shown != way.summary() => {
                return Err(Problem::new(format!(
                    "Nothing was changed, as {name} has changed meanwhile. Close this and look again."
                )));
            }
            _ => view.session.go_back(&way, false).await?,
        }
        let tidied = if way.changes_values { view.session.tidy_values(name).await } else { Ok(()) };
        let remark = tidied.err().map(|error| format!(" But davit {error}.")).unwrap_or_default();
        Ok(Done::new(format!("{name} {}.{remark}", way.summary())).then(view.path("", &[])))
    })
    .await
}
