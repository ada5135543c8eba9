//! What a step's `paths` name.

use std::collections::BTreeSet;

use davit_fetch::{File, Tree, clean_path};

use crate::Error;
use crate::stream::Stream;

pub(crate) const PREVIOUS: &str = "-";

pub(crate) enum Selection<'a> {
    /// The previous step's output.
    Stream(&'a Stream),
    /// With its name alone.
    File(String, &'a File),
    /// Sorted, each with its path from that directory.
    Directory(Vec<(&'a str, &'a File)>),
}

/// With no `paths`, a step reads the previous output, or if there is none, all fetched files.
pub(crate) fn or_default<'a>(paths: &'a [String], previous: Option<&Stream>) -> Vec<&'a str> {
    match (paths, previous) {
        ([], Some(_)) => vec![PREVIOUS],
        ([], None) => vec!["."],
        _ => paths.iter().map(String::as_str).collect(),
    }
}

pub(crate) fn select<'a>(path: &str, tree: &'a Tree, previous: Option<&'a Stream>) -> Result<Selection<'a>, Error> {
    let refuse = |why: &str| Error::invalid(format!("path {path:?} {why}"));
    if path == PREVIOUS {
        return previous
            .map(Selection::Stream)
            .ok_or_else(|| refuse("is the previous step's output, but this step is first"));
    }
    let clean = clean_path(path).ok_or_else(|| refuse("leaves the fetched files"))?;
    if tree.is_directory(&clean) {
        return Ok(Selection::Directory(tree.files_under(&clean).collect()));
    }
    match tree.file(&clean) {
        Some(file) => Ok(Selection::File(clean.rsplit('/').next().unwrap_or_default().to_owned(), file)),
        None => Err(refuse(&format!("is not among the fetched files\n{}", neighbours(&clean, tree)))),
    }
}

/// What the nearest directory that exists does hold.
fn neighbours(missing: &str, tree: &Tree) -> String {
    const MAX_NAMES: usize = 30;
    let mut parents = missing.rmatch_indices('/').map(|(end, _)| &missing[..end]);
    let directory = parents.find(|parent| tree.is_directory(parent)).unwrap_or_default();
    let names: BTreeSet<_> =
        tree.files_under(directory).filter_map(|(path, _)| path.split_inclusive('/').next()).collect();
    format!("./{directory} holds: {}", Vec::from_iter(names.into_iter().take(MAX_NAMES)).join(" "))
}

pub(crate) fn has_extension(path: &str, extensions: &[&str]) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}
