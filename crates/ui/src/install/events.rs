//! A list of Events.

use std::cmp::Reverse;
use std::collections::HashSet;

use davit_client::ObjectEvent;
use maud::{Markup, html};

use crate::parts::{self, Tone};

const SHOWN: usize = 8;
const KEPT: usize = 100;

/// `names_objects` if they are about more than one.
pub(super) fn card(events: davit_client::Result<Vec<ObjectEvent>>, names_objects: bool) -> Markup {
    let mut events = match events {
        Ok(events) => events,
        Err(error) => return parts::card("Events", html! { p.muted { (parts::sentence(&error.to_string())) } }),
    };
    // Times are in whole seconds. Within one, an object's Events are listed by their names, which is oldest first.
    events.reverse();
    events.sort_by_key(|event| Reverse(event.last_seen.clone()));
    // An install repeats what its App says.
    let mut said = HashSet::new();
    events.retain(|it| said.insert((it.name.clone(), it.reason.clone(), it.message.clone())));
    events.truncate(KEPT);
    let (newest, earlier) = events.split_at(events.len().min(SHOWN));
    let body = html! {
        @if events.is_empty() { p.muted { "None. The cluster keeps Events for about an hour." } } @else { (list(newest, names_objects)) }
        @if !earlier.is_empty() {
            details { summary.muted { (earlier.len()) " earlier" } (list(earlier, names_objects)) }
        }
    };
    parts::card("Events", body)
}

fn list(events: &[ObjectEvent], names_objects: bool) -> Markup {
    html! {
        ul.events {
            @for event in events {
                li {
                    (parts::icon(if event.is_warning { Tone::Warn } else { Tone::Plain }))
                    div {
                        @if event.is_warning { span.sr-only { "Warning: " } }
                        strong { (event.reason) }
                        @if event.count > 1 { " " span.tag { "×" (event.count) } }
                        @if names_objects { " " span.muted { (event.kind) " " (event.name) } }
                        @if event.message != event.reason { p { (parts::in_order(&event.message)) } }
                    }
                    span.muted { @if let Some(time) = &event.last_seen { (parts::ago(time)) } }
                }
            }
        }
    }
}
