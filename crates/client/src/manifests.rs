//! Reads install manifests from files, as a git repository has them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_api::{App, Content, Inputs, Package, PackageInstall, Reference};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::install::documents;
use crate::session::checked;

const MAX_BYTES: usize = 16 << 20;

/// Of two objects with one name, the later counts, as with `kubectl apply`. Each map is by namespace, and then by name.
#[derive(Default)]
pub struct Manifests {
    pub(crate) installs: BTreeMap<(String, String), PackageInstall>,
    pub(crate) apps: BTreeMap<(String, String), App>,
    pub(crate) packages: Vec<Arc<Package>>,
    pub(crate) namespaces: Vec<String>,
    contents: BTreeMap<(String, Reference), Content>,
    /// Each field that the API server would refuse or drop.
    pub warnings: Vec<String>,
}

impl Manifests {
    /// Each path is a file, a directory of them, or `-` for standard input. `namespace` is for objects that name none.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        let (mut manifests, mut room) = (Self::default(), MAX_BYTES);
        for given in paths {
            for path in files(given).map_err(|error| Error::new(format!("{}: {error}", given.display())))? {
                let mut read = || {
                    let text = read_within(&path, &mut room)?;
                    documents(&text).map_err(Error::new)?.iter().try_for_each(|it| manifests.add(it, namespace))
                };
                read().map_err(|error| Error::new(format!("{}: {error}", path.display())))?;
            }
        }
        Ok(manifests)
    }

    /// The Secrets and ConfigMaps of one namespace.
    pub(crate) fn inputs(&self, namespace: &str) -> Inputs {
        let mut inputs = Inputs::default();
        let own = self.contents.iter().filter(|((home, _), _)| home == namespace);
        own.for_each(|((_, reference), content)| inputs.insert(reference.clone(), content.clone()));
        inputs
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &(String, Reference)> {
        self.contents.keys()
    }

    fn add(&mut self, document: &Value, namespace: &str) -> Result<()> {
        let text = |field: &str| document[field].as_str().unwrap_or_default();
        let key = |it: &kube::api::ObjectMeta| {
            (it.namespace.clone().unwrap_or_default(), it.name.clone().unwrap_or_default())
        };
        match (text("apiVersion").split('/').next().unwrap_or_default(), text("kind")) {
            _ if document.is_null() => {}
            (_, "") => {
                return Err(Error::new(
                    "it is no manifest, as it has no kind; a values file goes with an install's name",
                ));
            }
            (_, kind)
                if kind.ends_with("List")
                    && let Some(items) = document["items"].as_array() =>
            {
                items.iter().try_for_each(|item| self.add(item, namespace))?;
            }
            ("packaging.carvel.dev", "PackageInstall") => {
                let install: PackageInstall = self.parse(document, namespace)?;
                self.installs.insert(key(&install.metadata), install);
            }
            ("kappctrl.k14s.io", "App") => {
                let app: App = self.parse(document, namespace)?;
                self.apps.insert(key(&app.metadata), app);
            }
            ("data.packaging.carvel.dev", "Package") => {
                let package: Package = self.parse(document, namespace)?;
                self.packages.insert(0, package.into());
            }
            ("v1", "Secret") if document["sops"].is_object() => {
                return Err(Error::new("a Secret in it is encrypted; pipe it through `sops decrypt` to -f -"));
            }
            ("v1", "Secret") => {
                let secret: Secret = self.parse(document, namespace)?;
                let (home, name) = key(&secret.metadata);
                let mut data: BTreeMap<_, _> = secret.data.into_iter().flatten().map(|(key, it)| (key, it.0)).collect();
                data.extend(secret.string_data.into_iter().flatten().map(|(key, it)| (key, it.into_bytes())));
                let secret_type = secret.type_.unwrap_or_else(|| "Opaque".into());
                self.contents.insert((home, Reference::Secret(name)), Content { secret_type, data });
            }
            ("v1", "ConfigMap") => {
                let map: ConfigMap = self.parse(document, namespace)?;
                let (home, name) = key(&map.metadata);
                let data = map.data.into_iter().flatten().map(|(key, it)| (key, it.into_bytes())).collect();
                self.contents.insert((home, Reference::ConfigMap(name)), Content { secret_type: String::new(), data });
            }
            ("v1", "Namespace") => self.namespaces.extend(document["metadata"]["name"].as_str().map(Into::into)),
            _ => {}
        }
        Ok(())
    }

    fn parse<K>(&mut self, document: &Value, namespace: &str) -> Result<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Serialize,
    {
        let title = format!("{} {}", K::kind(&()), document["metadata"]["name"].as_str().unwrap_or_default());
        // The decoder's own message could quote a Secret.
        let mut object: K = serde_path_to_error::deserialize(document)
            .map_err(|error| Error::new(format!("{title}: {} is missing or of the wrong type", error.path())))?;
        checked(&object.name_any())?;
        checked(object.meta_mut().namespace.get_or_insert_with(|| namespace.to_owned()))?;
        let mut unknown = Vec::new();
        dropped("spec", &document["spec"], &serde_json::to_value(&object)?["spec"], &mut unknown);
        self.warnings.extend(unknown.iter().map(|path| format!("{title} has an unknown field, {path}")));
        Ok(object)
    }
}

