//! All packages of a namespace.

use axum::extract::State;
use davit_client::{Listing, Repository};
use maud::{Markup, html};

use crate::parts::{self, Tone};
use crate::{Page, Params, Problem, Ui, local, paths};

pub(super) fn title(listing: &Listing) -> &str {
    if listing.metadata.display_name.is_empty() { &listing.name } else { &listing.metadata.display_name }
}

fn matches(listing: &Listing, search: &str) -> bool {
    let about = &listing.metadata;
    let texts = [&listing.name, &about.display_name, &about.short_description, &about.categories.join(" ")];
    search.to_lowercase().split_whitespace().all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
}

pub(super) async fn show(State(ui): State<Ui>, query: Params) -> Page {
    let (home, search) = (ui.home.borrow().namespace.clone(), query.get("q"));
    let namespace = Some(query.get("namespace").trim()).filter(|it| !it.is_empty()).unwrap_or(&home);
    // A mistyped namespace must not take away the field in which to correct it.
    let packages = packages(&ui, namespace, search).await.unwrap_or_else(|problem| {
        parts::empty("The packages cannot be listed", html! { p { (parts::sentence(&problem.message)) } })
    });
    let board = ui.board.borrow();
    let controls = html! {
        form.row.filters id="filters" role="search" action="catalogue" data-filter {
            (parts::search(search))
            (parts::namespace_field(namespace, &board.namespaces()))
        }
    };
    let beside = html! { span.muted { "for namespace " (namespace) } };
    let content = html! { (parts::heading(&[], "Catalogue", beside, controls)) (packages) };
    Page::new("Catalogue", content).every(15)
}

async fn packages(ui: &Ui, namespace: &str, search: &str) -> Result<Markup, Problem> {
    let session = ui.session(namespace)?;
    let (catalog, failing) =
        local::run(async move || Ok(futures::try_join!(session.catalog(None), session.failing_repositories(false))?))
            .await?;
    let found = Vec::from_iter(catalog.listings.iter().filter(|listing| matches(listing, search)));
    Ok(html! {
        @for fault in failing.iter().filter_map(Repository::fault) {
            (parts::notice(Tone::Warn, "Packages may be missing", html! { p { (parts::sentence(&fault)) } }))
        }
        @if catalog.listings.is_empty() {
            (parts::empty(format!("No packages in namespace {}", catalog.namespaces.join(" or ")), html! {
                p { "Apply a PackageRepository there, or choose another namespace above. A Helm chart needs no package:" }
                (parts::command(ui.command(namespace, &["install", "NAME", "--chart", "REPOSITORY/CHART", "--create-rbac"])))
            }))
        } @else if found.is_empty() {
            (parts::empty("No package matches", html! { p { "Try fewer words, or another namespace." } }))
        } @else {
            .packages { @for listing in found { (tile(namespace, listing)) } }
        }
        @if let Some(global) = &catalog.unreadable {
            p.muted { "You may not list the global packages in " (global) ", so they are left out." }
        }
    })
}

fn tile(namespace: &str, listing: &Listing) -> Markup {
    let count = listing.versions.len();
    html! {
        article.card.package id={ "package-" (listing.name) } {
            div {
                h2 { a.name href=(paths::package(namespace, &listing.name)) { (title(listing)) } }
                @if title(listing) != listing.name { .muted.under { (listing.name) } }
            }
            p.clamp { (listing.metadata.short_description) }
            .row {
                strong { (listing.latest().map_or("", |offered| &offered.version)) }
                @if count > 1 { span.muted { (count) " versions" } }
                @for category in listing.metadata.categories.iter().take(3) { span.tag { (category) } }
            }
        }
    }
}
