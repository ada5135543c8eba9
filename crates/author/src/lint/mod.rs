//! `davit package lint`: what would fail or surprise at install, found with no cluster.
//!
//! `resources` checks the Package, `comments` and `values` the templates, and `objects` and `images` what they give.
//! `places` turns each fault into a line of the author's files.

mod comments;
mod images;
mod metadata;
mod objects;
mod outline;
mod places;
mod renders;
mod report;
mod resources;
mod structure;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::places::PackageFile;
use self::renders::Subject;
use self::report::Place;
pub use self::report::{Finding, Report, Rule, Severity};
use crate::folder::{self, Folder};
use crate::packages::{self, Document};
use crate::repository::{self, Listed};
use crate::{Author, Error, Event, Result, Surroundings, counted, fields, files, published, test, ytt_files};

#[derive(Debug, Clone, Default)]
pub struct LintRequest {
    /// A package's or a repository's, or one of templates.
    pub folder: PathBuf,
    /// Replaces the one in `package.yml`.
    pub version: Option<String>,
    /// Each is one more render.
    pub values_files: Vec<PathBuf>,
    /// Whether sources other than the folder may be fetched.
    pub fetch: bool,
    /// Their findings are left out.
    pub allowed: Vec<Rule>,
    pub surroundings: Surroundings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Lint,
    /// It needs a version, and is about to lock the images.
    Push,
}

impl Author {
    pub async fn lint(&self, request: &LintRequest) -> Result<Report> {
        let root = &request.folder;
        if let Some(file) = folder::find_package_file(root)? {
            return Ok(self.lint_package(request, &file, Purpose::Lint).await?.0);
        }
        if request.version.is_some() || !root.is_dir() {
            folder::package_file(root)?;
        }
        if root.join(repository::DIRECTORY).is_dir() {
            return self
                .lint_repository(request, &self.list_repository(root, self.read_repository(root)?).await?)
                .await;
        }
        self.done(format!("{} has no {}, so it is read as plain templates", root.display(), folder::PACKAGE_FILE));
        let guessed = Folder::guess(root)?;
        // What concerns the whole is shown at the first template.
        let is_template = |path: &&String| !path.starts_with('.') && ytt_files::is_yaml_or_json(path);
        let first = guessed.bundle.keys().find(is_template).map_or(root.clone(), |path| root.join(path));
        let (file, mut report) = (&PackageFile::new(&first, b""), Report::default());
        let subject = Subject { request, purpose: Purpose::Lint, file, document: &Value::Null, cases: Vec::new() };
        self.lint_renders(&subject, &guessed, &mut report).await?;
        Ok(report.finish(&request.allowed))
    }

    /// Also gives the folder, if its Package can be read.
    pub(crate) async fn lint_package(
        &self,
        request: &LintRequest,
        path: &Path,
        purpose: Purpose,
    ) -> Result<(Report, Option<Folder>)> {
        packages::check_version_flag(request.version.as_deref())?;
        let (file, mut report) = (PackageFile::new(path, &files::read(path)?), Report::default());
        let folder = self.lint_folder(request, (path, &file), purpose, &mut report).await?;
        Ok((report.finish(&request.allowed), folder))
    }

    async fn lint_folder(
        &self,
        request: &LintRequest,
        (path, file): (&Path, &PackageFile),
        purpose: Purpose,
        report: &mut Report,
    ) -> Result<Option<Folder>> {
        let mut written = match folder::evaluate(path, request.version.as_deref()) {
            Ok(documents) => documents,
            Err(error) => {
                let line = places::named_in(error.cause(), &folder::PACKAGE_FILES).map_or(1, |(_, line)| line);
                report.error(Rule::PACKAGE, Place::new(path, line), error);
                return Ok(None);
            }
        };
        for package in written.iter_mut().filter(|it| it["spec"]["version"] == "") {
            if purpose == Purpose::Push {
                let text = "the Package has no version; set spec.version, or pass --version";
                return Err(Error::new(text).within(path.display()));
            }
            package["spec"]["version"] = "0.0.0".into();
        }
        let read = Vec::from_iter(written.iter().map(|document| resources::check(document, file, report)));
        let Some(documents) = read.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let of_kind = |kind: &'static str| written.iter().filter(move |it| it["kind"] == kind);
        let [package] = Vec::from_iter(of_kind("Package"))[..] else {
            let text = format!("the file must hold one Package, and holds {}", of_kind("Package").count());
            report.error(Rule::PACKAGE, Place::new(path, 1), text);
            return Ok(None);
        };
        let ref_name = &package["spec"]["refName"];
        for metadata in of_kind("PackageMetadata") {
            if let Some(name) = metadata["metadata"].get("name").filter(|name| *name != ref_name) {
                let text = format!("the PackageMetadata is named {name}, but refName is {ref_name}");
                report.error(Rule::PACKAGE, file.place(metadata, &fields::path("metadata.name")), text);
            }
        }
        let folder = Folder::of_documents(self, path, documents)?;
        report_keys(&folder.keys, report);
        let cases = test::scenarios(self, &request.folder, &request.surroundings);
        self.lint_renders(&Subject { request, purpose, file, document: package, cases }, &folder, report).await?;
        Ok(Some(folder))
    }

