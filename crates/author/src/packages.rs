//! Packages and their metadata, as an author writes them.

use davit_api::version::Version;
use davit_api::{AppSpec, Package, PackageMetadata};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::tz::Offset;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Author, Error, Result, documents};

/// Each kind, with its apiVersion.
const KINDS: [(&str, &str); 5] = [
    ("App", "kappctrl.k14s.io/v1alpha1"),
    ("Package", "data.packaging.carvel.dev/v1alpha1"),
    ("PackageInstall", "packaging.carvel.dev/v1alpha1"),
    ("PackageMetadata", "data.packaging.carvel.dev/v1alpha1"),
    ("PackageRepository", "packaging.carvel.dev/v1alpha1"),
];

pub(crate) enum Document {
    Package(Box<Package>),
    Metadata(Box<PackageMetadata>),
    Other(Value),
}

impl Document {
    pub(crate) fn of(mut document: Value) -> Result<Self> {
        check_kind(&document)?;
        complete(&mut document);
        Ok(match document["kind"].as_str() {
            Some("Package") => Self::Package(documents::typed(document)?),
            Some("PackageMetadata") => Self::Metadata(documents::typed(document)?),
            _ => Self::Other(document),
        })
    }
}

impl Author {
    /// `file` is for messages.
    pub(crate) fn classify(&self, document: Value, file: &str) -> Result<Document> {
        check_kind(&document).map_err(|error| error.within(file))?;
        Ok(match document["kind"].as_str() {
            Some("Package") => Document::Package(self.resource(document, file)?),
            Some("PackageMetadata") => Document::Metadata(self.resource(document, file)?),
            _ => Document::Other(document),
        })
    }

    /// Warns of each field that the resource does not have, as it is likely a misspelt one.
    pub(crate) fn resource<T: DeserializeOwned + Serialize>(&self, mut document: Value, file: &str) -> Result<T> {
        complete(&mut document);
        let resource: T = documents::typed(document.clone()).map_err(|error| error.within(file))?;
        for path in lost_fields(&document["spec"], &json!(resource)["spec"], "spec") {
            self.warn(format!("{file}: {path} is not a known field, and is left out"));
        }
        Ok(resource)
    }
}

/// Gives what people write the form that the API server demands.
pub(crate) fn complete(document: &mut Value) {
    if let Some(fields) = document.as_object_mut() {
        let metadata = fields.remove("metadata").filter(|metadata| !metadata.is_null());
        fields.insert("metadata".into(), metadata.unwrap_or(json!({})));
        fields.remove("status");
    }
    if let Some(Value::String(time)) = document.pointer_mut("/spec/releasedAt")
        && let Some(moment) = moment(time)
    {
        // Kubernetes takes an offset too, and it stays as written.
        let is_strict = time.as_bytes().get(10) == Some(&b'T') && time.as_bytes().get(16) == Some(&b':');
        if !(is_strict && time.get(time.len().saturating_sub(6)..).is_some_and(is_offset)) {
            *time = moment.to_string();
        }
    }
}

fn is_offset(text: &str) -> bool {
    matches!(text.as_bytes(), [b'+' | b'-', _, _, b':', _, _])
}

/// A date, or a time with no zone, counts as UTC.
pub(crate) fn moment(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}

/// Half of one of our pairs is a slip, and passing over it would quietly give another result.
pub(crate) fn check_kind(document: &Value) -> Result<()> {
    let (kind, version) = (&document["kind"], &document["apiVersion"]);
    if KINDS.iter().any(|ours| kind == ours.0 && version == ours.1) {
        return Ok(());
    }
    if let Some((_, wanted)) = KINDS.iter().find(|ours| kind == ours.0) {
        return Err(Error::new(format!("the kind {kind} needs the apiVersion {wanted}, not {version}")));
    }
    match Vec::from_iter(KINDS.iter().filter(|ours| version == ours.1).map(|ours| ours.0)).join(" or ") {
        kinds if kinds.is_empty() => Ok(()),
        kinds => Err(Error::new(format!("the apiVersion {version} has no kind {kind}; expected {kinds}"))),
    }
}

