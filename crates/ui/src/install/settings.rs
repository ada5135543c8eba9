//! The settings in force with who chose each, and where the values come from.

use davit_api::InstallValues;
use maud::{Markup, html};

use super::view::{Tab, View};
use crate::{Page, Problem, local, parts};

fn source(values: &InstallValues) -> Markup {
    let named = [("Secret", &values.secret_ref), ("ConfigMap", &values.config_map_ref)];
    html! {
        @for (kind, reference) in named.into_iter().filter_map(|(kind, it)| Some((kind, it.as_ref()?))) {
            p { (kind) " " strong { (reference.name) } @if !reference.key.is_empty() { ", key " code { (reference.key) } } }
        }
        @if let Some(inline) = &values.inline {
            p { "Written in the install" }
            (parts::code(serde_saphyr::to_string(inline).unwrap_or_else(|_| inline.to_string()).trim_end()))
        }
    }
}

pub(super) async fn show(view: View) -> Result<Page, Problem> {
    local::run(move || async move {
        let settings = view.session.status(&view.subject).await?.settings;
        let table = html! {
            @if settings.is_empty() { p.muted { "None is in force until a version has been selected." } } @else {
                table.list.settings {
                    thead { tr { th { "Setting" } th { "Value" } th { "Chosen by" } } }
                    tbody {
                        @for setting in &settings {
                            tr.own[matches!(setting.chosen_by, "install" | "app")] {
                                td.mono { (setting.name) }
                                td.value { @if setting.value.is_empty() { span.muted { "none" } } @else { (setting.value) } }
                                td { span.tag { (setting.chosen_by) } }
                            }
                        }
                    }
                }
            }
        };
        let sources = view.subject.value_entries();
        let values = html! {
            @if sources.is_empty() { p.muted { "None are given, so the defaults apply." } } @else {
                @if sources.len() > 1 { p.muted { "Later ones override earlier ones." } }
                ol.sources { @for values in &sources { li { (source(values)) } } }
                div {
                    p.caption { "A Secret's content is never sent to this page. To see the values merged" }
                    (parts::command(view.command("values", &[])))
                }
            }
        };
        let content = html! { .columns { (parts::card("Settings in force", table)) (parts::card("Values", values)) } };
        Ok(view.page(Tab::Settings, content).await)
    })
    .await
}
