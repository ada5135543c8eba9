//! The first page: all that the user may see, with what needs them first.

use axum::extract::State;
use davit_client::{Awaited, Entry, EntryKind, InstallState};
use maud::{Markup, html};

use crate::board::Board;
use crate::parts::{self, Tone};
use crate::{Page, Params, Ui, paths};

/// The browser never holds more rows, however many installs there are.
const PAGE: usize = 100;

struct StateFilter {
    word: &'static str,
    label: &'static str,
    tone: Tone,
    accepts: fn(&Entry) -> bool,
}

const STATES: [StateFilter; 6] = [
    StateFilter { word: "failed", label: "Failed", tone: Tone::Bad, accepts: |it| it.state == InstallState::Failed },
    StateFilter { word: "approval", label: "Needs approval", tone: Tone::Warn, accepts: awaits_approval },
    StateFilter { word: "progress", label: "In progress", tone: Tone::Busy, accepts: is_in_progress },
    StateFilter { word: "ready", label: "Ready", tone: Tone::Good, accepts: |it| it.state == InstallState::Ready },
    StateFilter { word: "outdated", label: "Newer version", tone: Tone::Plain, accepts: |it| it.newer.is_some() },
    StateFilter { word: "paused", label: "Paused", tone: Tone::Plain, accepts: |it| it.paused },
];

fn awaits_approval(entry: &Entry) -> bool {
    matches!(entry.awaited, Some(Awaited::Approval(_)))
}

fn is_in_progress(entry: &Entry) -> bool {
    !matches!(entry.state, InstallState::Ready | InstallState::Failed) && !awaits_approval(entry)
}

fn urgency(entry: &Entry) -> u8 {
    match entry.state {
        InstallState::Failed => 0,
        _ if awaits_approval(entry) => 1,
        InstallState::Waiting => 2,
        // A periodic sync passes through the other states, and must not make rows jump.
        InstallState::Ready if !entry.message.is_empty() || entry.awaited.is_some() => 3,
        _ => 4,
    }
}

#[derive(Clone, Copy)]
struct Filter<'a> {
    search: &'a str,
    namespace: &'a str,
    state: &'a str,
}

impl Filter<'_> {
    fn path(self, page: usize) -> String {
        let page = if page > 1 { page.to_string() } else { String::new() };
        let pairs = [("q", self.search), ("namespace", self.namespace), ("state", self.state), ("page", &page)];
        paths::with_query("./", &pairs)
    }
}

fn kind_name(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::Install => "Install",
        EntryKind::App => "App",
        EntryKind::Repository => "Repository",
        EntryKind::InstallSet => "Rollout",
    }
}

/// `word` is in lower case.
fn mentions(entry: &Entry, word: &str) -> bool {
    let texts = [&entry.name, &entry.namespace, &entry.package, &entry.version, kind_name(entry.kind), &entry.message];
    texts.iter().any(|text| text.to_lowercase().contains(word))
}

pub(crate) async fn show(State(ui): State<Ui>, query: Params) -> Page {
    let filter = Filter { search: query.get("q"), namespace: query.get("namespace").trim(), state: query.get("state") };
    let namespace = ui.session(filter.namespace).map_or_else(|_| ui.home.borrow().namespace.clone(), |it| it.namespace);
    let board = ui.board.borrow();
    let search = filter.search.to_lowercase();
    let mut entries = Vec::from_iter(board.entries().filter(|entry| {
        (filter.namespace.is_empty() || entry.namespace == filter.namespace)
            && search.split_whitespace().all(|word| mentions(entry, word))
    }));
    let may_list = [EntryKind::Install, EntryKind::App].map(|kind| board.may_list(kind, Some(&namespace)));
    let counts = counts(filter, &entries, may_list[0].is_some());
    if let Some(state) = STATES.iter().find(|state| state.word == filter.state) {
        entries.retain(|entry| (state.accepts)(entry));
    }
    entries.sort_by_key(|entry| urgency(entry));
    let content = html! {
        (parts::heading(&[], "Overview", html! {}, controls(&board, filter)))
        (counts)
        section.stack id="entries" {
            @if may_list[0].is_none() || (may_list[1].is_none() && entries.is_empty()) {
                (parts::empty("Loading…", html! { p { "Waiting for the cluster's list of installs." } }))
            } @else if !entries.is_empty() {
                (table(filter, &entries, query.get("page").parse().unwrap_or(1)))
            } @else if may_list == [Some(false); 2] {
                (parts::empty(format!("You may not list the installs in namespace {namespace}"), html! {
                    p { "Type a namespace of yours above, or ask for the role " code { "view" } " in this one." }
                }))
            } @else {
                (nothing(&ui, filter, &namespace))
            }
        }
        (limits(&board))
    };
    Page::new("Overview", content).watching_all()
}

fn controls(board: &Board, filter: Filter) -> Markup {
    let namespaces = board.namespaces();
    let is_limited = board.may_list(EntryKind::Install, None) == Some(false);
    html! {
        form.row.filters id="filters" role="search" action="./" data-filter {
            (parts::search(filter.search))
            @if is_limited || namespaces.len() > parts::MAX_CHOICES {
                (parts::namespace_field(filter.namespace, &namespaces))
            } @else {
                select id="namespace" name="namespace" aria-label="Namespace" {
                    option value="" { "All namespaces" }
                    @if !filter.namespace.is_empty() && !namespaces.contains(filter.namespace) {
                        option id={ "in-" (filter.namespace) } selected { (filter.namespace) }
                    }
                    @for name in namespaces { option id={ "in-" (name) } selected[name == filter.namespace] { (name) } }
                }
            }
            input type="hidden" name="state" value=(filter.state);
        }
    }
}

