//! From a field, or from a file that was fetched, to a line of the author's own files.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use davit_fetch::Tree;
use regex::Regex;
use serde_json::Value;

use super::outline::Outline;
use super::report::Place;
use crate::folder::Folder;
use crate::{fields, ytt_files};

/// A file of Packages and their metadata.
pub(super) struct PackageFile {
    path: PathBuf,
    outline: Outline,
}

impl PackageFile {
    pub(super) fn new(path: &Path, content: &[u8]) -> Self {
        let mut outline = Outline::default();
        outline.add("", content);
        Self { path: path.to_owned(), outline }
    }

    pub(super) fn place(&self, document: &Value, path: &[String]) -> Place {
        Place::new(&self.path, self.outline.find(document, path, 0).map_or(1, |(_, line)| line))
    }
}

pub(super) struct Places<'a> {
    pub(super) tree: &'a Tree,
    pub(super) folder: &'a Folder,
    pub(super) file: &'a PackageFile,
    /// The Package as it is written.
    pub(super) document: &'a Value,
    pub(super) outline: OnceCell<Outline>,
}

impl Places<'_> {
    /// `path` has dots between its keys.
    pub(super) fn in_package(&self, path: &str) -> Place {
        self.file.place(self.document, &fields::path(path))
    }

    pub(super) fn in_file(&self, path: &str, line: u32) -> Place {
        if let Some(own) = self.folder.file_behind(path) {
            return Place::new(&own, line);
        }
        match self.file.outline.find_key(path) {
            // The text of an inline file starts below its name.
            Some((_, start)) => Place::new(&self.file.path, start + line),
            None => self.in_package("spec.template.spec.fetch"),
        }
    }

    pub(super) fn of_field(&self, object: &Value, path: &[String]) -> Place {
        self.of_copy(object, path, 0)
    }

    pub(super) fn of_copy(&self, object: &Value, path: &[String], copy: usize) -> Place {
        let outline = self.outline.get_or_init(|| {
            let (mut outline, is_source) =
                (Outline::default(), |path: &str| ytt_files::is_yaml_or_json(path) || path.ends_with(".tpl"));
            let files = self.tree.files_under("").filter(|(path, _)| is_source(path) && !path.starts_with(".imgpkg/"));
            files.for_each(|(path, file)| outline.add(path, file.content()));
            outline
        });
        outline.find(object, path, copy).map_or_else(|| self.of_steps(), |(path, line)| self.in_file(path, line))
    }

    /// The first line that has `text`.
    pub(super) fn of_text(&self, text: &str) -> Place {
        let found = self.tree.files_under("").find_map(|(path, file)| {
            let (line, _) =
                (1..).zip(str::from_utf8(file.content()).ok()?.lines()).find(|(_, it)| it.contains(text))?;
            Some(self.in_file(path, line))
        });
        found.unwrap_or_else(|| self.of_steps())
    }

    pub(super) fn of_steps(&self) -> Place {
        self.in_package("spec.template.spec.template")
    }

    /// The first fetched file that `message` names, with the line that it gives.
    pub(super) fn named_in(&self, message: &str) -> Option<(&str, u32)> {
        named_in(message, &Vec::from_iter(self.tree.files_under("").map(|(path, _)| path)))
    }
}

/// ytt names a file from the step's path, and Helm from the chart's name, so it is the end of a path that matches.
pub(super) fn named_in<'a>(message: &str, paths: &[&'a str]) -> Option<(&'a str, u32)> {
    let mention = Regex::new(r"([\w@+./-]+\.\w+)(?::(\d+)|[^\n/]{0,60}?\bline (\d+))?").ok()?;
    let resolve = |name: &str| {
        let endings = [Some(name), name.split_once('/').map(|(_, rest)| rest)].into_iter().flatten();
        let shortest =
            |ending| paths.iter().filter(|path| Path::new(path).ends_with(ending)).min_by_key(|path| path.len());
        endings.filter_map(shortest).next().copied()
    };
    mention.captures_iter(message).find_map(|found| {
        let line = found.get(2).or(found.get(3)).and_then(|line| line.as_str().parse().ok());
        Some((resolve(&found[1])?, line.unwrap_or(1)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_leads_to_its_file() {
        let paths = ["config/a.yml", "config/more/a.yml", "chart/templates/b.yaml"];
        assert_eq!(named_in("ytt: a.yml:3: no data.values.x", &paths), Some(("config/a.yml", 3)));
        assert_eq!(named_in("error at (shop/templates/b.yaml:12:3): no", &paths), Some((paths[2], 12)));
        assert_eq!(named_in("on shop/templates/b.yaml: yaml: line 7: no", &paths), Some((paths[2], 7)));
        assert_eq!(named_in("path \"c.yml\" is missing", &paths), None);
    }
}
