//! The diff of a plan or a run, object by object.

use davit_client::{Changes, Line, ObjectChange, Sign};
use maud::{Markup, html};

use crate::parts::{self, Tone};

/// The objects after this many lines start folded, but for those that are lost.
const LINES_OPEN: usize = 1500;

fn tone(verb: &str) -> Tone {
    match verb {
        "delete" | "replace" => Tone::Bad,
        "orphan" => Tone::Warn,
        "create" => Tone::Good,
        _ => Tone::Busy,
    }
}

fn line(Line { sign, text, .. }: &Line) -> Markup {
    let (class, mark) = match sign {
        Sign::Same => ("same", " "),
        Sign::Added => ("added", "+"),
        Sign::Removed => ("removed", "-"),
        Sign::Changed => ("changed", "~"),
        Sign::Gap => ("gap", "⋯"),
    };
    html! { div.(class) { b { (mark) } span { (parts::in_order(text)) } } }
}

fn object(change: &ObjectChange, is_open: bool) -> Markup {
    let count = |sign| change.lines.iter().filter(|line| line.sign == sign).count();
    let (kind, name) = change.object.split_once(' ').unwrap_or(("", &change.object));
    let remark = match change.verb.as_str() {
        "orphan" => "It stays in the cluster, and no longer belongs to this install.",
        "replace" => "It is deleted, and created again.",
        _ if change.lines.is_empty() && change.verb != "delete" => "No field that is shown changes.",
        _ => "",
    };
    html! {
        details.change.(tone(&change.verb).class()) open[is_open] {
            summary {
                span.verb { (parts::sentence(&change.verb)) }
                span.what { span.muted { (kind) } " " strong { (name) } }
                span.sizes {
                    @if count(Sign::Added) > 0 { span.good { "+" (count(Sign::Added)) } } " "
                    @if count(Sign::Removed) > 0 { span.bad { "−" (count(Sign::Removed)) } }
                }
            }
            @if !remark.is_empty() { p.muted { (remark) } }
            @if !change.lines.is_empty() { .lines { @for each in &change.lines { (line(each)) } } }
        }
    }
}

/// `command` prints what the page leaves out.
pub(crate) fn show(changes: &Changes, command: &str) -> Markup {
    let mut lines = 0;
    let mut is_open = |change: &ObjectChange| {
        lines += change.lines.len();
        lines - change.lines.len() < LINES_OPEN || tone(&change.verb) == Tone::Bad
    };
    html! {
        @if changes.is_cut {
            (parts::notice(Tone::Warn, "This diff is incomplete", html! {
                p { "It was too long to be stored whole, so some objects are missing or cut short. The counts include them." }
            }))
        }
        .changes { @for change in &changes.objects { (object(change, is_open(change))) } }
        @if changes.hides_values && !changes.objects.is_empty() {
            div {
                p.caption { "Values that may come from a Secret are not sent to this page. Whoever may read Secrets here sees them with" }
                (parts::command(command))
            }
        }
    }
}