/// For a name that no cluster is there to check.
pub(crate) fn check_object_name(name: &str) -> Result<()> {
    let is_valid = davit_model::names::storable_name(name) == name;
    if is_valid { Ok(()) } else { Err(Error::new(format!("{name:?} is not a lower-case DNS name"))) }
}

fn lost_fields(given: &Value, kept: &Value, path: &str) -> Vec<String> {
    match (given, kept) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().flat_map(|(key, field)| lost_fields(field, &kept[key], &format!("{path}.{key}"))).collect()
        }
        (Value::Array(items), Value::Array(_)) => (items.iter().enumerate())
            .flat_map(|(at, item)| lost_fields(item, &kept[at], &format!("{path}[{at}]")))
            .collect(),
        (_, Value::Null) if ![json!(null), json!(""), json!(false), json!([]), json!({})].contains(given) => {
            vec![path.to_owned()]
        }
        _ => Vec::new(),
    }
}

pub(crate) fn app_of(package: &mut Package) -> &mut AppSpec {
    package.spec.template.get_or_insert_default().spec.get_or_insert_default()
}

pub(crate) fn check_ref_name(name: &str) -> Result<()> {
    if check_object_name(name).is_ok() && name.split('.').count() >= 3 {
        return Ok(());
    }
    Err(Error::new(format!("{name:?} is not a lower-case DNS name of three or more parts, such as web.example.com")))
}

pub(crate) fn check_version(version: &str) -> Result<()> {
    let refuse = |_| Error::new(format!("{version:?} is not a semantic version with no leading v, such as 1.2.3"));
    version.parse::<Version>().map(drop).map_err(refuse)
}

pub(crate) fn check_version_flag(version: Option<&str>) -> Result<()> {
    version.map_or(Ok(()), check_version).map_err(|error| error.within("--version"))
}

/// The name that kapp-controller demands. With a `+` in it, only a repository can bring it to davit.
pub(crate) fn full_name(package: &Package) -> String {
    format!("{}.{}", package.spec.ref_name, package.spec.version)
}

/// Where a repository keeps a Package.
pub(crate) fn package_path(package: &Package) -> String {
    format!("packages/{}/{}.yml", package.spec.ref_name, package.spec.version)
}

pub(crate) fn metadata_path(ref_name: &str) -> String {
    format!("packages/{ref_name}/metadata.yml")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_with_content_count_as_lost() {
        let given = json!({"a": [{"path": "x", "pths": ["y"]}], "empty": [], "off": false});
        assert_eq!(lost_fields(&given, &json!({"a": [{"path": "x"}]}), "spec"), ["spec.a[0].pths"]);
    }

    #[test]
    fn a_release_date_becomes_a_time() {
        let of = |text: &str| {
            let mut document = json!({"spec": {"releasedAt": text}});
            complete(&mut document);
            document["spec"]["releasedAt"].take()
        };
        assert_eq!(of("2026-01-02"), "2026-01-02T00:00:00Z");
        assert_eq!(of("2026-01-02 10:30"), "2026-01-02T10:30:00Z");
        assert_eq!(of("2026-01-02 10:30:00+02"), "2026-01-02T08:30:00Z");
        assert_eq!(of("2026-01-02T10:30:00+02:00"), "2026-01-02T10:30:00+02:00");
        assert_eq!(of("02/01/2026"), "02/01/2026");
    }

    #[test]
    fn a_name_or_version_cannot_leave_its_folder() {
        assert!(check_ref_name("web-1.example.com").is_ok() && check_version("1.0.0-rc.1+b.2").is_ok());
        assert!(["web", "a.b", "../../x", "A.b.c", "a/b.c.d"].iter().all(|name| check_ref_name(name).is_err()));
        assert!(["v1.0.0", "1.0", "1.0.0+a/../b", ""].iter().all(|version| check_version(version).is_err()));
    }
}