    /// A Package's bundle was checked when it was pushed, so unless asked this renders only those that need no fetch.
    pub(crate) async fn lint_repository(&self, request: &LintRequest, listed: &Listed) -> Result<Report> {
        let (root, mut report) = (&request.folder, Report::default());
        report_keys(&listed.published.keys, &mut report);
        for file in &listed.skipped {
            let text = format!("{} {}", file.path, file.explanation());
            report.add(
                Severity::error_if(file.is_lost),
                Rule::SKIPPED_FILE,
                Place::new(&root.join(&file.path), 1),
                text,
            );
        }
        for (path, error) in &listed.faults {
            let line = places::named_in(error.cause(), &[path]).map_or(1, |(_, line)| line);
            report.error(Rule::TEMPLATE, Place::new(&root.join(path), line), error);
        }
        let mut seen = BTreeMap::new();
        for documents in listed.documents.chunk_by(|a, b| a.0 == b.0) {
            let path = &documents[0].0;
            let file =
                &PackageFile::new(&root.join(path), listed.published.files.get(path).map_or(&[][..], |it| &it[..]));
            for (_, document) in documents {
                let Some(Document::Package(package)) = resources::check(document, file, &mut report) else { continue };
                let (name, place) =
                    (packages::full_name(&package), file.place(document, &fields::path("spec.version")));
                let (first, spec) = seen.entry(name.clone()).or_insert((place.clone(), json!(package.spec)));
                if *spec != json!(package.spec) {
                    report.error(
                        Rule::DUPLICATE,
                        place,
                        format!("Package {name} differs from the one in {first}; keep only one"),
                    );
                }
                let mut folder = Folder::of_package(*package)?;
                if folder.own_steps().next().is_some() {
                    let text = "a fetch step has no image; a repository takes what `davit package push` prints";
                    report.error(Rule::PACKAGE, file.place(document, &fields::path("spec.template.spec.fetch")), text);
                } else if request.fetch || folder.is_self_contained() {
                    let subject = Subject { request, purpose: Purpose::Push, file, document, cases: Vec::new() };
                    self.lint_renders(&subject, &folder, &mut report).await?;
                }
            }
        }
        if seen.is_empty() && report.count(Severity::Error) == 0 {
            return Err(repository::no_package(root));
        }
        Ok(report.finish(&request.allowed))
    }

    /// Shows the findings, and fails with the first error.
    pub(crate) fn enforce(&self, mut report: Report) -> Result<()> {
        let first = report.findings.iter().position(|finding| finding.severity == Severity::Error);
        let first = first.map(|at| report.findings.remove(at));
        let more = report.count(Severity::Error);
        report.findings.into_iter().for_each(|finding| (self.report)(Event::Found(finding)));
        let Some(Finding { file, line, rule, message, details, .. }) = first else { return Ok(()) };
        let more = if more == 0 { String::new() } else { format!(", and {} above", counted(more, "error")) };
        Err(Error::new(format!("{file}:{line}: {message} [{rule}]{more}\n{details}").trim_end()))
    }
}

fn report_keys(keys: &[PathBuf], report: &mut Report) {
    for key in keys {
        if let Err(error) = published::refuse_keys(std::slice::from_ref(key)) {
            report.error(Rule::PRIVATE_KEY, Place::new(key, 1), error);
        }
    }
}
