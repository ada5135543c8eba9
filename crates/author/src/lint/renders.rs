//! Renders a package as installs would, and checks what goes in and what comes out.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use davit_api::App;
use davit_client::Values;
use davit_fetch::Fetched;
use davit_template::Rendered;
use regex::Regex;
use serde_json::{Value, json};

use super::objects::Objects;
use super::places::{PackageFile, Places};
use super::report::{Report, Rule, Severity};
use super::{LintRequest, Purpose, comments, images, values};
use crate::folder::Folder;
use crate::packages::app_of;
use crate::render::render_folder;
use crate::scenario::Scenario;
use crate::{Author, Error, Result, Surroundings, documents, fields, lock, schema, ytt_files};

/// One package, and where it is written.
pub(super) struct Subject<'a> {
    pub(super) request: &'a LintRequest,
    pub(super) purpose: Purpose,
    pub(super) file: &'a PackageFile,
    pub(super) document: &'a Value,
    /// Those of the package's tests.
    pub(super) cases: Vec<Scenario>,
}

struct Renders<'a> {
    author: &'a Author,
    subject: &'a Subject<'a>,
    places: Places<'a>,
    fetched: &'a Fetched,
}

impl Author {
    pub(super) async fn lint_renders(&self, subject: &Subject<'_>, folder: &Folder, report: &mut Report) -> Result<()> {
        let (request, mut folder) = (subject.request, folder.clone());
        let fetch = subject.file.place(subject.document, &fields::path("spec.template.spec.fetch"));
        let defaults = Scenario::new(self, &request.surroundings)?;
        if !request.fetch && !folder.is_self_contained() {
            report.warning(
                Rule::NOT_RENDERED,
                fetch,
                "its templates are not checked, as they are not all here; pass --fetch",
            );
            return Ok(());
        }
        let fetched = match folder.fetch(&self.pipeline(false)?, &defaults.inputs).await {
            Ok(fetched) => fetched,
            Err(error) => {
                let app = App { spec: app_of(&mut folder.package).clone(), ..App::default() };
                match defaults.missing_input(&app) {
                    Some(_) => report.warning(Rule::NOT_RENDERED, fetch, defaults.with_hint(&app, error.to_string())),
                    None => report.error(Rule::TEMPLATE, fetch, error),
                }
                return Ok(());
            }
        };
        folder.derive_schema(&fetched);
        let (skipped, steps) = (folder.skipped(&fetched), app_of(&mut folder.package).template.clone());
        let (tree, Subject { file, document, .. }) = (fetched.tree(), subject);
        let places = Places { tree, folder: &folder, file, document, outline: OnceCell::new() };

        // The author of a package cannot mend the files of another's source.
        let is_own = |path: &str| folder.file_behind(path).is_some();
        for file in skipped {
            let (severity, text) = (
                Severity::error_if(file.is_lost && is_own(&file.path)),
                format!("{} {}", file.path, file.explanation()),
            );
            report.add(severity, Rule::SKIPPED_FILE, places.in_file(&file.path, 1), text);
        }
        for path in unread_manifests(&steps, tree).into_iter().filter(|path| is_own(path)) {
            report.warning(
                Rule::SKIPPED_FILE,
                places.in_file(&path, 1),
                format!("{path} holds manifests, and no template step reads it"),
            );
        }
        for source in ytt_files::of_steps(&steps, tree).iter().filter(|source| source.is_yaml()) {
            for (line, severity, text) in comments::slips(source) {
                report.add(severity, Rule::COMMENT, places.in_file(&source.path, line), text);
            }
        }
        if let Some(Err(error)) = folder.bundle.get(lock::PATH).map(|content| lock::parse(content)) {
            report.error(Rule::IMAGE, places.in_file(lock::PATH, 1), error);
        }
        values::check(&steps, &places, report)?;
        Renders { author: self, subject, places, fetched: &fetched }.check(defaults, report).await
    }
}

