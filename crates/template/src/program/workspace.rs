//! The private directory of one run. A tree has no links and only clean paths, so nothing in it leads outside.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use davit_fetch::File;
use davit_fetch::memory::{self, Peak};
use tempfile::TempDir;

use crate::budget::Budget;
use crate::chain::StepData;
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::values::Values;
use crate::{Error, ErrorKind, Limits, paths};

const FILES: &str = "files";
const HOME: &str = "home";
const PAGE_BYTES: usize = 4 << 10;
const MAX_VALUES_FILES: usize = 1000;

pub(crate) struct Workspace {
    dir: TempDir,
    budget: Budget,
    /// The size of its files. In `config/`, the directory is kept in memory.
    bytes: usize,
    /// What messages may quote: the names of all files, and the content of those that are not secret.
    names: Vec<String>,
    public: Vec<File>,
    /// Each values file as the program knows it, and as the user does.
    values: Vec<(String, String)>,
}

impl Workspace {
    pub(super) fn new(parent: &Path, limits: &Limits) -> Result<Self, Error> {
        let create = || {
            let mut private = tempfile::Builder::new();
            let dir = private
                .prefix("davit-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent.canonicalize()?)?;
            [FILES, HOME].iter().try_for_each(|name| fs::create_dir(dir.path().join(name)))?;
            Ok(dir)
        };
        let dir = create().map_err(|error: io::Error| {
            Error::new(ErrorKind::Program, format!("this step needs a writable {}: {}", parent.display(), error.kind()))
        })?;
        Ok(Self {
            dir,
            budget: Budget::new(limits),
            bytes: 0,
            names: Vec::new(),
            public: Vec::new(),
            values: Vec::new(),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn root(&self) -> &Path {
        self.dir.path()
    }

    pub(super) fn files_dir(&self) -> PathBuf {
        self.root().join(FILES)
    }

    pub(super) fn home_dir(&self) -> PathBuf {
        self.root().join(HOME)
    }

    /// `path` is from the directory that the program starts in.
    pub(crate) fn add_file(&mut self, path: &str, file: &File, secrecy: &mut Secrecy) -> Result<(), Error> {
        secrecy.note(file);
        self.public.extend((!file.is_secret()).then(|| file.clone()));
        self.add_generated(path, file.content())
    }

    /// Messages may quote its name, and nothing else on its account.
    pub(crate) fn add_generated(&mut self, path: &str, content: &[u8]) -> Result<(), Error> {
        self.bytes += content.len().next_multiple_of(PAGE_BYTES);
        memory::reach(Peak::Child, self.bytes)?;
        self.names.push(path.to_owned());
        let target = self.files_dir().join(path);
        let written = target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&target, content));
        written.map_err(|error| Error::new(ErrorKind::Program, format!("writing {path:?} to disk: {error}")))
    }

    /// A file keeps its extension if that is among `formats`, and otherwise counts as YAML.
    pub(crate) fn add_values(
        &mut self,
        values: &[Values],
        formats: &[&str],
        previous: Option<&Stream>,
        state: &mut StepData,
    ) -> Result<(), Error> {
        for values in values {
            for (name, file) in values.files(&state.files, previous, &state.secrecy, &mut self.budget)? {
                if self.values.len() == MAX_VALUES_FILES {
                    let message = format!("the values exceed the limit of {MAX_VALUES_FILES} files");
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                self.budget.allocate(file.content().len())?;
                let format = formats.iter().find(|format| paths::has_extension(&name, &[format]));
                // To cue, a file with only comments is a null that conflicts with everything.
                if format.is_none() && self.is_blank(&file).map_err(|error| error.within(&name))? {
                    continue;
                }
                let path = format!("../values/{}.{}", self.values.len(), format.unwrap_or(&"yaml"));
                self.add_file(&path, &file, &mut state.secrecy)?;
                self.values.push((path, name));
            }
        }
        Ok(())
    }

    /// The paths of the values files, in the order they apply.
    pub(crate) fn values(&self) -> impl Iterator<Item = &String> {
        self.values.iter().map(|(path, _)| path)
    }

    fn is_blank(&mut self, file: &File) -> Result<bool, Error> {
        Ok(self.budget.parse_yaml(file.content())?.iter().all(davit_yaml::Value::is_null))
    }

    /// Lets messages quote text from the App's spec.
    pub(crate) fn add_public_text(&mut self, text: &str) {
        self.names.push(text.to_owned());
    }

    pub(super) fn public_texts(&self) -> (impl Iterator<Item = &str>, &[File]) {
        (self.names.iter().chain(self.values.iter().map(|(_, name)| name)).map(String::as_str), &self.public)
    }

    /// The random directory would also make each failure look like a new one.
    pub(super) fn with_users_names(&self, message: &str) -> String {
        let message = message.replace(&format!("{}/", self.files_dir().display()), "");
        let message = message.replace(&*self.root().to_string_lossy(), "..");
        self.values.iter().fold(message, |message, (path, name)| message.replace(path, name))
    }
}
