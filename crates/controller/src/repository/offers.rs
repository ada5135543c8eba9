//! From a repository's documents to the objects that it offers.

use std::collections::{BTreeMap, HashMap, HashSet};

use davit_api::{AppSpec, FetchStep, Package, PackageMetadata, RelocateStep, TemplateStep};
use davit_fetch::Relocation;
use davit_model::names::storable_name;
use davit_model::{Failure, Reason};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::claim::{Content, Id, Kind, REVISION, content_digest, parse_revision};
use super::faults::Fault;

const API_VERSION: &str = "data.packaging.carvel.dev/v1alpha1";
/// kapp-controller puts these on what a repository offers, and would rewrite every object without them.
const KAPP_ANNOTATIONS: [(&str, &str); 3] = [
    ("kapp.k14s.io/create-strategy", "fallback-on-update-or-noop"),
    ("kapp.k14s.io/disable-original", ""),
    ("kapp.k14s.io/disable-wait", ""),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Offer {
    pub file: String,
    pub content: Content,
    pub ref_name: String,
}

#[derive(Default)]
pub(super) struct Offers {
    pub index: BTreeMap<Id, Offer>,
    pub manifests: HashMap<Id, Value>,
    /// The files and documents that offer nothing, as they are bad.
    pub faults: Vec<Fault>,
    /// Whether they came from a Secret, so that no error may quote them.
    pub are_secret: bool,
}

/// `.imgpkg/images.yml`, after any relocation.
#[derive(Default, Deserialize)]
pub(super) struct ImagesLock {
    images: Option<Vec<LockEntry>>,
    /// Where charts and their images went, which no lock can name.
    #[serde(skip)]
    pub copied_to: Option<Relocation>,
}

#[derive(Deserialize)]
struct LockEntry {
    image: String,
    annotations: Option<HashMap<String, String>>,
}

impl ImagesLock {
    /// From the text in a Package, or from its digest, to the locked reference.
    fn replacements(&self) -> HashMap<&str, &str> {
        let mut replacements = HashMap::new();
        for LockEntry { image, annotations } in self.images.iter().flatten().rev() {
            let id = annotations.as_ref().and_then(|annotations| annotations.get("kbld.carvel.dev/id"));
            let digest = image.split_once('@').map(|(_, digest)| digest);
            replacements.extend(id.map(String::as_str).into_iter().chain(digest).map(|key| (key, image.as_str())));
        }
        replacements
    }
}

/// Documents of other kinds, unknown fields and namespaces are dropped. `quotable` says whether an error may quote the
/// documents, which it may not if they came from a Secret.
pub(super) fn read(documents: Vec<(String, Value)>, lock: &ImagesLock, quotable: bool) -> Offers {
    let (mut offers, replacements) = (Offers { are_secret: !quotable, ..Offers::default() }, lock.replacements());
    let mut disputed = HashSet::new();
    for (file, document) in documents.into_iter().filter(|(_, document)| is_meant_for_us(document)) {
        let (meant, ref_name) = identify(&document);
        let problem = match offer(document, &replacements, lock.copied_to.as_ref(), quotable) {
            Ok((id, content, manifest)) => match offers.index.get(&id).filter(|first| first.content != content) {
                Some(first) => {
                    let problem = format!("{:?} {} differs from the one in {}", id.0, id.1, first.file);
                    disputed.insert(id);
                    problem
                }
                None => {
                    offers.manifests.insert(id.clone(), manifest);
                    offers.index.insert(id, Offer { file, content, ref_name });
                    continue;
                }
            },
            Err(problem) => match &meant {
                Some((kind, name)) => format!("{problem}, in {kind:?} {name}"),
                None => problem,
            },
        };
        let failure = Failure::new(Reason::InvalidPackage, format!("{file}: {problem}"));
        offers.faults.push(Fault { failure, id: meant, ref_name });
    }
    offers.index.retain(|id, _| !disputed.contains(id));
    offers
}

/// A slip in `apiVersion` or `kind` must not pass for a document of another kind, or its Package would be removed.
fn is_meant_for_us(document: &Value) -> bool {
    let (version, kind) = (document["apiVersion"].as_str().unwrap_or_default(), document["kind"].as_str());
    match kind {
        Some("PackageMetadata") => true,
        Some("Package") => version.is_empty() || version.contains("carvel") || document["spec"]["refName"].is_string(),
        _ => version == API_VERSION,
    }
}

/// The object that a document stands for and the package that it belongs to, however bad the rest of it is.
fn identify(document: &Value) -> (Option<Id>, String) {
    let (name, spec) = (document["metadata"]["name"].as_str(), &document["spec"]);
    let (kind, ref_name) = match document["kind"].as_str() {
        Some("Package") => (Kind::Package, spec["refName"].as_str()),
        Some("PackageMetadata") => (Kind::PackageMetadata, name),
        _ => return (None, String::new()),
    };
    let name = name.map(str::to_owned).or_else(|| Some(format!("{}.{}", ref_name?, spec["version"].as_str()?)));
    (name.map(|name| (kind, storable_name(&name))), ref_name.unwrap_or_default().to_owned())
}

/// What one document offers, with its manifest.
fn offer(
    mut document: Value,
    replacements: &HashMap<&str, &str>,
    copied_to: Option<&Relocation>,
    quotable: bool,
) -> Result<(Id, Content, Value), String> {
    if document["apiVersion"] != API_VERSION {
        return Err(format!("apiVersion is not {API_VERSION}"));
    }
    normalise(&mut document, false);
    let (kind, metadata, spec) = match document["kind"].as_str() {
        Some("Package") => {
            let Package { mut metadata, mut spec } = parse(document, quotable)?;
            metadata.name.get_or_insert_with(|| format!("{}.{}", spec.ref_name, spec.version));
            for app in spec.template.iter_mut().flat_map(|template| &mut template.spec) {
                app.fetch.iter_mut().for_each(|step| pin(step, replacements));
                copied_to.into_iter().for_each(|to| relocate_charts(app, to));
            }
            (Kind::Package, with_digest(metadata, &spec), json!(spec))
        }
        Some("PackageMetadata") => {
            let PackageMetadata { metadata, spec } = parse(document, quotable)?;
            (Kind::PackageMetadata, with_digest(metadata, &spec), json!(spec))
        }
        _ => return Err("kind is neither Package nor PackageMetadata".to_owned()),
    };
    let (ObjectMeta { name, labels, annotations, .. }, digest) = metadata;
    let name = storable_name(&name.ok_or_else(|| format!("a {kind:?} has no name"))?);
    let mut annotations = annotations.unwrap_or_default();
    let revision = parse_revision(annotations.get(REVISION))
        .ok_or_else(|| format!("the annotation {REVISION} is not dotted integers"))?;
    annotations.extend(KAPP_ANNOTATIONS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let metadata =
        ObjectMeta { name: Some(name.clone()), labels, annotations: Some(annotations), ..ObjectMeta::default() };
    Ok(((kind, name), Content { digest, revision }, json!({"metadata": metadata, "spec": spec})))
}

fn with_digest(metadata: ObjectMeta, spec: &impl serde::Serialize) -> (ObjectMeta, String) {
    let digest = content_digest(&metadata, spec);
    (metadata, digest)
}

fn parse<K: DeserializeOwned>(document: Value, quotable: bool) -> Result<K, String> {
    serde_path_to_error::deserialize(document).map_err(|error| match quotable {
        true => error.to_string(),
        false => format!("{} is missing a field or has the wrong type", error.path()),
    })
}

/// Makes a document what the API server would hand back, so that an unchanged one compares equal.
fn normalise(value: &mut Value, keep_nulls: bool) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| keep_nulls || !field.is_null());
            fields.iter_mut().for_each(|(key, field)| normalise(field, keep_nulls || key == "openAPIv3"));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(item, keep_nulls)),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e18) {
                *value = json!(whole as i64);
            }
        }
        _ => {}
    }
}

