//! What is around every page.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::board::Link;
use crate::parts::{self, Tone};
use crate::{Page, Params, Problem, Ui, paths};

const PATIENCE: Duration = Duration::from_secs(30);
/// The script sends it when it asks for a part.
const PART_HEADER: &str = "davit-part";

/// The word that the script knows each by, its tone, its name, and what the user should know.
const LINKS: [(&str, Tone, &str, &str); 5] = [
    ("connecting", Tone::Busy, "Connecting", ""),
    ("live", Tone::Good, "Live", ""),
    ("lost", Tone::Bad, "Connection lost", "What you see may be out of date. The page recovers by itself."),
    (
        "refused",
        Tone::Bad,
        "Credentials expired or refused",
        "What you see may be out of date. Log in to the cluster again, and the page recovers by itself.",
    ),
    (
        "stopped",
        Tone::Bad,
        "davit ui does not answer",
        "What you see may be out of date. If it has stopped, start it again and open the new address.",
    ),
];

pub(crate) async fn frame(State(ui): State<Ui>, request: Request, next: Next) -> Response {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return next.run(request).await;
    }
    let (uri, is_part) = (request.uri().clone(), request.headers().contains_key(PART_HEADER));
    // Taken first, so that a change during the render brings another.
    let revision = ui.board.borrow().revision;
    let mut board = ui.board.subscribe();
    let lost = async { board.wait_for(|it| !it.link().cause().is_empty()).await.map(|it| it.link()) };
    let mut response = tokio::select! {
        biased;
        response = next.run(request) => response,
        Ok(link) = lost => Problem::new(link.cause()).into_response(),
        () = tokio::time::sleep(PATIENCE) => Problem::new("The cluster is taking too long to answer.").into_response(),
    };
    let page = match response.extensions_mut().remove::<Problem>() {
        Some(problem) => (!is_part).then(|| problem_page(&problem)),
        None => response.extensions_mut().remove::<Page>(),
    };
    match page {
        Some(page) => (response.status(), Html(document(&ui, &uri, revision, page).into_string())).into_response(),
        None => response,
    }
}

fn problem_page(problem: &Problem) -> Page {
    let title = if problem.status == StatusCode::NOT_FOUND { "Not found" } else { "This page cannot be shown" };
    let advice = html! {
        p { (parts::sentence(&problem.message)) }
        p { "This page keeps trying. " a href="./" { "Go to the overview" } }
    };
    Page::new(title, html! { h1.sr-only { (title) } (parts::empty(title, advice)) }).every(3)
}

fn document(ui: &Ui, uri: &Uri, revision: u64, page: Page) -> Markup {
    let (link, user) = {
        let board = ui.board.borrow();
        (board.link(), board.user.clone())
    };
    let server = ui.home.borrow().server.clone();
    let cluster = ui.home.borrow().context().unwrap_or_else(|| server.clone());
    let (in_catalogue, query) =
        (uri.path().starts_with("/catalogue"), Params::parse(uri.query().unwrap_or_default().as_bytes()));
    let namespace = uri.path().split('/').nth(2).unwrap_or(query.get("namespace"));
    let catalogue = paths::with_query("catalogue", &[("namespace", namespace)]);
    html! {
        (DOCTYPE)
        html lang="en" data-link=(link.word()) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                base href={ "/" (ui.token) "/" };
                title { (page.title) " · davit" }
                link rel="icon" href="assets/icon.svg";
                link rel="stylesheet" href="assets/app.css";
                script type="module" src="assets/app.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href="./" { img src="assets/icon.svg" alt="" width="24" height="24"; "davit" }
                    nav aria-label="Sections" {
                        a href="./" aria-current=[(!in_catalogue).then_some("page")] { "Overview" }
                        a href=(catalogue) aria-current=[in_catalogue.then_some("page")] { "Catalogue" }
                    }
                    .where {
                        @if ui.options.read_only { span.tag { "Read-only" } }
                        strong title=(server) { (cluster) }
                        span.muted id="user" { (user) }
                    }
                    @for (word, tone, name, advice) in LINKS {
                        span.link data-when=(word) {
                            (parts::badge(tone, if advice.is_empty() { name } else { "Offline" }))
                        }
                    }
                }
                (banner(&link))
                main.stack id="main" tabindex="-1" data-revision=(revision) data-watch=(page.watched)
                    data-every=[page.period] { (page.content) }
                div id="toasts" role="status" {}
            }
        }
    }
}

fn banner(link: &Link) -> Markup {
    html! {
        div id="banner" role="alert" {
            @for (word, tone, name, advice) in LINKS {
                @if !advice.is_empty() {
                    div data-when=(word) {
                        (parts::notice(tone, name, html! { p { (advice) } p.cause.mono { (link.cause()) } }))
                    }
                }
            }
        }
    }
}