/// Finds the fields that decoding lost. An empty value is the same as none.
fn dropped(path: &str, given: &Value, kept: &Value, found: &mut Vec<String>) {
    match given {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| dropped(&format!("{path}.{key}"), it, &kept[key], found))
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, it): (usize, _)| dropped(&format!("{path}[{at}]"), it, &kept[at], found))
        }
        _ => {
            found.extend((kept.is_null() && !given.is_null() && given != false && given != "").then(|| path.to_owned()))
        }
    }
}

/// Of a directory, those that `kubectl apply -f` reads.
fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|it| it == "yml" || it == "yaml" || it == "json")
    });
    files.sort();
    Ok(files)
}

fn read_within(path: &Path, room: &mut usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(Error::new)?),
    };
    let mut text = Vec::new();
    source.take(*room as u64 + 1).read_to_end(&mut text).map_err(Error::new)?;
    let too_large = || Error::new(format!("the manifests are larger than {} MiB", MAX_BYTES >> 20));
    *room = room.checked_sub(text.len()).ok_or_else(too_large)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Manifests> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("all.yaml"), text).unwrap();
        std::fs::write(dir.path().join("README.md"), "- not read").unwrap();
        Manifests::read(&[dir.path().into()], "team")
    }

    #[test]
    fn a_file_is_read_as_kubectl_reads_it() {
        let manifests = read(
            "\u{feff}# c\r\n---\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n\
             - {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: MQ==, b: MQ==}, stringData: {b: '2'}}\r\n\
             - {apiVersion: packaging.carvel.dev/v1alpha1, kind: PackageInstall, metadata: {name: web, namespace: other},\r\n   \
             spec: {paused: false, valuez: [{inline: {a: 1}}]}}\r\n",
        )
        .unwrap();
        let inputs = manifests.inputs("team");
        assert_eq!(inputs.entries(&Reference::Secret("s".into()), "").unwrap(), [("a", &b"1"[..]), ("b", b"2")]);
        assert!(manifests.installs.contains_key(&("other".into(), "web".into())));
        assert_eq!(manifests.warnings, ["PackageInstall web has an unknown field, spec.valuez[0].inline.a"]);
    }

    #[test]
    fn a_refusal_names_the_cause_and_no_value() {
        let refusal = |text: &str| read(text).err().unwrap().to_string();
        let secret = refusal("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: hunter2}");
        assert!(secret.contains("Secret s: stringData") && !secret.contains("hunter2"), "{secret}");
        assert!(refusal("replicas: 3").contains("no manifest"));
        assert!(refusal(&"#".repeat(MAX_BYTES + 1)).contains("16 MiB"));
    }
}
