//! Renders a directory, and keeps track of which file gave which document and which file is at fault.

use std::time::Instant;

use davit_fetch::Tree;
use davit_ytt::{Cache, File, Input, Output, OutputFile};
use serde_json::Value;

use super::{Renderer, never_fits};
use crate::budget::Budget;
use crate::paths::has_extension;
use crate::{Error, Limits};

/// What a directory gives. Each entry has its file's path.
#[derive(Default)]
pub struct ByFile {
    pub documents: Vec<(String, Value)>,
    /// Files that do not render, and documents that JSON cannot hold.
    pub faults: Vec<(String, Error)>,
}

/// What a file is to the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has no code, so it needs no other file.
    Plain,
    Template,
    /// Others may load it.
    Module,
    /// Data values, data files and private libraries.
    Shared,
    /// It changes what the others give, so without it they would be wrong.
    Overlay,
}

fn role(path: &str, content: &[u8]) -> Role {
    let has_line = |start: &str| content.split(|byte| *byte == b'\n').any(|line| line.starts_with(start.as_bytes()));
    let (stem, _) = path.rsplit_once('.').unwrap_or_default();
    if path.contains("/_ytt_lib/") || !has_extension(path, &["yml", "yaml", "txt", "star"]) || has_line("#@data/values")
    {
        Role::Shared
    } else if stem.ends_with(".lib") || has_extension(path, &["star"]) {
        Role::Module
    } else if has_line("#@overlay/match") {
        Role::Overlay
    } else if ["#@", "(@"].iter().any(|code| memchr::memmem::find(content, code.as_bytes()).is_some()) {
        Role::Template
    } else {
        Role::Plain
    }
}

impl Renderer {
    /// Runs ytt on `directory`, with no values and plain comments allowed. It goes on without a file that does not
    /// render, and fails only if the fault is in data values, in an overlay or in the size of the whole.
    pub async fn render_by_file(&self, tree: &Tree, directory: &str) -> Result<ByFile, Error> {
        self.0.memory.run(|| self.attempt_by_file(tree, directory)).await.map_err(never_fits)?
    }

    async fn attempt_by_file(&self, tree: &Tree, directory: &str) -> Result<ByFile, Error> {
        let mut files = Vec::new();
        for (path, file) in tree.files_under(directory) {
            let converted = File::new(format!("{directory}/{path}"), file.content().clone());
            let role = role(converted.path(), file.content());
            files.push((role, if file.is_secret() { converted.secret() } else { converted }));
        }
        files.sort_by(|(_, a), (_, b)| a.path().cmp(b.path()));
        let limits = self.0.tools.limits.clone();
        let job = move || {
            let mut found = ByFile::default();
            let output = match render(files.iter(), &limits) {
                Ok(output) => output,
                Err(error) => {
                    found.faults = find_faults(&files, &limits).filter(|faults| !faults.is_empty()).ok_or(error)?;
                    files
                        .retain(|(_, file)| found.faults.binary_search_by_key(&file.path(), |(path, _)| path).is_err());
                    render(files.iter(), &limits)?
                }
            };
            let mut budget = Budget::new(&limits);
            for file in output.files() {
                let OutputFile::Yaml { path, documents } = file else { continue };
                for document in documents {
                    match budget.json(document) {
                        Ok(document) => found.documents.push((path.clone(), document)),
                        Err(error) if budget.bytes_left() == 0 => return Err(error),
                        Err(error) => found.faults.push((path.clone(), error.within(path))),
                    }
                }
            }
            Ok(found)
        };
        self.0.tools.workers.run(job).await
    }
}

fn render<'a>(files: impl Iterator<Item = &'a (Role, File)>, limits: &Limits) -> Result<Output, Error> {
    let mut input = Input::default();
    input.options.ignore_unknown_comments = true;
    input.files.extend(files.map(|(_, file)| file.clone()));
    // These files are read once, and would push Apps' templates out of the shared cache.
    Ok(davit_ytt::render(&input, limits, &Cache::new(0))?)
}

/// Tries each file apart from the others, and gives those that fail, sorted. `None` if what they share is at fault, or
/// if the search takes longer than a render may.
fn find_faults(files: &[(Role, File)], limits: &Limits) -> Option<Vec<(String, Error)>> {
    let (started, mut faults) = (Instant::now(), Vec::new());
    let try_with = |others: &[&(Role, File)], file: &(Role, File)| {
        let error = || render(others.iter().copied().chain([file]), limits).err();
        (started.elapsed() < limits.time).then(|| error().map(|error| (file.1.path().to_owned(), error)))
    };
    let mut shared: Vec<_> = files.iter().filter(|(role, _)| matches!(role, Role::Module | Role::Shared)).collect();
    // Every module runs, even one that nothing loads. So they are taken in one by one, each after those that it needs.
    if render(shared.iter().copied(), limits).is_err() {
        let mut waiting: Vec<_> = shared.extract_if(.., |(role, _)| *role == Role::Module).collect();
        loop {
            let before = waiting.len();
            faults.clear();
            for module in std::mem::take(&mut waiting) {
                if let Some(fault) = try_with(&shared, module)? {
                    faults.push(fault);
                    waiting.push(module);
                } else {
                    shared.push(module);
                }
            }
            if waiting.len() == before {
                break;
            }
        }
        render(shared.iter().copied(), limits).ok()?;
    }
    for file in files {
        match file.0 {
            Role::Plain => faults.extend(try_with(&[], file)?),
            Role::Template => faults.extend(try_with(&shared, file)?),
            Role::Module | Role::Shared | Role::Overlay => {}
        }
    }
    faults.sort_by(|(a, _), (b, _)| a.cmp(b));
    Some(faults)
}
