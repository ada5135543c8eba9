//! Resources that an older, looser CRD let in.

use crate::harness::*;

const KINDS: [(&str, &str); 6] = [
    ("App", "apps.kappctrl.k14s.io"),
    ("AppRun", "appruns.davit.dev"),
    ("Package", "packages.data.packaging.carvel.dev"),
    ("PackageMetadata", "packagemetadatas.data.packaging.carvel.dev"),
    ("PackageInstall", "packageinstalls.packaging.carvel.dev"),
    ("PackageRepository", "packagerepositories.packaging.carvel.dev"),
];

fn set_versions(crd: &str, versions: &Value) {
    cluster().edit(&object("CustomResourceDefinition", "", crd), json!({"spec": {"versions": versions}}));
}

#[test]
#[ignore = "changes the CRDs: run hack/faults"]
fn a_malformed_stored_resource_stops_no_other() {
    let mut tenant = Tenant::new("malformed");
    let nonsense =
        ["fetch", "refName", "appName", "packageRef", "displayName"].map(|field| (field.to_owned(), json!(7)));
    let nonsense = json!({"spec": serde_json::Map::from_iter(nonsense)});
    for (kind, crd) in KINDS {
        let strict = tenant.get(&object("CustomResourceDefinition", "", crd)).unwrap()["spec"]["versions"].clone();
        let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let loose = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": anything});
        set_versions(crd, &json!([loose]));
        let malformed = merged(tenant.object(kind, "malformed"), nonsense.clone());
        until("the loose schema to be served", || tenant.try_apply(&malformed).is_ok());
        set_versions(crd, &strict);
    }
    let is_logged = |log: &str, kind: &str| {
        log.lines().any(|line| line.contains("ignored as unreadable") && line.contains(&format!(r#""kind":"{kind}""#)))
    };
    until("each to be logged", || KINDS.iter().all(|(kind, _)| is_logged(&tenant.controller.log(), kind)));

    // They came by watch. After the restart they come in the first list.
    for version in ["1.0.0", "2.0.0"] {
        tenant.release(version);
        tenant.running(&tenant.install(version, json!({})), version);
        tenant.controller.restart();
    }
    let mended = merged(json!({"serviceAccountName": "installer"}), inline(&stream(&[config_map("mended", "yes")])));
    tenant.succeeded(&tenant.edit(&tenant.object("App", "malformed"), json!({"spec": mended})));
    for (kind, _) in KINDS {
        tenant.remove(&tenant.object(kind, "malformed"));
    }
}