/// Only where every step names what it reads.
fn unread_manifests(steps: &[davit_api::TemplateStep], tree: &davit_fetch::Tree) -> Vec<String> {
    let mut read = Vec::new();
    for step in steps.iter().filter(|step| step.sops.is_none()) {
        match (&step.ytt, &step.kbld, &step.helm_template) {
            (Some(ytt), _, _) if !ytt.paths.is_empty() => read.extend(ytt.paths.clone()),
            (_, Some(kbld), _) if !kbld.paths.is_empty() => read.extend(kbld.paths.clone()),
            (_, _, Some(helm)) => read.push(helm.path.clone()),
            _ => return Vec::new(),
        }
        read.extend(step.values_from().into_iter().flatten().map(|it| it.path.clone()).filter(|path| !path.is_empty()));
    }
    let read: Vec<_> = read.iter().filter_map(|path| davit_fetch::clean_path(path)).chain([".imgpkg".into()]).collect();
    let is_read = |path: &str| read.iter().any(|top| std::path::Path::new(path).starts_with(top));
    let unread = tree
        .files_under("")
        .filter(|(path, _)| !is_read(path) && ytt_files::is_yaml_or_json(path) && !path.contains(".sops."));
    unread.filter(|(_, file)| ytt_files::holds_manifests(file.content())).map(|(path, _)| path.to_owned()).collect()
}

