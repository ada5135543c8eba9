//! The page of a PackageRepository.

use axum::extract::{Path, State};
use davit_api::PackageRepository;
use davit_client::{ANSWER_PATIENCE, InstallState, Repository, Right, Session};
use maud::html;

use super::controls::Effects;
use super::{cause, controls, events, summary};
use crate::parts::{self, Tone};
use crate::{Done, Page, Problem, Ui, local, paths};

const EFFECTS: Effects = Effects {
    sync: "It is fetched now. An install takes a new version that its constraints allow.",
    pause: "Its packages stay as they are until it is resumed.",
    resume: "A sync starts now.",
};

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
    let command = |verb: &str| ui.command(&namespace, &[verb, &format!("repository/{name}")]);
    let actions = EFFECTS.actions(&name, status.paused, &paths::repository(&namespace, &name), command);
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
        @if status.paused { (parts::notice(Tone::Plain, "It is paused", html! { p { (EFFECTS.pause) } })) }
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
