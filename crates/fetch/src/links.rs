//! Turning an archive's links into copies of what they point at inside it.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::error::{Cause, one_line};
use crate::path::{clean_path, prefix_of};
use crate::settings::Settings;
use crate::tree::{File, Tree, TreeBuilder};

/// Ends a ring of links, and bounds the work for one.
const MAX_NAMES_FOLLOWED: usize = 128;

/// Each link's target, as a path from the root that may hold `..`. `None` for an absolute one, or a device.
pub(crate) type Links = BTreeMap<String, Option<String>>;

/// `tree` with the copies, and the paths of the links that lead to nothing in it.
pub(crate) fn copy_targets(tree: Tree, links: &Links, settings: &Settings) -> Result<(Tree, Vec<String>), Cause> {
    if links.is_empty() {
        return Ok((tree, Vec::new()));
    }
    let (bytes, entries) = (tree.content_bytes(), tree.entry_count());
    let (out, open, broken) = Default::default();
    let mut copier = Copier { tree: &tree, links, settings, bytes, entries, out, open, broken };
    copier.out.graft(&tree, "", "");
    links.keys().try_for_each(|link| copier.copy(link, link))?;
    Ok((copier.out.build(), copier.broken))
}

struct Copier<'a> {
    tree: &'a Tree,
    links: &'a Links,
    settings: &'a Settings,
    bytes: usize,
    entries: usize,
    out: TreeBuilder,
    /// The links being copied.
    open: Vec<&'a str>,
    broken: Vec<String>,
}

impl<'a> Copier<'a> {
    fn copy(&mut self, link: &'a str, to: &str) -> Result<(), Cause> {
        let (tree, links) = (self.tree, self.links);
        // Nothing is stored through a link.
        let has_content = tree.is_directory(link) || tree.file(link).is_some();
        let target = self.follow(link).filter(|_| !has_content);
        let Some(target) = target.filter(|target| tree.is_directory(target) || tree.file(target).is_some()) else {
            self.broken.push(to.to_owned());
            return self.charge(to, None).map(drop);
        };
        if let Some(file) = tree.file(&target) {
            return self.add(to, Some(file));
        }
        let prefix = prefix_of(&target);
        // The copy of a directory around the link would never end.
        if self.open.iter().chain([&link]).any(|link| link.starts_with(&prefix)) {
            return self.charge(to, None).map(drop);
        }
        self.open.push(link);
        tree.entries_under(&target).try_for_each(|(path, file)| self.add(&format!("{to}/{path}"), file))?;
        for (inner, _) in links.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded)) {
            let Some(path) = inner.strip_prefix(&prefix) else { break };
            self.copy(inner, &format!("{to}/{path}"))?;
        }
        self.open.pop();
        Ok(())
    }

    /// The path with no link left in it.
    fn follow(&self, link: &'a str) -> Option<String> {
        let (mut place, mut ahead) = (Vec::new(), vec![link.split('/')]);
        for _ in 0..MAX_NAMES_FOLLOWED {
            match ahead.iter_mut().rev().find_map(Iterator::next) {
                None => return Some(place.join("/")),
                Some("" | ".") => {}
                Some("..") => drop(place.pop()?),
                Some(name) => {
                    place.push(name);
                    if let Some(target) = self.links.get(&place.join("/")) {
                        ahead.push(target.as_deref()?.split('/'));
                        place.clear();
                    }
                }
            }
        }
        None
    }

    fn add(&mut self, path: &str, file: Option<&File>) -> Result<(), Cause> {
        let path = self.charge(path, file)?;
        match file {
            Some(file) => self.out.add_file(path, file.clone()),
            None => self.out.add_directory(&path),
        }
        Ok(())
    }

    /// Gives the clean path.
    fn charge(&mut self, path: &str, file: Option<&File>) -> Result<String, Cause> {
        self.entries += 1;
        self.bytes += file.map_or(0, |file| file.content().len());
        self.settings.check_content(self.bytes, self.entries)?;
        clean_path(path).ok_or_else(|| Cause::Malformed(format!("a link makes too long a path: {}", one_line(path))))
    }
}
