//! The package that the fleet installs, and what each of its versions must leave in the cluster.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use crate::harness::*;

pub const REF_NAME: &str = "faults.example.com";
pub const GOOD_VERSIONS: [&str; 4] = ["1.0.0", "2.0.0", "3.0.0", "4.0.0"];
/// Its last object is refused, after the others are applied.
pub const BAD_VERSION: &str = "9.0.0";
/// On every object, with the name of its install.
pub const LABEL: &str = "example.com/install";
const OLD_VERSIONS_KEPT: usize = 2;

const TEMPLATE: &str = r#"
#@ load("@ytt:data", "data")
#@ def metadata(suffix, annotations={}):
name: #@ data.values.name + "-" + suffix
labels:
  example.com/install: #@ data.values.name
annotations: #@ annotations
#@ end
#@ def config_map(suffix, content, annotations={}):
apiVersion: v1
kind: ConfigMap
metadata: #@ metadata(suffix, annotations)
data: #@ content
#@ end
--- #@ config_map("stable", {"value": "stable"})
--- #@ config_map("prey", {"value": "intact"})
--- #@ config_map("release", {"value": "VERSION"}, {"kapp.k14s.io/change-group": "example.com/first"})
--- #@ config_map("only-VERSION", {"value": "VERSION"}, {"kapp.k14s.io/change-group": "example.com/first"})
#@ if "VERSION" == "9.0.0":
--- #@ config_map("refused", {"bad key": ""}, {"kapp.k14s.io/change-rule": "upsert after upserting example.com/first"})
#@ end
#@ if data.values.versioned:
--- #@ config_map("conf", {"value": "VERSION"}, {"kapp.k14s.io/versioned": "", "kapp.k14s.io/num-versions": "2"})
---
apiVersion: apps/v1
kind: Deployment
metadata: #@ metadata("web")
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: web}]
      volumes:
      - name: conf
        configMap:
          name: #@ data.values.name + "-conf"
#@ end
"#;

/// Pushes each version to the registry, and adds a repository that offers them by tag at `pulled_from`.
pub fn publish(namespace: &str, pulled_from: SocketAddr) {
    let mut packages = Vec::new();
    let web = push_image("faults-web:1", &files(&[("web", "")]), json!({}));
    for version in GOOD_VERSIONS.into_iter().chain([BAD_VERSION]) {
        let values = "#@data/values\n---\nname: ''\nversioned: false\n";
        let mut bundle =
            files(&[("config/app.yml", &TEMPLATE.replace("VERSION", version)), ("config/values.yml", values)]);
        bundle.push(images_lock(&[("web", &web)]));
        push_bundle(&format!("faults:{version}"), &bundle);
        let template = json!({"spec": from_bundle(&format!("{pulled_from}/faults:{version}"))});
        let spec = json!({"refName": REF_NAME, "version": version, "template": template});
        packages.push(merged(object("Package", "", &format!("{REF_NAME}.{version}")), json!({"spec": spec})));
    }
    push_bundle("faults-repository:1", &files(&[("packages/all.yml", &stream(&packages))]));
    let fetch = json!({"imgpkgBundle": {"image": format!("{pulled_from}/faults-repository:1")}});
    let spec = json!({"spec": {"fetch": fetch, "syncPeriod": "5s"}});
    cluster().apply(&merged(object("PackageRepository", namespace, "faults"), spec));
}

/// The uid of each Package, if the repository is Ready.
pub fn offered(namespace: &str) -> Option<Vec<Value>> {
    cluster().get(&object("PackageRepository", namespace, "faults")).filter(|it| phase(it) == "ReconcileSucceeded")?;
    let packages = cluster().list(&format!("/apis/data.packaging.carvel.dev/v1alpha1/namespaces/{namespace}/packages"));
    Some(packages.iter().map(|package| package["metadata"]["uid"].clone()).collect())
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The deployed objects of one install.
pub struct Deployed {
    pub config_maps: Vec<Value>,
    pub deployments: Vec<Value>,
}

impl Deployed {
    pub fn config_map(&self, install: &str, suffix: &str) -> Option<&Value> {
        self.config_maps.iter().find(|object| name_of(object) == format!("{install}-{suffix}"))
    }

    /// Says how they differ from `version`. The prey, which the test itself damages, is not looked at.
    pub fn compare(&self, install: &str, version: &str, is_versioned: bool) -> Result<(), String> {
        let suffix = |object: &Value| name_of(object)[install.len() + 1..].to_owned();
        let entry =
            |object: &Value| format!("{}={}", suffix(object), object["data"]["value"].as_str().unwrap_or_default());
        let (versions, plain): (Vec<_>, Vec<_>) =
            self.config_maps.iter().partition(|it| suffix(it).starts_with("conf-ver-"));
        let found: BTreeSet<_> = plain.into_iter().filter(|it| suffix(it) != "prey").map(entry).collect();
        let wanted = ["stable=stable".to_owned(), format!("release={version}"), format!("only-{version}={version}")];
        if found != wanted.into() {
            return Err(format!("the ConfigMaps are {found:?}, which is not {version}"));
        }
        let mounted =
            self.deployments.first().map(|it| &it["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"]);
        let in_use = versions.iter().find(|it| Some(&it["metadata"]["name"]) == mounted);
        if is_versioned
            && (in_use.is_none_or(|it| it["data"]["value"] != version) || versions.len() > OLD_VERSIONS_KEPT + 1)
        {
            let versions: Vec<_> = versions.into_iter().map(entry).collect();
            return Err(format!("the Deployment mounts {mounted:?} of {versions:?}, which is not {version}"));
        }
        Ok(())
    }
}