fn counts(filter: Filter, entries: &[&Entry], is_known: bool) -> Markup {
    let tile = |state, label: &str, tone: Tone, count: usize| {
        let tone = if count == 0 { Tone::Plain } else { tone };
        html! {
            a.count.(tone.class()) id={ "count-" (state) } href=(Filter { state, ..filter }.path(1))
                aria-current=[(filter.state == state).then_some("true")] {
                strong { @if is_known { (thousands(count)) } @else { "–" } }
                span { (label) }
            }
        }
    };
    html! {
        nav.counts aria-label="States" {
            (tile("", "All", Tone::Plain, entries.len()))
            @for it in &STATES { (tile(it.word, it.label, it.tone, entries.iter().filter(|entry| (it.accepts)(entry)).count())) }
        }
    }
}

fn thousands(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", thousands(count / 1000), count % 1000) }
}

fn table(filter: Filter, entries: &[&Entry], page: usize) -> Markup {
    let pages = entries.len().div_ceil(PAGE);
    let page = page.min(pages).max(1);
    let (first, last) = ((page - 1) * PAGE, entries.len().min(page * PAGE));
    html! {
        .card.flush {
            table.list.entries {
                thead { tr { th { "Name" } th { "Namespace" } th { "State" } th { "Version" } th { "Details" } } }
                tbody { @for entry in entries.iter().take(last).skip(first) { (row(entry)) } }
            }
        }
        @if pages > 1 {
            nav.row.end aria-label="Pages" {
                span.muted { (thousands(first + 1)) "–" (thousands(last)) " of " (thousands(entries.len())) }
                @if page > 1 { a.button id="previous" href=(filter.path(page - 1)) { "Previous" } }
                @if page < pages { a.button id="next" href=(filter.path(page + 1)) { "Next" } }
            }
        }
    }
}

fn row(entry: &Entry) -> Markup {
    let Entry { namespace, name, kind, .. } = entry;
    let (path, change) = match kind {
        EntryKind::Install | EntryKind::App => (paths::install(namespace, name), paths::change(namespace, name)),
        EntryKind::Repository => (paths::repository(namespace, name), String::new()),
        EntryKind::InstallSet => (paths::rollout(namespace, name), paths::rollout(namespace, name)),
    };
    html! {
        tr id={ (kind_name(*kind)) "/" (namespace) "/" (name) } {
            td {
                a.name href=(path) { (name) }
                @if *kind != EntryKind::Install { " " span.tag { (kind_name(*kind)) } }
                .muted.under { (entry.package) }
            }
            td data-label="Namespace" { (namespace) }
            td { (parts::state(entry.state, awaits_approval(entry), entry.paused)) }
            td data-label="Version" {
                (entry.version)
                @if let Some((version, why)) = &entry.newer { .under.newer title=(why) { "↑ " (version) " available" } }
            }
            td {
                @match &entry.awaited {
                    Some(Awaited::Approval(what)) if entry.state != InstallState::Failed => {
                        "Waits for a person to approve: " (what) ". "
                        a href=(change) { "Review" }
                    }
                    Some(Awaited::Time(hold)) if entry.state != InstallState::Failed => {
                        "A change is " (hold) ". " a href=(change) { "Review" }
                    }
                    _ => {
                        @if !entry.message.is_empty() {
                            .clamp { (parts::sentence(&entry.message)) }
                        } @else if let Some((_, why)) = &entry.newer {
                            .clamp.muted { (parts::sentence(why)) }
                        }
                    }
                }
            }
        }
    }
}

fn nothing(ui: &Ui, filter: Filter, namespace: &str) -> Markup {
    if !filter.search.is_empty() || !filter.state.is_empty() {
        let all = Filter { search: "", state: "", ..filter }.path(1);
        return parts::empty("Nothing matches", html! { p { a href=(all) { "Clear the search and the state" } } });
    }
    let place = if filter.namespace.is_empty() { String::new() } else { format!(" in {}", filter.namespace) };
    let advice = html! {
        p { "Choose a package in the catalogue, or install one from a terminal." }
        (parts::command(ui.command(namespace, &["install", "NAME", "--package", "PACKAGE", "--create-rbac"])))
        a.button.primary href=(paths::with_query("catalogue", &[("namespace", namespace)])) { "Open the catalogue" }
    };
    parts::empty(format!("Nothing is installed{place} yet"), advice)
}

/// What the user's rights leave out.
fn limits(board: &Board) -> Markup {
    let namespaces = Vec::from_iter(board.listed_namespaces());
    html! {
        @if board.may_list(EntryKind::Install, None) == Some(false) && !namespaces.is_empty() {
            p.muted {
                "You may not list the installs of the whole cluster, so this shows only " (namespaces.join(", "))
                ". Type another namespace above to add it."
            }
        }
    }
}
