//! One package: its versions, and the form that installs the chosen one.

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use davit_client::{Listing, Offered, value_rows};
use maud::{Markup, html};

use super::fields;
use super::list::title;
use crate::parts::{self, Tone};
use crate::{Page, Params, Problem, Ui, local, paths};

pub(super) const FORM: &str = "order";

/// With no version, the latest.
pub(super) fn chosen<'a>(listing: &'a Listing, version: &str) -> Result<&'a Offered, Problem> {
    let found =
        if version.is_empty() { listing.latest() } else { listing.versions.iter().find(|it| it.version == version) };
    found.ok_or_else(|| Problem::not_found(format!("Package {} has no version {version}.", listing.name)))
}

pub(super) async fn show(
    State(ui): State<Ui>,
    Path((namespace, name)): Path<(String, String)>,
    query: Params,
) -> Result<Response, Problem> {
    let (session, wanted) = (ui.session(&namespace)?, name.clone());
    let catalog = local::run(async move || Ok(session.catalog(Some(&wanted)).await?)).await?;
    let listing = catalog.listing(&name).map_err(Problem::not_found)?;
    let offered = chosen(listing, query.get("version"))?;
    if query.get("version").is_empty() {
        // Otherwise a refresh would put the form of a newer version in place of the one being filled in.
        return Ok(Redirect::to(&paths::with_query("", &[("version", &offered.version)])).into_response());
    }
    let crumbs = [("Catalogue", paths::with_query("catalogue", &[("namespace", &namespace)]))];
    let content = html! {
        (parts::heading(&crumbs, title(listing), html! { span.tag { (offered.version) } }, html! {}))
        @if !offered.package.spec.withdrawn.is_empty() {
            (parts::notice(Tone::Warn, "This version was withdrawn", html! { p { (offered.package.spec.withdrawn) } }))
        }
        .columns.narrow-wide {
            .stack { (about(listing, offered)) (versions(&namespace, listing, offered)) }
            .stack id={ "install-" (offered.version) } data-keep {
                (form(&namespace, listing, offered))
                .stack id="preview" tabindex="-1" aria-live="polite" {}
            }
        }
    };
    Ok(Page::new(title(listing), content).into_response())
}

fn about(listing: &Listing, offered: &Offered) -> Markup {
    let (about, spec) = (&listing.metadata, &offered.package.spec);
    let text = if about.long_description.is_empty() { &about.short_description } else { &about.long_description };
    let needs = Vec::from_iter(spec.dependencies.iter().map(|it| format!("{} {}", it.ref_name, it.constraints)));
    let software =
        Vec::from_iter(spec.included_software.iter().map(|it| format!("{} {}", it.display_name, it.version)));
    let facts = [
        ("Package", listing.name.clone()),
        ("From", format!("namespace {}", offered.namespace)),
        ("Provider", about.provider_name.clone()),
        ("Support", about.support_description.clone()),
        ("Licenses", spec.licenses.join(", ")),
        ("Kubernetes", spec.kubernetes_version_selection.as_ref().map(|it| it.constraints.clone()).unwrap_or_default()),
        ("Needs", needs.join("\n")),
        ("Contains", software.join("\n")),
        ("Capacity", spec.capacity_requirements_description.clone()),
    ];
    let body = html! {
        @if !text.is_empty() { p.prose { (text) } }
        dl.facts { @for (name, value) in facts { @if !value.is_empty() { dt { (name) } dd.prose { (value) } } } }
    };
    parts::card("About", body)
}

fn versions(namespace: &str, listing: &Listing, chosen: &Offered) -> Markup {
    let path = paths::package(namespace, &listing.name);
    let body = html! {
        ul.versions {
            @for Offered { version, package, .. } in &listing.versions {
                @let is_chosen = *version == chosen.version;
                li aria-current=[is_chosen.then_some("true")] {
                    .row {
                        a.name href=(paths::with_query(&path, &[("version", version)])) { (version) }
                        @if is_chosen { span.tag { "Chosen" } }
                        @if !package.spec.withdrawn.is_empty() { (parts::badge(Tone::Warn, "Withdrawn")) }
                        span.muted { (package.spec.released_at.iter().flat_map(|it| it.split('T')).next().unwrap_or_default()) }
                    }
                    @if !package.spec.release_notes.is_empty() {
                        details open[is_chosen] { summary.muted { "Release notes" } p.prose { (package.spec.release_notes) } }
                    }
                }
            }
        }
    };
    parts::card("Versions", body)
}

fn form(namespace: &str, listing: &Listing, offered: &Offered) -> Markup {
    let name = listing.name.split('.').next().unwrap_or_default();
    let pattern = r"[a-z0-9]([a-z0-9.\-]*[a-z0-9])?";
    let rule = "Lower-case letters, digits, - and .";
    html! {
        form.card.stack id=(FORM) method="post" action={ "preview/" (paths::package(namespace, &listing.name)) }
            data-preview="preview" autocomplete="off" {
            h2 { "Install " (offered.version) }
            input type="hidden" name="version" value=(offered.version);
            .columns {
                label.field { span { "Name" } input name="name" value=(name) required pattern=(pattern) title=(rule); }
                label.field {
                    span { "Namespace" } input name="namespace" value=(namespace) required pattern=(pattern) title=(rule);
                }
                label.field {
                    span { "Service account" } input name="account" placeholder="Create one" pattern=(pattern) title=(rule);
                    small { "Left empty, davit makes one with the least rights that the package needs." }
                }
                label.field {
                    span { "Changes" }
                    select name="approval" {
                        option value="" { "Go out by themselves" }
                        option value="Manual" { "Wait for approval" }
                    }
                }
            }
            h3.divided { "Values" }
            (fields::render(&value_rows(&offered.package)))
            .row.end { button.button.primary { "Preview" } }
        }
    }
}
