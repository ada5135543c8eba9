//! The pieces that pages are made of.

use std::collections::BTreeSet;

use davit_api::Timestamp;
use davit_client::{InstallState, Reason, Subject};
use maud::{Markup, Render, html};

/// The most that a list to choose from holds.
pub(crate) const MAX_CHOICES: usize = 500;

/// Each has a shape as well as a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Bad,
    Warn,
    Busy,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Busy => "busy",
            Self::Plain => "plain",
        }
    }
}

pub(crate) fn icon(tone: Tone) -> Markup {
    let path = match tone {
        Tone::Good => "M3 8.5l3.5 3.5 6.5-7.5",
        Tone::Bad => "M4 4l8 8M12 4l-8 8",
        Tone::Warn => "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
        Tone::Busy => "M8 2a6 6 0 1 0 .01 0M8 5v3.2l2 1.3",
        Tone::Plain => "M4 8h8",
    };
    html! { svg.icon.(tone.class()) viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
}

pub(crate) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span.badge.(tone.class()) { (icon(tone)) (text) } }
}

pub(crate) fn state_badge(subject: &Subject) -> Markup {
    state(subject.state(), subject.reason() == Some(Reason::AwaitingApproval), subject.is_paused())
}

pub(crate) fn state(state: InstallState, awaits_approval: bool, is_paused: bool) -> Markup {
    let (tone, word) = match state {
        InstallState::Failed => (Tone::Bad, "Failed"),
        _ if awaits_approval => (Tone::Warn, "Needs approval"),
        InstallState::Ready => (Tone::Good, "Ready"),
        InstallState::Waiting => (Tone::Busy, "Waiting"),
        InstallState::Working => (Tone::Busy, "Working"),
        InstallState::Pending => (Tone::Busy, "Pending"),
        InstallState::Deleting => (Tone::Busy, "Deleting"),
    };
    html! { (badge(tone, word)) @if is_paused { " " (badge(Tone::Plain, "Paused")) } }
}

pub(crate) fn notice(tone: Tone, title: impl Render, body: Markup) -> Markup {
    html! { .notice.(tone.class()) { (icon(tone)) div { strong { (title) } (body) } } }
}

/// `advice` says what to do.
pub(crate) fn empty(title: impl Render, advice: Markup) -> Markup {
    html! { .empty { h2 { (title) } (advice) } }
}

pub(crate) fn heading(crumbs: &[(&str, String)], title: impl Render, beside: Markup, actions: Markup) -> Markup {
    html! {
        header.heading {
            div {
                @if !crumbs.is_empty() {
                    nav.crumbs aria-label="Breadcrumbs" {
                        @for (label, path) in crumbs { a href=(if path.is_empty() { "./" } else { path.as_str() }) { (label) } }
                    }
                }
                .row { h1 { (title) } (beside) }
            }
            .row.actions { (actions) }
        }
    }
}

/// Each has a label, a path, and whether it is the current one.
pub(crate) fn tabs(tabs: &[(&str, String, bool)]) -> Markup {
    html! {
        nav.tabs aria-label="Views" {
            @for (label, path, is_current) in tabs { a href=(path) aria-current=[is_current.then_some("page")] { (label) } }
        }
    }
}

pub(crate) fn card(title: impl Render, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub(crate) fn code(text: impl AsRef<str>) -> Markup {
    html! { pre.code tabindex="0" { (in_order(text.as_ref())) } }
}

/// Shows the marks that reorder text as escapes, so that what is read is what is applied.
pub(crate) fn in_order(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

pub(crate) fn command(text: impl AsRef<str>) -> Markup {
    html! {
        .command {
            // A line must not break after the dashes of a flag.
            code { @for word in text.as_ref().split_inclusive(' ') { span { (word) } } }
            button.button.small type="button" data-copy { "Copy" }
        }
    }
}

pub(crate) fn search(text: &str) -> Markup {
    html! {
        input id="search" type="search" name="q" value=(text) placeholder="Search" aria-label="Search"
            aria-keyshortcuts="/" autocomplete="off";
    }
}

/// It takes any name, and suggests the `known` ones.
pub(crate) fn namespace_field(name: &str, known: &BTreeSet<&str>) -> Markup {
    html! {
        input id="namespace" name="namespace" value=(name) list="namespaces" data-on-change placeholder="Namespace"
            aria-label="Namespace" autocomplete="off" autocapitalize="off";
        datalist id="namespaces" { @for name in known.iter().take(MAX_CHOICES) { option value=(name) {} } }
    }
}

/// The script keeps it up to date.
pub(crate) fn ago(time: &Timestamp) -> Markup {
    html! { time data-ago datetime=(time.get().to_string()) title=(time.get().to_string()) { (time.get().to_string()) } }
}

/// The script counts it down.
pub(crate) fn countdown(time: &Timestamp) -> Markup {
    html! { time data-countdown datetime=(time.get().to_string()) title=(time.get().to_string()) { (time.get().to_string()) } }
}

/// A message that was worded to follow "davit: ".
pub(crate) fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    let is_word = message.split(' ').next().is_some_and(|it| it != "davit" && it.chars().all(char::is_alphabetic));
    let first = characters.next().map(|first| if is_word { first.to_ascii_uppercase() } else { first });
    first.into_iter().chain(characters).collect()
}
