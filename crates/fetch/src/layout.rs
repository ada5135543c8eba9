//! Where each step's content lands.

use std::collections::BTreeSet;

use davit_api::FetchStep;

use crate::error::{Cause, one_line};
use crate::path::{clean_path, prefix_of};
use crate::tree::{Tree, TreeBuilder};

/// Each step's directory: its `path`, or else its index.
pub(crate) fn directories(steps: &[FetchStep]) -> Result<Vec<String>, Cause> {
    let directory = |(index, step): (usize, &FetchStep)| match step.path.as_str() {
        "" => Ok(index.to_string()),
        path => clean_path(path)
            .filter(|clean| !clean.is_empty())
            .ok_or_else(|| Cause::Invalid(format!("path {:?} must name a directory inside the tree", one_line(path)))),
    };
    let directories: Vec<String> = steps.iter().enumerate().map(directory).collect::<Result<_, _>>()?;
    let mut sorted: Vec<String> = directories.iter().map(|directory| prefix_of(directory)).collect();
    sorted.sort();
    match sorted.iter().zip(sorted.iter().skip(1)).find(|(outer, inner)| inner.starts_with(*outer)) {
        Some((outer, inner)) => {
            Err(Cause::Invalid(format!("paths {:?} and {:?} overlap", one_line(outer), one_line(inner))))
        }
        None => Ok(directories),
    }
}

/// A lone step with no `path` is the root itself.
pub(crate) fn join(steps: &[FetchStep], directories: &[String], contents: &[Tree]) -> Tree {
    if let ([step], [content]) = (steps, contents)
        && step.path.is_empty()
    {
        return content.clone();
    }
    let mut root = TreeBuilder::default();
    for (directory, content) in directories.iter().zip(contents) {
        root.graft(content, "", directory);
    }
    root.build()
}

/// Makes the directory `sub_path` the whole content.
pub(crate) fn narrow(content: Tree, sub_path: &str) -> Result<Tree, Cause> {
    let refuse = |why: &str| Cause::Invalid(format!("subPath {:?} {why}", one_line(sub_path)));
    let directory = clean_path(sub_path).ok_or_else(|| refuse("leaves the tree"))?;
    if directory.is_empty() {
        return Ok(content);
    }
    if !content.is_directory(&directory) {
        let top: BTreeSet<&str> = content.files_under("").filter_map(|(path, _)| path.split('/').next()).collect();
        let top = one_line(&Vec::from_iter(top).join(", "));
        return Err(refuse(&format!("is not a directory in the content, whose top level has: {top}")));
    }
    let mut narrowed = TreeBuilder::default();
    narrowed.graft(&content, &directory, "");
    Ok(narrowed.build())
}
