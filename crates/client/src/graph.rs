//! What an install needs, and what needs it, however indirectly.

use crate::error::Result;
use crate::session::Session;
use crate::subject::Subject;
use crate::tree::needs;

const MOST_NODES: usize = 60;

pub enum Node {
    Found(Box<Subject>),
    Missing(String),
    /// No install that the user may see meets this need, and there are others.
    Hidden(String),
}

#[derive(Default)]
pub struct Graph {
    /// The first is the install that was asked about.
    pub nodes: Vec<Node>,
    /// Each from a node to one that it needs.
    pub edges: Vec<(usize, usize)>,
    /// There are more than it holds.
    pub is_cut: bool,
}

/// The nodes are positions in the list of all installs, or else needs that none of them meets.
#[derive(Default)]
struct Walk {
    nodes: Vec<Result<usize, String>>,
    edges: Vec<(usize, usize)>,
    is_cut: bool,
}

/// Far cheaper than [`needs`], and true wherever that would find `provider`.
fn may_need(subject: &Subject, provider: &Subject) -> bool {
    subject.policy().iter().flat_map(|policy| &policy.depends_on).any(|it| it.name == provider.name)
        || subject.app.iter().flat_map(|app| &app.spec.dependencies).any(|it| it.ref_name == provider.ref_name())
}

impl Walk {
    fn place(&mut self, node: Result<usize, String>) -> Option<usize> {
        let known = self.nodes.iter().position(|other| *other == node);
        self.is_cut |= known.is_none() && self.nodes.len() == MOST_NODES;
        known.or_else(|| {
            (self.nodes.len() < MOST_NODES).then(|| {
                self.nodes.push(node);
                self.nodes.len() - 1
            })
        })
    }

    /// From the first of `all`.
    fn of(all: &[Subject]) -> Self {
        let (mut walk, mut at) = (Self { nodes: vec![Ok(0)], ..Self::default() }, 0);
        while let Some(node) = walk.nodes.get(at).cloned() {
            for need in node.map(|position| needs(&all[position], all)).unwrap_or_default() {
                let edge = walk.place(need).map(|needed| (at, needed));
                walk.edges.extend(edge);
            }
            at += 1;
        }
        let mut providers = vec![(0, 0)];
        while let Some((node, provider)) = providers.pop() {
            for (position, other) in all.iter().enumerate().filter(|(_, other)| may_need(other, &all[provider])) {
                if walk.is_cut || !needs(other, all).contains(&Ok(provider)) {
                    continue;
                }
                let count = walk.nodes.len();
                let Some(dependent) = walk.place(Ok(position)) else { continue };
                walk.edges.push((dependent, node));
                providers.extend((dependent == count).then_some((dependent, position)));
            }
        }
        walk.edges.sort_unstable();
        walk.edges.dedup();
        walk
    }
}

impl Session {
    pub async fn graph(&self, subject: &Subject) -> Result<Graph> {
        let mut all = self.visible_subjects().await?;
        all.retain(|other| (&other.namespace, &other.name) != (&subject.namespace, &subject.name));
        all.insert(0, subject.clone());
        let Walk { nodes, edges, is_cut } = Walk::of(&all);
        let may_be_hidden = nodes.iter().any(Result::is_err) && self.may_be_hidden(subject).await;
        let node = |node: Result<usize, String>| match node {
            Ok(position) => Node::Found(all[position].clone().into()),
            Err(need) if may_be_hidden => Node::Hidden(need),
            Err(need) => Node::Missing(need),
        };
        Ok(Graph { nodes: nodes.into_iter().map(node).collect(), edges, is_cut })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn app(name: &str, needs: &[&str]) -> Subject {
        let needs = Vec::from_iter(needs.iter().map(|name| json!({"name": name})));
        let app = serde_json::from_value(json!({"metadata": {}, "spec": {"dependsOn": needs}})).unwrap();
        Subject { namespace: "a".into(), name: name.into(), install: None, app: Some(app) }
    }

    #[test]
    fn it_goes_both_ways_and_ends_in_a_cycle() {
        let all = [app("shop", &["db", "gone"]), app("db", &["shop"]), app("ui", &["shop"]), app("other", &["x"])];
        let walk = Walk::of(&all);
        assert_eq!(walk.nodes, [Ok(0), Ok(1), Err("a/gone".into()), Ok(2)]);
        assert_eq!((walk.edges, walk.is_cut), (vec![(0, 1), (0, 2), (1, 0), (3, 0)], false));
    }

    #[test]
    fn it_is_bounded() {
        let users = (0..200).map(|number| app(&format!("user-{number}"), &["db"]));
        let walk = Walk::of(&Vec::from_iter([app("db", &[])].into_iter().chain(users)));
        assert_eq!((walk.nodes.len(), walk.is_cut), (MOST_NODES, true));
    }
}
