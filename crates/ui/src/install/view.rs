//! The install that a request is about, and the heading and tabs that all its pages have.

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use davit_client::{Session, Subject};
use maud::{Markup, html};

use super::controls;
use crate::{Page, Problem, Ui, parts, paths};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tab {
    Summary,
    Change,
    Dependencies,
    Settings,
    History,
}

pub(super) struct View {
    pub ui: Ui,
    pub session: Session,
    pub subject: Subject,
}

impl FromRequestParts<Ui> for View {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, ui: &Ui) -> Result<Self, Problem> {
        let path = Path::<(String, String)>::from_request_parts(parts, ui).await;
        let Path((namespace, name)) = path.map_err(|_| Problem::not_found("There is no page at this address."))?;
        let session = ui.session(&namespace)?;
        let missing =
            || Problem::not_found(format!("There is no install or App named {name} in namespace {namespace}."));
        let subject = session.find_within_reach(&namespace, &name).await?.ok_or_else(missing)?;
        Ok(Self { ui: ui.clone(), session, subject })
    }
}

impl View {
    /// Of one of the install's pages or actions.
    pub fn path(&self, rest: &str, query: &[(&str, &str)]) -> String {
        paths::with_query(&format!("{}{rest}", paths::install(&self.subject.namespace, &self.subject.name)), query)
    }

    /// `davit VERB NAME FLAGS`.
    pub fn command(&self, verb: &str, flags: &[&str]) -> String {
        self.ui.command(&self.subject.namespace, &[&[verb, self.subject.name.as_str()], flags].concat())
    }

    pub async fn page(&self, current: Tab, content: Markup) -> Page {
        let Subject { namespace, name, .. } = &self.subject;
        let change = if self.subject.pending_plan().is_some() { "Pending change (1)" } else { "Pending change" };
        let tabs = [
            (Tab::Summary, "Summary", ""),
            (Tab::Change, change, "/change"),
            (Tab::Dependencies, "Dependencies", "/dependencies"),
            (Tab::Settings, "Settings", "/settings"),
            (Tab::History, "History", "/history"),
        ];
        let tabs = tabs.map(|(tab, label, rest)| (label, self.path(rest, &[]), tab == current));
        let actions = controls::of_install(self).await;
        let beside = html! { (parts::state_badge(&self.subject)) span.tag { (self.subject.kind()) } };
        let content = html! {
            (parts::heading(&paths::crumbs(namespace), name, beside, actions))
            (parts::tabs(&tabs))
            (content)
        };
        Page::new(format!("{namespace}/{name}"), content).watching(namespace)
    }
}
