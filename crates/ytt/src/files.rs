//! The input files after marks: their types, and finding them by path.

use bytes::Bytes;
use davit_starlark::{Result, Vm, bail};
use foldhash::HashMap;

use crate::input::{FileType, Mark};
use crate::{File, FileMark};

pub(crate) const PRIVATE: &str = "_ytt_lib";

#[derive(Clone)]
pub(crate) struct MarkedFile {
    pub(crate) path: String,
    pub(crate) content: Bytes,
    pub(crate) secret: bool,
    marked_type: Option<FileType>,
    marked_for_output: Option<bool>,
}

impl MarkedFile {
    pub(crate) fn new(file: &File) -> Self {
        let File { path, content, secret } = file.clone();
        Self { path, content, secret, marked_type: None, marked_for_output: None }
    }

    pub(crate) fn file_type(&self) -> FileType {
        self.marked_type.unwrap_or_else(|| match self.path.rsplit_once('.') {
            Some((_, "yml" | "yaml")) => FileType::YamlTemplate,
            Some((_, "star")) => FileType::Starlark,
            Some((_, "txt")) => FileType::TextTemplate,
            _ => FileType::Data,
        })
    }

    /// Whether `load` can read it.
    pub(crate) fn is_module(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        self.file_type() == FileType::Starlark || name.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with(".lib"))
    }

    pub(crate) fn is_for_output(&self) -> bool {
        let is_marked_template = matches!(self.marked_type, Some(FileType::YamlTemplate | FileType::TextTemplate));
        self.marked_for_output
            .unwrap_or_else(|| is_marked_template || (self.file_type() != FileType::Data && !self.is_module()))
    }

    /// With its closing `/`, or empty.
    pub(crate) fn directory(&self) -> &str {
        &self.path[..self.path.rfind('/').map_or(0, |at| at + 1)]
    }
}

#[derive(Default)]
pub(crate) struct Files {
    pub(crate) all: Vec<MarkedFile>,
    by_path: HashMap<String, usize>,
}

impl Files {
    pub(crate) fn new(files: &[File], marks: &[FileMark]) -> Result<Self> {
        let mut marked: Vec<_> = files.iter().map(|file| (file.path(), MarkedFile::new(file), false)).collect();
        for FileMark { pattern, change } in marks {
            let matcher = glob(pattern)?;
            let mut matched = false;
            marked.retain_mut(|(original, file, is_exclusive)| {
                if !matcher.is_match(original) {
                    return true;
                }
                matched = true;
                match change {
                    Mark::Exclude => return false,
                    Mark::Path(path) => file.path.clone_from(path),
                    Mark::Type(file_type) => file.marked_type = Some(*file_type),
                    Mark::ForOutput => file.marked_for_output = Some(true),
                    Mark::ExclusiveForOutput => *is_exclusive = true,
                }
                true
            });
            if !matched {
                bail!("expected file mark '{pattern}' to match at least one file by path, but it did not");
            }
        }
        if marked.iter().any(|(_, _, is_exclusive)| *is_exclusive) {
            marked.iter_mut().for_each(|(_, file, is_exclusive)| file.marked_for_output = Some(*is_exclusive));
        }
        let all: Vec<_> = marked.into_iter().map(|(_, file, _)| file).collect();
        let by_path = all.iter().enumerate().rev().map(|(at, file)| (file.path.clone(), at)).collect();
        Ok(Self { all, by_path })
    }

    /// The file at `path` below `directory`, unless a private library lies between.
    pub(crate) fn find(&self, directory: &str, path: &str) -> Option<usize> {
        self.by_path.get(&format!("{directory}{path}")).copied().filter(|_| !is_private(path))
    }

    /// The files below `directory` in input order, without those of private libraries.
    pub(crate) fn below(&self, vm: &Vm, directory: &str) -> Result<Vec<usize>> {
        vm.charge_steps(self.all.len() * 4)?;
        let is_below = |at: &usize| self.all[*at].path.strip_prefix(directory).is_some_and(|rest| !is_private(rest));
        Ok((0..self.all.len()).filter(is_below).collect())
    }
}

fn is_private(path: &str) -> bool {
    path.split('/').rev().skip(1).any(|part| part == PRIVATE)
}

/// `*` stands for part of a name and `**/*` for any path.
pub(crate) fn glob(pattern: &str) -> Result<regex::Regex> {
    let expression = regex::escape(pattern).replace(r"\*\*/\*", ".+").replace(r"\*", "[^/]+");
    match regex::Regex::new(&format!("^{expression}$")) {
        Ok(matcher) => Ok(matcher),
        Err(_) => bail!("a file mark's pattern is too long"),
    }
}
