//! The page of a PackageRepository.

use axum::extract::{Path, State};
use davit_api::PackageRepository;
use davit_client::{ANSWER_PATIENCE, InstallState, Repository, Right, Session};
use maud::html;

use super::{cause, controls, events, summary};
use crate::action::Action;
use crate::parts::{self, Tone};
use crate::{Done, Page, Problem, Ui, local, paths};

type Named = Path<(String, String)>;

async fn find(ui: &Ui, namespace: &str, name: &str) -> Result<(Session, Repository), Problem> {
    let session = ui.session(namespace)?;
    let missing = || Problem::not_found(format!("There is no repository named {name} in namespace {namespace}."));
    let repository = session.repository(name).await?.ok_or_else(missing)?;
    Ok((session, repository))
}

pub(super) async fn show(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Page, Problem> {
    let (session, repository) = find(&ui, &namespace, &name).await?;
    let refusal = ui.refusal(&session, &[Right::patch::<PackageRepository>(&namespace, &name)]).await;
    let (status, events) = (repository.status(), session.own_events(&name, &["PackageRepository"]).await);
    let packages = session.packages_of(&repository).await;
    let action = |label, rest, verb, question: String, detail: &str| {
        let action = Action::new(label, format!("{}/{rest}", paths::repository(&namespace, &name))).question(question);
        action.detail(html! { p { (detail) } }).command(ui.command(&namespace, &[verb, &format!("repository/{name}")]))
    };
    let actions = if status.paused {
        vec![action("Resume", "resume", "resume", format!("Resume {name}?"), "A sync starts now.").primary()]
    } else {
        let sync = "It is fetched now. An install takes a new version that its constraints allow.";
        vec![
            action("Sync now", "sync", "kick", format!("Sync {name} now?"), sync),
            action(
                "Pause",
                "pause",
                "pause",
                format!("Pause {name}?"),
                "Its packages stay as they are until it is resumed.",
            ),
        ]
    };
    let offered = html! {
        @match &packages {
            Err(error) => p.muted { (parts::sentence(&error.to_string())) },
            Ok(packages) if packages.is_empty() => p.muted { "It offers none." },
            Ok(packages) => dl.facts.offered {
                @for (package, versions) in packages {
                    dt { a href=(paths::package(&namespace, package)) { (package) } }
                    dd.muted { (versions) @if *versions == 1 { " version" } @else { " versions" } }
                }
            },
        }
    };
    let beside = html! { (parts::state(status.state, false, status.paused)) span.tag { (status.kind) } };
    let content = html! {
        (parts::heading(&paths::crumbs(&namespace), &name, beside, controls::buttons(actions, refusal)))
        @if status.state == InstallState::Failed || (status.state != InstallState::Ready && !status.paused) { (cause::of(&status, html! {})) }
        @if status.paused { (parts::notice(Tone::Plain, "It is paused", html! { p { "Its packages stay as they are until it is resumed." } })) }
        .columns.even { (parts::card("Packages", offered)) (parts::card("Last sync", summary::steps(&status.steps))) }
        (events::card(events, false))
    };
    Ok(Page::new(format!("{namespace}/{name}"), content).watching(&namespace).every(30))
}

pub(super) async fn sync(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Done, Problem> {
    local::run(move || async move {
        let (session, repository) = find(&ui, &namespace, &name).await?;
        session.kick_repository(&repository, ANSWER_PATIENCE, ui.stopping()).await?;
        Ok(Done::new(format!("A sync of {name} has started.")))
    })
    .await
}

pub(super) async fn pause(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Done, Problem> {
    let (session, repository) = find(&ui, &namespace, &name).await?;
    session.pause_repository(&repository, true, false).await?;
    Ok(Done::new(format!("{name} is paused.")))
}

pub(super) async fn resume(State(ui): State<Ui>, Path((namespace, name)): Named) -> Result<Done, Problem> {
    let (session, repository) = find(&ui, &namespace, &name).await?;
    session.pause_repository(&repository, false, false).await?;
    Ok(Done::new(format!("{name} is resumed.")))
}
