//! A Package or its metadata, as the API server and then the controller will take it.

use std::sync::LazyLock;

use davit_api::version::Range;
use davit_api::{Package, PackageInstall};
use davit_deploy::{Options, Scope};
use davit_kinds::Problem;
use davit_model::install::{desired_app, with_controls};
use serde_json::{Value, json};

use super::places::PackageFile;
use super::report::{Report, Rule, Severity};
use super::{metadata, structure};
use crate::fields::{self, below};
use crate::packages::{self, Document};
use crate::spelling::{meant, suggestion};

/// What etcd stores by default.
const MAX_BYTES: usize = 3 << 19;
const APP: &str = "spec.template.spec";

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| davit_api::crds().iter().map(|crd| json!(crd)).collect());

/// `None` if it cannot be read at all, which is then reported.
pub(super) fn check(written: &Value, file: &PackageFile, report: &mut Report) -> Option<Document> {
    let mut document = written.clone();
    packages::complete(&mut document);
    let place = |path: &[String]| file.place(written, path);
    if let Err(error) = packages::check_kind(&document) {
        report.error(Rule::PACKAGE, place(&[]), error);
        return None;
    }
    if !matches!(fields::text(&document["kind"]), "Package" | "PackageMetadata") {
        let is_lost = document["spec"].get("refName").is_some();
        let text = format!("a document of kind {} is left out", document["kind"]);
        report.add(Severity::error_if(is_lost), Rule::PACKAGE, place(&[]), text);
        return Some(Document::Other(document));
    }
    let schema = CRDS.iter().find_map(|crd| structure::schema_for(crd, &document));
    let faults = schema.map(|schema| structure::faults(schema, &document, true)).unwrap_or_default();
    for fault in &faults {
        let rule = if fault.is_unknown { Rule::UNKNOWN_FIELD } else { Rule::PACKAGE };
        report.error(rule, place(&fault.path), format!("{} {}", fields::shown(&fault.path), fault.problem));
    }
    // Every kind has the same metadata.
    let any_kind = davit_kinds::find("v1", "Namespace").into_iter();
    for fault in any_kind.flat_map(|kind| kind.faults(&json!({"metadata": document["metadata"]}))) {
        if let (Problem::Unknown(unset), Some(key)) = (fault.problem, fault.path.last()) {
            let text = format!("{} is not a known field{}", fields::shown(&fault.path), suggestion(meant(key, unset)));
            report.error(Rule::UNKNOWN_FIELD, place(&fault.path), text);
        }
    }
    for (path, problem) in metadata::bad_labels(&document) {
        report.error(Rule::PACKAGE, place(&path), problem);
    }
    fields::walk(&document, &mut |path, value| {
        let is_free = path.iter().any(|step| matches!(step.as_str(), "openAPIv3" | "inline" | "metadata"));
        let is_range = path.last().is_some_and(|key| matches!(key.as_str(), "constraints" | "upgradesFrom"));
        if let Some(Err(error)) = value.as_str().filter(|_| is_range && !is_free).map(str::parse::<Range>) {
            report.error(Rule::PACKAGE, place(path), format!("{}: {error}", fields::shown(path)));
        }
    });
    if document.to_string().len() > MAX_BYTES {
        report.error(Rule::PACKAGE, place(&[]), "it is larger than the 1.5 MiB that a cluster stores");
    }
    if let Err((path, error)) = read(&document) {
        if !faults.iter().any(|fault| !fault.is_unknown && fault.path.starts_with(&path)) {
            report.error(Rule::PACKAGE, place(&path), format!("{}: {error}", fields::shown(&path)));
        }
        return None;
    }
    let typed = Document::of(document).inspect_err(|error| report.error(Rule::PACKAGE, place(&[]), error)).ok()?;
    if let Document::Package(package) = &typed {
        for (severity, path, text) in app_problems(package) {
            report.add(severity, Rule::PACKAGE, place(&path), text);
        }
    }
    Some(typed)
}

/// Gives the field at which reading fails.
fn read(document: &Value) -> Result<(), (Vec<String>, String)> {
    let mut document = document.clone();
    crate::documents::drop_nulls(&mut document);
    let error = match document["kind"] == "Package" {
        true => serde_path_to_error::deserialize::<_, Package>(document).err(),
        false => serde_path_to_error::deserialize::<_, davit_api::PackageMetadata>(document).err(),
    };
    error.map_or(Ok(()), |error| {
        Err((error.path().iter().map(ToString::to_string).collect(), error.inner().to_string()))
    })
}

fn app_problems(package: &Package) -> Vec<(Severity, Vec<String>, String)> {
    let (app, install, mut found) = (fields::path(APP), PackageInstall::default(), Vec::new());
    let named = Package::new(&packages::full_name(package), package.spec.clone());
    if let Err(failure) = desired_app(&install, &named, &Default::default()) {
        found.push((Severity::Error, app.clone(), failure.to_string()));
    }
    let Some(spec) = package.spec.template.as_ref().and_then(|template| template.spec.as_ref()) else { return found };
    if spec.template.is_empty() {
        found.push((Severity::Error, app.clone(), format!("{APP} has no template step, such as `ytt: {{}}`")));
    }
    for path in fields::differences(&json!(spec), &json!(with_controls(spec.clone(), &install))) {
        let text = format!("{APP}.{} has no effect, as each install decides it", fields::shown(&path));
        found.push((Severity::Warning, [app.clone(), path].concat(), text));
    }
    for (at, check) in spec.health_check_exprs.iter().enumerate() {
        let (path, error) =
            (fields::path(&format!("{APP}.healthCheckExprs.[{at}]")), davit_deploy::check_health_check(check).err());
        found.extend(error.map(|error| (Severity::Error, path, error.to_string())));
    }
    let Some(kapp) = spec.deploy.first().and_then(|step| step.kapp.as_ref()) else { return found };
    let lists = [
        (Scope::Deploy, "mapNs", kapp.map_ns.iter().map(|pair| format!("--map-ns={pair}")).collect()),
        (Scope::Deploy, "rawOptions", kapp.raw_options.clone()),
        (Scope::Delete, "delete.rawOptions", kapp.delete.clone().unwrap_or_default().raw_options),
        (Scope::Inspect, "inspect.rawOptions", kapp.inspect.clone().unwrap_or_default().raw_options),
    ];
    for (scope, field, options) in lists {
        let list = fields::path(&format!("{APP}.deploy.[0].kapp.{field}"));
        for (at, option) in options.iter().enumerate() {
            let error = Options::from_raw(scope, &[option]).err();
            found.extend(error.map(|error| (Severity::Error, below(&list, format!("[{at}]")), error.to_string())));
        }
    }
    found
}
