//! `davit package test`: renders the cases beside a package, and tries them in a cluster.

mod assertion;
mod case;
mod cluster;
mod snapshot;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use self::case::{Case, CaseFile};
pub use self::cluster::{StepResult, Trial};
use crate::folder::Folder;
use crate::render::{objects, render_folder};
use crate::scenario::Scenario;
use crate::spelling::{meant, suggestion};
use crate::{Author, Error, Result, Surroundings, documents, files, lock};

const FIRST_CASE: &str = "# Values in. The objects that must come out are in default.expected.yml.\nvalues: {}\n";

#[derive(Debug, Clone, Default)]
pub struct TestRequest {
    pub folder: PathBuf,
    /// Replaces the one in `package.yml`.
    pub version: Option<String>,
    /// Default: all.
    pub cases: Vec<String>,
    /// Writes the expected objects, in place of comparing with them.
    pub update: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct CaseResult {
    pub name: String,
    pub passed: bool,
    /// Whether its expected objects were written anew.
    pub updated: bool,
    pub problems: Vec<String>,
    /// What it did in a cluster.
    pub steps: Vec<StepResult>,
}

/// Those of the cases that can be read, and that expect objects.
pub(crate) fn scenarios(author: &Author, root: &Path, around: &Surroundings) -> Vec<Scenario> {
    let scenario =
        |file: &CaseFile| file.read().ok().filter(|it| it.error.is_none())?.scenario(author, around, &file.path).ok();
    case::list(root).unwrap_or_default().iter().filter_map(scenario).collect()
}

impl Author {
    pub async fn test(&self, request: &TestRequest, trial: Option<Trial>) -> Result<Vec<CaseResult>> {
        let folder = Folder::read(self, &request.folder, request.version.as_deref())?;
        let files = self.choose_cases(request)?;
        let mut bench = match trial {
            Some(trial) => Some(self.set_up(trial, &folder).await?),
            None => None,
        };
        let mut results = Vec::new();
        for file in files {
            let mut result = CaseResult { name: file.name.clone(), ..CaseResult::default() };
            let mut run = async || -> Result<()> {
                let case = file.read()?;
                self.render_case(&folder, (&file, &case), request.update, &mut result).await?;
                let is_wanted = result.problems.is_empty() && case.error.is_none() && case.cluster != Some(false);
                match bench.as_mut().filter(|_| is_wanted) {
                    Some(bench) => bench.try_case(self, &case, &mut result).await,
                    None => Ok(()),
                }
            };
            let failure = run().await.err();
            result.problems.extend(failure.map(|error| error.to_string()));
            result.passed = result.problems.is_empty();
            results.push(result);
        }
        Ok(results)
    }

    fn choose_cases(&self, request: &TestRequest) -> Result<Vec<CaseFile>> {
        let (mut files, directory) = (case::list(&request.folder)?, request.folder.join(case::DIRECTORY));
        if let Some(unknown) = request.cases.iter().find(|name| !files.iter().any(|file| file.name == **name)) {
            let hint = suggestion(meant(unknown, files.iter().map(|file| file.name.as_str())));
            return Err(Error::new(format!("{} has no case {unknown}{hint}", directory.display())));
        }
        if files.is_empty() {
            if !request.update {
                return Err(Error::new(format!(
                    "{} has no case; --update writes one for the default values",
                    directory.display()
                )));
            }
            files::write(&directory.join("default.yml"), FIRST_CASE.as_bytes())?;
            files = case::list(&request.folder)?;
        }
        files.retain(|file| request.cases.is_empty() || request.cases.contains(&file.name));
        Ok(files)
    }

    async fn render_case(
        &self,
        folder: &Folder,
        (file, case): (&CaseFile, &Case),
        update: bool,
        result: &mut CaseResult,
    ) -> Result<()> {
        let (mut folder, scenario) = (folder.clone(), case.scenario(self, &Surroundings::default(), &file.path)?);
        // Images stay as they are written, so that a push, which locks them anew, fails no case.
        folder.bundle.insert(lock::PATH.into(), lock::text(&[])?);
        let mut render = async || -> Result<(Vec<Value>, bool)> {
            let rendered = render_folder(&self.pipeline(false)?, &mut folder, &scenario).await?;
            match rendered.values_problems() {
                [] => Ok((objects(&rendered)?, rendered.is_repeatable())),
                problems => Err(Error::new(format!("the values break the schema: {}", problems.join("; ")))),
            }
        };
        let (found, is_repeatable) = match (render().await, &case.error) {
            (Err(error), Some(wanted)) if error.to_string().contains(wanted) => return Ok(()),
            (Err(error), Some(wanted)) => {
                return Err(error.within(format!("expected an error with {wanted:?}, and found")));
            }
            (Ok(_), Some(wanted)) => {
                return Err(Error::new(format!("expected an error with {wanted:?}, and it renders")));
            }
            (rendered, None) => rendered?,
        };
        for (at, assertion) in case.assert.iter().enumerate() {
            result.problems.extend(assertion.problems(&found).iter().map(|problem| format!("assert[{at}]: {problem}")));
        }
        let path = file.expected();
        let differences = match path.exists().then(|| documents::read(&path)) {
            None if !case.assert.is_empty() => return Ok(()),
            None => vec![format!("the case checks nothing; --update writes {}", path.display())],
            Some(Err(error)) => vec![error.to_string()],
            Some(Ok(expected)) => snapshot::differences(&expected, &found),
        };
        if !update {
            result.problems.extend(differences);
        } else if !differences.is_empty() {
            let steady = if is_repeatable { found } else { snapshot::steady(found, &render().await?.0) };
            files::write(&path, documents::to_yaml(&steady)?.as_bytes())?;
            result.updated = true;
        }
        Ok(())
    }
}
