//! What is wrong with the data values, and where.

use davit_starlark::{Error, Result};
use davit_yaml::{Node, Origin, Value as Yaml};

use crate::annotation::at;
use crate::convert;

/// The way from the top of the data values to a node.
#[derive(Default)]
pub(super) struct Trail(pub(super) Vec<Step>);

pub(super) enum Step {
    Key(Yaml),
    Position(usize),
}

impl Trail {
    pub(super) fn enter(&mut self, parent: &Yaml, position: usize, node: &Node) {
        self.0.push(if let Yaml::Mapping(_) = parent { Step::Key(node.key.clone()) } else { Step::Position(position) });
    }

    pub(super) fn leave(&mut self) {
        self.0.pop();
    }
}

impl std::fmt::Display for Trail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_empty() {
            return f.write_str("(document)");
        }
        self.0.iter().enumerate().try_for_each(|(level, step)| match step {
            Step::Key(key) => write!(f, "{}{}", if level > 0 { "." } else { "" }, convert::quote(key)),
            Step::Position(position) => write!(f, "[{position}]"),
        })
    }
}

/// The faults found in one pass over the data values, so that they can be fixed together.
#[derive(Default)]
pub(super) struct Faults {
    lines: Vec<String>,
    count: usize,
    first: Option<Origin>,
}

impl Faults {
    const SHOWN: usize = 50;

    pub(super) fn add(&mut self, origin: Origin, describe: impl FnOnce() -> String) {
        self.count += 1;
        self.first.get_or_insert(origin);
        if self.count <= Self::SHOWN {
            self.lines.push(describe());
        }
    }

    pub(super) fn finish(mut self, heading: &str) -> Result<()> {
        let Some(first) = self.first else { return Ok(()) };
        if self.count > Self::SHOWN {
            self.lines.push(format!("and {} more", self.count - Self::SHOWN));
        }
        let separator = if self.count == 1 { " " } else { "\n- " };
        Err(at(first)(Error::new(format!("{heading}:{separator}{}", self.lines.join(separator)))))
    }
}
