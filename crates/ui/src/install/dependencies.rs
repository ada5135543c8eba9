//! What an install needs and what needs it, drawn from left to right.

use davit_client::{Graph, Node};
use maud::{Markup, html};

use super::view::{Tab, View};
use crate::parts::Tone;
use crate::{Page, Part, Problem, local, parts, paths};

const WIDTH: usize = 224;
const HEIGHT: usize = 84;
const ACROSS: usize = WIDTH + 72;
const DOWN: usize = HEIGHT + 24;
/// Room for the arrows that go round the nodes.
const MARGIN: usize = 28;
/// The other installs can be in namespaces that the page does not watch.
const PERIOD: u32 = 15;
/// Drawing it lists every install, so among more than these it is not drawn again.
const MOST_FOR_LIVE: usize = 1000;

pub(super) async fn show(view: View) -> Page {
    let is_large = view.ui.board.borrow().entries().nth(MOST_FOR_LIVE).is_some();
    let content = html! {
        div data-load=(view.path("/graph", &[])) data-once[is_large] { p.muted { "Loading…" } }
        @if is_large { p.muted { "In a cluster of this size the graph is not live. Reload the page to see it as it is now." } }
    };
    view.page(Tab::Dependencies, content).await.every(PERIOD)
}

/// The longest chain of needs that leads to each node. An edge that closes a cycle does not count.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    fn visit(node: usize, edges: &[(usize, usize)], known: &mut [Option<usize>], path: &mut Vec<usize>) -> usize {
        if let Some(column) = known[node] {
            return column;
        }
        path.push(node);
        let dependents = Vec::from_iter(edges.iter().filter(|(from, to)| *to == node && !path.contains(from)));
        let column = dependents.iter().map(|(from, _)| visit(*from, edges, known, path) + 1).max().unwrap_or(0);
        path.pop();
        *known[node].insert(column)
    }
    let mut known = vec![None; count];
    (0..count).map(|node| visit(node, edges, &mut known, &mut Vec::new())).collect()
}

/// The top left corner of each node.
fn places(graph: &Graph) -> Vec<(usize, usize)> {
    let columns = columns(graph.nodes.len(), &graph.edges);
    let size = |nodes: &[usize], column: usize| nodes.iter().filter(|other| **other == column).count();
    let tallest = columns.iter().map(|column| size(&columns, *column)).max().unwrap_or(1);
    let place = |(node, &column): (usize, &usize)| {
        // Beside a very tall column, the middle is out of sight.
        let above = (tallest - size(&columns, column)).min(4) * DOWN / 2;
        (MARGIN + column * ACROSS, MARGIN + above + size(&columns[..node], column) * DOWN)
    };
    columns.iter().enumerate().map(place).collect()
}

fn arrow((from_x, from_y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let (x, y, end_x, end_y) = (from_x + WIDTH, from_y + HEIGHT / 2, to_x, to_y + HEIGHT / 2);
    if to_x == from_x + ACROSS {
        let middle = x.midpoint(end_x);
        return format!("M{x} {y}C{middle} {y} {middle} {end_y} {end_x} {end_y}");
    }
    // It goes up between two columns, over every node, and down between two others.
    let (lane, up, down) = (2 + 8 * (to_x / ACROSS % 3), x + 20, end_x - 24);
    format!(
        "M{x} {y}h12q8 0 8-8V{}q0-8 {turn}-8H{}q{turn} 0 {turn} 8V{}q0 8 8 8H{end_x}",
        lane + 8,
        if down > up { down - 8 } else { down + 8 },
        end_y - 8,
        turn = if down > up { 8 } else { -8 }
    )
}

/// Without its namespace, if that is the page's.
fn name(view: &View, node: &Node) -> String {
    let own = format!("{}/", view.subject.namespace);
    let name = match node {
        Node::Found(subject) => format!("{}/{}", subject.namespace, subject.name),
        Node::Missing(need) | Node::Hidden(need) => need.trim_start_matches("package ").to_owned(),
    };
    name.strip_prefix(&own).unwrap_or(&name).to_owned()
}

fn node(view: &View, graph: &Graph, index: usize) -> Markup {
    let node = &graph.nodes[index];
    let (path, title, what, badge) = match node {
        Node::Found(subject) => {
            let version = format!("{} {}", subject.package(), subject.running_version());
            let what = if subject.install.is_some() { version } else { "App".to_owned() };
            (
                Some(paths::install(&subject.namespace, &subject.name)),
                subject.message(),
                what,
                parts::state_badge(subject),
            )
        }
        Node::Missing(need) => (None, need.as_str(), "Not installed".into(), parts::badge(Tone::Bad, "Missing")),
        Node::Hidden(need) => {
            (None, need.as_str(), "Where you may not look".into(), parts::badge(Tone::Plain, "Hidden"))
        }
    };
    let needs = graph.edges.iter().filter(|(from, _)| *from == index).map(|(_, to)| name(view, &graph.nodes[*to]));
    let needs = Vec::from_iter(needs).join(", ");
    html! {
        a.node.own[index == 0] href=[path] title=(title) {
            strong { (name(view, node)) }
            span.muted { (what) }
            span.state { (badge) }
            @if !needs.is_empty() { span.needs { "Needs " (needs) } }
        }
    }
}

fn drawing(view: &View, graph: &Graph) -> Markup {
    let places = places(graph);
    let width = places.iter().map(|(x, _)| x + WIDTH + MARGIN).max().unwrap_or(0);
    let height = places.iter().map(|(_, y)| y + HEIGHT + MARGIN).max().unwrap_or(0);
    let mut order = Vec::from_iter(0..places.len());
    order.sort_by_key(|index| places[*index]);
    html! {
        .graph tabindex="0" role="group" aria-label="Dependencies" {
            svg width=(width) height=(height) {
                marker #arrowhead viewBox="0 0 10 10" refX="10" refY="5" markerWidth="7" markerHeight="7" orient="auto" { path d="M0 0l10 5-10 5z" {} }
                @for (from, to) in &graph.edges { path.edge d=(arrow(places[*from], places[*to])) marker-end="url(#arrowhead)" {} }
                @for (index, (x, y)) in places.iter().enumerate() {
                    foreignObject x=(x) y=(y) width=(WIDTH) height=(HEIGHT) { (node(view, graph, index)) }
                }
            }
        }
        // A phone has no room for the drawing.
        .nodes { @for index in order { (node(view, graph, index)) } }
    }
}

pub(super) async fn graph(view: View) -> Result<Part, Problem> {
    local::run(move || async move {
        let graph = view.session.graph(&view.subject).await?;
        if graph.edges.is_empty() {
            let advice = html! { p { "It needs no other install, and none that you may see needs it. " code { "spec.dependsOn" } " names the installs to wait for." } };
            return Ok(Part(parts::empty("No dependencies", advice)));
        }
        let body = html! {
            (drawing(&view, &graph))
            @if graph.is_cut { p.muted { "Only the nearest " (graph.nodes.len()) " are shown." } }
        };
        Ok(Part(parts::card(html! { "Dependencies " span.count-of.legend { "an arrow points at what is needed" } }, body)))
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_needed_stands_to_the_right_and_a_cycle_ends() {
        assert_eq!(columns(4, &[(0, 1), (0, 2), (1, 2), (3, 0)]), [1, 2, 3, 0]);
        assert_eq!(columns(2, &[(0, 1), (1, 0), (1, 1)]), [1, 0]);
    }
}