impl Renders<'_> {
    /// With a pipeline of its own, so that no render comes from a cache.
    async fn render(&self, scenario: &Scenario) -> Result<(App, Arc<Rendered>)> {
        let pipeline = self.author.pipeline(false)?;
        let app = scenario.app(&pipeline, &self.places.folder.package)?;
        scenario.template(&pipeline, &app, self.fetched).await.map(|rendered| (app, rendered))
    }

    async fn check(&self, defaults: Scenario, report: &mut Report) -> Result<()> {
        let mut has_other = false;
        for path in &self.subject.request.values_files {
            let mut scenario = defaults.clone();
            scenario.add_values(&Values { files: vec![path.clone()], ..Values::default() })?;
            match self.render(&scenario).await {
                Ok((app, rendered)) => self.check_output(&scenario, &app, &rendered, report).await?,
                Err(error) => self.report_failure(&error.within(format!("with {}", path.display())), true, report),
            }
            has_other = true;
        }
        // A case that does not render is for the tests to report.
        for case in &self.subject.cases {
            if let Ok((app, rendered)) = self.render(case).await {
                self.check_objects(case, &app, &documents_of(&rendered)?, report)?;
                has_other = true;
            }
        }
        match self.render(&defaults).await {
            Ok((_, rendered)) if has_other && documents_of(&rendered)?.is_empty() => {
                let text = "the default values give no objects, so an install fails unless it sets others";
                report.warning(Rule::OBJECT, self.places.of_steps(), text);
            }
            Ok((app, rendered)) => self.check_output(&defaults, &app, &rendered, report).await?,
            Err(error) if self.is_demand(&defaults, &error)? => {
                if !has_other {
                    let place = self.place_of(&error);
                    report.warning(
                        Rule::NOT_RENDERED,
                        place,
                        format!("it needs more than its defaults to render, so pass --values or --with: {error}"),
                    );
                }
            }
            Err(error) => self.report_failure(&error, self.subject.request.values_files.is_empty(), report),
        }
        Ok(())
    }

    fn place_of(&self, error: &Error) -> super::report::Place {
        let named = self.places.named_in(error.cause());
        named.map_or_else(|| self.places.of_steps(), |(path, line)| self.places.in_file(path, line))
    }

    fn report_failure(&self, error: &Error, is_sure: bool, report: &mut Report) {
        let place = self.place_of(error);
        // What is wrong with the Package itself or with its lock has been said, and fails the render too.
        let is_known = |it: &super::Finding| {
            [Rule::PACKAGE, Rule::IMAGE].contains(&it.rule) && it.severity == Severity::Error && it.file == place.file
        };
        if !report.findings.iter().any(is_known) {
            report.add(Severity::error_if(is_sure), Rule::TEMPLATE, place, error);
        }
    }

    /// Whether the templates fail on purpose, for want of a value that each install has to give.
    fn is_demand(&self, defaults: &Scenario, error: &Error) -> Result<bool> {
        let Ok(app) = defaults.app(&self.author.pipeline(false)?, &self.places.folder.package) else {
            return Ok(false);
        };
        let is_helms =
            ["execution error at", "don't meet the specifications"].iter().any(|it| error.cause().contains(it));
        if defaults.missing_input(&app).is_some()
            || is_helms
            || schema::demands_values(&app.spec.template, self.places.tree)
        {
            return Ok(true);
        }
        let Some((path, line)) = self.places.named_in(error.cause()) else { return Ok(false) };
        let text = self.places.tree.file(path).map(|file| String::from_utf8_lossy(file.content())).unwrap_or_default();
        // Templates that declare no value may get their defaults from a Package, which is not here.
        let declared =
            schema::values_step(&app.spec.template).and_then(|step| schema::defaults(step, self.places.tree));
        let reads_value =
            text.lines().nth((line as usize).saturating_sub(1)).is_some_and(|it| it.contains("data.values."));
        if self.subject.document.is_null() && declared == Some(json!({})) && reads_value {
            return Ok(true);
        }
        // The call counts only under a condition, on its own line or just above.
        let above = Vec::from_iter(text.lines().take(line as usize));
        let (fails, condition) = (Regex::new(r"\bfail\(")?, Regex::new(r"\b(if|elif|else|or|and)\b")?);
        let is_guarded =
            above.iter().rev().take(3).any(|line| condition.is_match(line.split("fail(").next().unwrap_or_default()));
        Ok(above.last().is_some_and(|line| fails.is_match(line)) && is_guarded)
    }

    fn check_objects(&self, scenario: &Scenario, app: &App, documents: &[Value], report: &mut Report) -> Result<()> {
        let options = &self.author.pipeline(false)?.deploy_options(&app.spec).unwrap_or_default();
        let kubernetes_version =
            scenario.surroundings.kubernetes_version.as_deref().unwrap_or(Surroundings::DEFAULT_KUBERNETES_VERSION);
        Objects { documents, places: &self.places, options, kubernetes_version, report }.check();
        Ok(())
    }

    async fn check_output(
        &self,
        scenario: &Scenario,
        app: &App,
        rendered: &Rendered,
        report: &mut Report,
    ) -> Result<()> {
        let documents = documents_of(rendered)?;
        self.check_objects(scenario, app, &documents, report)?;
        for problem in rendered.values_problems() {
            report.warning(
                Rule::SCHEMA,
                self.places.in_package("spec.valuesSchema"),
                format!("the values break the schema: {problem}"),
            );
        }
        self.check_images(scenario, rendered, &documents, report).await?;
        if rendered.is_repeatable() {
            return Ok(());
        }
        // A time in the output shows only if the second render is in another second.
        let clock = regex::bytes::Regex::new(r"\{\{[^}]*\bnow\b")?;
        if self.places.tree.files_under("").any(|(_, file)| clock.is_match(file.content())) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let again = documents_of(&self.render(scenario).await?.1)?;
        for (object, other) in documents.iter().zip(&again) {
            for path in fields::differences(object, other) {
                let text = format!(
                    "{} differs between two renders, so each upgrade changes it, unless the chart keeps it by lookup",
                    fields::shown(&path)
                );
                report.warning(
                    Rule::UNSTABLE,
                    self.places.of_field(object, &path),
                    format!("{}: {text}", fields::title(object)),
                );
            }
        }
        Ok(())
    }

    async fn check_images(
        &self,
        scenario: &Scenario,
        rendered: &Rendered,
        documents: &[Value],
        report: &mut Report,
    ) -> Result<()> {
        if images::unlocked(rendered).next().is_none() {
            images::check_unreached(documents, &self.places, report);
            return Ok(());
        }
        // A stand-in digest for each shows which uses of an image a push will lock.
        let mut folder = self.places.folder.clone();
        let mut entries = folder.bundle.get(lock::PATH).and_then(|it| lock::parse(it).ok()).unwrap_or_default();
        for image in images::unlocked(rendered) {
            entries.push(lock::Entry::new(
                &image.text,
                &format!("stand.in/image@sha256:{}", "0".repeat(64)),
                &json!(null),
            )?);
            if self.subject.purpose == Purpose::Lint {
                images::report_unlocked(documents, image, &self.places, report);
            }
        }
        folder.bundle.insert(lock::PATH.into(), lock::text(&entries)?);
        let locked = render_folder(&self.author.pipeline(false)?, &mut folder, scenario).await;
        if let Ok(locked) = locked {
            images::check_unreached(&documents_of(&locked)?, &self.places, report);
        }
        Ok(())
    }
}

fn documents_of(rendered: &Rendered) -> Result<Vec<Value>> {
    Ok(documents::flatten(rendered.documents().map_err(Error::new)?))
}
