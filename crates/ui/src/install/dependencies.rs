//! What an install needs and what needs it, drawn from left to right.

use davit_client::{Graph, Node, Reason};
use maud::{Markup, html};

use super::view::{Tab, View};
use crate::parts::Tone;
use crate::{Page, Part, Problem, local, parts, paths};

const WIDTH: usize = 232;
const HEIGHT: usize = 84;
const ACROSS: usize = WIDTH + 72;
const DOWN: usize = HEIGHT + 24;
/// Room for an arrow that passes over the first row.
const MARGIN: usize = 20;
/// The other installs can be in namespaces that the page does not watch.
const PERIOD: u32 = 15;

pub(super) async fn show(view: View) -> Page {
    view.page(Tab::Dependencies, parts::lazy(view.path("/graph", &[]))).await.every(PERIOD)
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
        (2 + column * ACROSS, MARGIN + above + size(&columns[..node], column) * DOWN)
    };
    columns.iter().enumerate().map(place).collect()
}

fn arrow((from_x, from_y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let (x, y, end_x, end_y) = (from_x + WIDTH, from_y + HEIGHT / 2, to_x, to_y + HEIGHT / 2);
    if to_x == from_x + ACROSS {
        let middle = x.midpoint(end_x);
        return format!("M{x} {y}C{middle} {y} {middle} {end_y} {end_x} {end_y}");
    }
    // It goes over the nodes in between, and comes down on its own.
    let (lane, turn, top) = (from_y.min(to_y) - 14, x + 16, to_x + WIDTH / 2);
    format!("M{x} {y}H{turn}V{lane}H{top}V{to_y}")
}

fn name(node: &Node) -> String {
    match node {
        Node::Found(subject) => format!("{}/{}", subject.namespace, subject.name),
        Node::Missing(need) | Node::Hidden(need) => need.clone(),
    }
}

fn node(view: &View, node: &Node, is_own: bool) -> Markup {
    html! {
        @match node {
            Node::Found(subject) => {
                a.node.own[is_own] href=(paths::install(&subject.namespace, &subject.name)) title=(subject.message()) {
                    strong { @if subject.namespace != view.subject.namespace { span.muted { (subject.namespace) "/" } } (subject.name) }
                    span.muted { @if subject.install.is_some() { (subject.package()) " " (subject.running_version()) } @else { "App" } }
                    span { (parts::state_badge(subject)) }
                }
            }
            Node::Missing(need) => .node.absent title=(need) {
                strong { (need.trim_start_matches("package ")) }
                span.muted { @if view.subject.reason() == Some(Reason::DependencyMissing) { "Install it, and this goes on" } @else { "Not installed" } }
                span { (parts::badge(Tone::Bad, "Missing")) }
            },
            Node::Hidden(need) => .node.absent title=(need) {
                strong { (need.trim_start_matches("package ")) }
                span.muted { "In a namespace you may not list" }
                span { (parts::badge(Tone::Plain, "Hidden")) }
            },
        }
    }
}

fn drawing(view: &View, graph: &Graph) -> Markup {
    let places = places(graph);
    let width = places.iter().map(|(x, _)| x + WIDTH + MARGIN).max().unwrap_or(0);
    let height = places.iter().map(|(_, y)| y + HEIGHT + MARGIN).max().unwrap_or(0);
    html! {
        .graph tabindex="0" role="group" aria-label="Dependencies" {
            svg width=(width) height=(height) {
                marker #arrowhead viewBox="0 0 10 10" refX="10" refY="5" markerWidth="7" markerHeight="7" orient="auto" { path d="M0 0l10 5-10 5z" {} }
                @for (from, to) in &graph.edges { path.edge d=(arrow(places[*from], places[*to])) marker-end="url(#arrowhead)" {} }
                @for (index, (each, (x, y))) in graph.nodes.iter().zip(&places).enumerate() {
                    foreignObject x=(x) y=(y) width=(WIDTH) height=(HEIGHT) { (node(view, each, index == 0)) }
                }
            }
        }
        ul.in-words { @for (from, to) in &graph.edges { li { (name(&graph.nodes[*from])) " needs " (name(&graph.nodes[*to])) } } }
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
        Ok(Part(parts::card(html! { "Dependencies " span.count-of { "an arrow points at what is needed" } }, body)))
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