fn pin(step: &mut FetchStep, replacements: &HashMap<&str, &str>) {
    let references =
        step.imgpkg_bundle.iter_mut().map(|it| &mut it.image).chain(step.image.iter_mut().map(|it| &mut it.url));
    for reference in references {
        let by_digest = || replacements.get(reference.split_once('@')?.1);
        if let Some(locked) = replacements.get(reference.as_str()).or_else(by_digest) {
            *reference = (*locked).to_owned();
        }
    }
}

fn relocate_charts(app: &mut AppSpec, to: &Relocation) {
    for repository in app.fetch.iter_mut().filter_map(|step| step.helm_chart.as_mut()?.repository.as_mut()) {
        if let Some(url) = to.chart_repository(&repository.url) {
            // Those credentials are for the first host.
            (repository.url, repository.secret_ref) = (url, None);
        }
    }
    if app.has_chart() {
        let relocate = Some(RelocateStep { to: to.to_string() });
        app.template.push(TemplateStep { relocate, ..TemplateStep::default() });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn package(version: Value) -> (String, Value) {
        let fetch = ["src/a:1", "src/b@sha256:bb", "src/c:1"].map(|image| json!({"imgpkgBundle": {"image": image}}));
        let spec = json!({"refName": "a.b.c", "version": version, "licenses": null, "extra": 1, "template": {"spec": {"fetch": fetch}}});
        let metadata = json!({"namespace": "elsewhere", "creationTimestamp": null});
        (
            "packages/a.yml".into(),
            json!({"apiVersion": API_VERSION, "kind": "Package", "metadata": metadata, "spec": spec}),
        )
    }

    #[test]
    fn the_lock_relocates_and_the_rest_is_dropped() {
        let entries = json!([{"image": "dst@sha256:aa", "annotations": {"kbld.carvel.dev/id": "src/a:1"}}, {"image": "dst@sha256:bb"}]);
        let lock = serde_json::from_value(json!({"images": entries})).unwrap();
        let other = ("packages/b.yml".to_owned(), json!({"apiVersion": "v1", "kind": "Secret"}));
        let offers = read(vec![package(json!("1.0.0")), package(json!("1.0.0")), other], &lock, true);
        assert_eq!(offers.index.len(), 1);
        let manifest = &offers.manifests[&(Kind::Package, "a.b.c.1.0.0".into())];
        let fetch =
            ["dst@sha256:aa", "dst@sha256:bb", "src/c:1"].map(|image| json!({"imgpkgBundle": {"image": image}}));
        assert_eq!(
            manifest["spec"],
            json!({"refName": "a.b.c", "version": "1.0.0", "template": {"spec": {"fetch": fetch}}})
        );
        assert!(manifest["metadata"]["namespace"].is_null());
    }

    #[test]
    fn a_copy_moves_charts_without_their_credentials_and_leaves_other_packages() {
        let lock = ImagesLock { images: None, copied_to: Some("m.example/c".parse().unwrap()) };
        let chart = |repository| json!([{"helmChart": {"name": "web", "repository": repository}}]);
        let mut wrapped = package(json!("2.0.0"));
        wrapped.1["spec"]["template"]["spec"]["fetch"] =
            chart(json!({"url": "https://charts.example", "secretRef": {"name": "login"}}));
        let offers = read(vec![package(json!("1.0.0")), wrapped], &lock, true);
        let app = |name: &str| &offers.manifests[&(Kind::Package, name.into())]["spec"]["template"]["spec"];
        assert!(app("a.b.c.1.0.0")["template"].is_null());
        let fetch = chart(json!({"url": "oci://m.example/c/charts.example"}));
        assert_eq!(*app("a.b.c.2.0.0"), json!({"fetch": fetch, "template": [{"relocate": {"to": "m.example/c"}}]}));
    }

    #[test]
    fn a_bad_document_names_its_file_and_field() {
        for quotable in [true, false] {
            let message =
                read(vec![package(json!(1.25))], &ImagesLock::default(), quotable).faults.remove(0).failure.message;
            assert!(
                message.starts_with("packages/a.yml: spec.version") && message.contains("1.25") == quotable,
                "{message}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn derived_names_are_valid_and_distinct(a in "[aA1.+_é-]{0,6}(x{250})?", b in "[aA1.+_é-]{0,6}") {
            prop_assert!(davit_model::names::is_object_name(&storable_name(&a)));
            prop_assert_eq!(storable_name(&a) == storable_name(&b), a == b);
        }
    }
}
