//! The tree of an install's live objects, and the page of one with its Events and log.

use davit_api::App;
use davit_client::{Health, LiveObject, PodLog, Right};
use maud::{Markup, html};

use super::view::{Tab, View};
use super::{events, summary};
use crate::parts::{self, Tone};
use crate::{Page, Params, Part, Problem, local};

/// Unless all are asked for. Those in trouble come first, so they are among them.
const ROOTS_SHOWN: usize = 100;
/// Owners can be nested without end.
const DEEPEST: usize = 8;

fn badge(health: Health) -> Markup {
    match health {
        Health::Ready => parts::badge(Tone::Good, "Ready"),
        Health::Waiting => parts::badge(Tone::Warn, "Not ready"),
        Health::Failed => parts::badge(Tone::Bad, "Failed"),
        Health::Hidden => parts::badge(Tone::Plain, "Hidden"),
    }
}

/// Each object at the level of the first, with those below it.
fn families(objects: &[LiveObject]) -> Vec<&[LiveObject]> {
    let level = objects.first().map_or(0, |first| first.depth);
    objects.chunk_by(|_, next| next.depth > level && level < DEEPEST).collect()
}

fn link(view: &View, object: &LiveObject, more: &[(&str, &str)]) -> String {
    let own = [("kind", object.kind.as_str()), ("namespace", &object.namespace), ("name", &object.name)];
    view.path("/object", &[&own, more].concat())
}

fn branches(view: &View, all: &[&[LiveObject]]) -> Markup {
    html! {
        @for (object, below) in all.iter().filter_map(|family| family.split_first()) {
            li {
                .object {
                    span.what {
                        span.kind { (object.kind) } " "
                        @if object.health == Health::Hidden { (object.name) } @else { a.name href=(link(view, object, &[])) { (object.name) } }
                        @if !object.namespace.is_empty() && object.namespace != view.subject.namespace { " " span.tag { (object.namespace) } }
                    }
                    span.why { (object.detail) }
                    (badge(object.health))
                }
                @if !below.is_empty() { ul { (branches(view, &families(below))) } }
            }
        }
    }
}

fn whole_tree(view: &View, objects: &[LiveObject], shows_all: bool) -> Markup {
    let mut roots = families(objects);
    let has = |family: &[LiveObject], health| family.iter().any(|object| object.health == health);
    roots.sort_by_key(|family| (!has(family, Health::Failed), !has(family, Health::Waiting), family.len() == 1));
    let rest = roots.split_off(if shows_all { roots.len() } else { roots.len().min(ROOTS_SHOWN) });
    html! {
        @if objects.is_empty() { p.muted { "It has no objects in the cluster." } } @else { ul.tree { (branches(view, &roots)) } }
        @if !rest.is_empty() { p { a href=(view.path("", &[("all", "objects")])) { "Show the other " (rest.len()) } } }
    }
}

pub(super) async fn tree(view: View, query: Params) -> Result<Part, Problem> {
    local::run(move || async move {
        let View { session, subject, .. } = &view;
        let mut all_events = session.own_events(&subject.name, &["PackageInstall", "App"]).await;
        let has_deployed = subject.app.iter().flat_map(|app| &app.status).any(|it| it.run.deploy.is_some());
        let (mut count, mut body) = (String::new(), html! { p.muted { "Nothing has been deployed yet." } });
        let to_read = Right::new::<App>("get", &subject.namespace, &subject.name);
        if subject.app.is_none() && matches!(session.may(&to_read).await, Ok(false)) {
            body = html! { p.muted { "They are not shown, as you may not " (to_read) "." } };
        } else if has_deployed {
            match session.inspect(subject).await {
                Ok(inspected) => {
                    let objects = inspected.objects();
                    let ready = objects.iter().filter(|object| object.health == Health::Ready).count();
                    count = format!("{ready} of {} ready", objects.len());
                    body = whole_tree(&view, objects, !query.get("all").is_empty());
                    if let Ok(own) = all_events {
                        all_events = inspected.events().await.map(|others| own.into_iter().chain(others).collect());
                    }
                }
                Err(error) => body = html! { p.problem { (error) } },
            }
        }
        let title = html! { "Objects " span.count-of { (count) } };
        Ok(Part(html! { (parts::card(title, body)) (events::card(all_events, true)) }))
    })
    .await
}

fn log_card(view: &View, pod: &LiveObject, log: &PodLog, is_previous: bool) -> Markup {
    let to = |container: &str, previous: &str| link(view, pod, &[("container", container), ("previous", previous)]);
    let containers = Vec::from_iter(log.containers.iter().map(|it| (it.as_str(), to(it, ""), *it == log.container)));
    let body = html! {
        @if containers.len() > 1 { (parts::tabs(&containers)) }
        @if is_previous {
            p.muted { "Before its last restart. " a href=(to(&log.container, "")) { "Show the present log" } }
        } @else if log.restarts > 0 {
            p.muted { "Restarts: " (log.restarts) ". " a href=(to(&log.container, "true")) { "Show the log before the last one" } }
        }
        @match &log.text {
            Ok(text) if text.trim().is_empty() => p.muted { "The container has written nothing." },
            // The box is laid out from its end, so it opens there and follows the log.
            Ok(text) => div.log tabindex="0" role="region" aria-label="Log" { pre { (parts::in_order(text)) } },
            Err(why) => p.muted { "The log is not shown: " (why) "." },
        }
    };
    parts::card(html! { "Log " span.count-of { "container " (log.container) } }, body)
}

pub(super) async fn show(view: View, query: Params) -> Result<Page, Problem> {
    local::run(move || async move {
        let inspected = view.session.inspect(&view.subject).await?;
        let (objects, [kind, namespace, name]) = (inspected.objects(), ["kind", "namespace", "name"].map(|it| query.get(it)));
        let back = html! { a href=(view.path("", &[])) { "All objects" } };
        let Some(at) = objects.iter().position(|it| it.kind == kind && it.namespace == namespace && it.name == name) else {
            let gone = parts::empty("This object is gone", html! { p { "The install has no " (kind) " named " (name) " now." } (back) });
            return Ok(view.page(Tab::Summary, gone).await.every(summary::PERIOD));
        };
        let (object, is_previous) = (&objects[at], query.get("previous") == "true");
        let below = &objects[at + 1..][..objects[at + 1..].iter().take_while(|it| it.depth > object.depth).count()];
        let log = inspected.log_of(object, query.get("container"), is_previous).await;
        let events = inspected.events_of(object).await;
        let content = html! {
            section.card {
                .row { h2 { span.muted { (object.kind) } " " (object.name) } (badge(object.health)) span.push { (back) } }
                @if !object.detail.is_empty() { p { (parts::sentence(&object.detail)) } }
                @if !below.is_empty() { ul.tree { (branches(&view, &families(below))) } }
            }
            @if let Some(log) = &log { (log_card(&view, object, log, is_previous)) }
            (events::card(events, false))
        };
        Ok(view.page(Tab::Summary, content).await.every(summary::PERIOD))
    })
    .await
}
