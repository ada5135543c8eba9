//! The private directory of one run. A tree has no links and only clean paths, so nothing in it leads outside.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use davit_fetch::File;
use tempfile::TempDir;

use crate::budget::Budget;
use crate::chain::State;
use crate::paths::{self, Selection};
use crate::secrecy::Secrecy;
use crate::values::Values;
use crate::{Error, ErrorKind, Limits};

const FILES: &str = "files";
const HOME: &str = "home";
const MAX_VALUES_FILES: usize = 1000;

pub(crate) struct Workspace {
    dir: TempDir,
    budget: Budget,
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
        Ok(Self { dir, budget: Budget::new(limits), names: Vec::new(), public: Vec::new(), values: Vec::new() })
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
        self.names.push(path.to_owned());
        self.public.extend((!file.is_secret()).then(|| file.clone()));
        let target = self.files_dir().join(path);
        let written =
            target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&target, file.content()));
        written.map_err(|error| Error::new(ErrorKind::Program, format!("writing {path:?} to disk: {error}")))
    }

    /// Writes the values, and gives their paths in the order they apply. A file keeps its extension if that is among
    /// `formats`, and otherwise counts as YAML.
    pub(crate) fn add_values(
        &mut self,
        values: &[Values],
        formats: &[&str],
        state: &mut State,
    ) -> Result<Vec<String>, Error> {
        let previous = state.stream.take();
        for values in values {
            for (name, file) in self.files_of(values, state, previous.as_ref())? {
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
        Ok(self.values.iter().map(|(path, _)| path.clone()).collect())
    }

    fn is_blank(&mut self, file: &File) -> Result<bool, Error> {
        self.budget.work(file.content().len() / 16)?;
        Ok(davit_yaml::parse(file.content(), &self.budget.yaml_limits())?.iter().all(davit_yaml::Value::is_null))
    }

    fn files_of(
        &mut self,
        values: &Values,
        state: &State,
        previous: Option<&crate::stream::Stream>,
    ) -> Result<Vec<(String, File)>, Error> {
        let path = match values {
            Values::File { name, file } => return Ok(vec![(name.clone(), file.clone())]),
            Values::Document(document) => return Ok(vec![("downwardAPI".into(), File::new(self.yaml(document)?))]),
            Values::Path(path) => path,
        };
        match paths::select(path, &state.files, previous).map_err(|error| error.within("valuesFrom"))? {
            Selection::File(_, file) => Ok(vec![(path.clone(), file.clone())]),
            Selection::Directory(files) => {
                let yaml = files.into_iter().filter(|(name, _)| paths::has_extension(name, &["yml", "yaml"]));
                Ok(yaml.map(|(name, file)| (format!("{}/{name}", path.trim_end_matches('/')), file.clone())).collect())
            }
            Selection::Stream(stream) => {
                let mark = if state.secrecy.is_tainted() { File::secret } else { File::new };
                let documents = stream.to_json(&mut self.budget)?;
                documents.iter().map(|document| Ok(("stdin.yml".into(), mark(self.yaml(document)?)))).collect()
            }
        }
    }

    fn yaml(&self, document: &serde_json::Value) -> Result<String, Error> {
        Ok(davit_yaml::to_yaml([&document.into()], &self.budget.yaml_limits())?)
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
