//! PackageRepository.

use crate::harness::*;

fn offer(tenant: &Tenant, version: &str, notes: &str, revision: Option<&str>) -> (String, String) {
    let package = tenant.package_manifest(version, inline(&stream(&[config_map("release", version)])));
    let annotations = json!({"packaging.carvel.dev/revision": revision});
    let metadata =
        json!({"name": format!("{}.{version}", tenant.ref_name()), "namespace": "ignored", "annotations": annotations});
    let schema = json!({"openAPIv3": {"properties": {"ratio": {"default": 1.0}, "name": {"default": null}}}});
    let mut package = merged(package, json!({"metadata": metadata, "spec": {"releaseNotes": notes}}));
    package["spec"]["valuesSchema"] = schema;
    (format!("packages/web/{version}.yml"), stream(&[package]))
}

fn repository(tenant: &Tenant, name: &str, spec: Value) -> Value {
    tenant.apply(&merged(tenant.object("PackageRepository", name), json!({"spec": spec})))
}

fn inline_source(files: &[(String, String)]) -> Value {
    json!({"fetch": {"inline": {"paths": files.iter().cloned().collect::<std::collections::BTreeMap<_, _>>()}}})
}

fn packages(tenant: &Tenant) -> Vec<Value> {
    tenant.list(&format!("/apis/data.packaging.carvel.dev/v1alpha1/namespaces/{}/packages", tenant.namespace))
}

fn versions(tenant: &Tenant) -> Vec<String> {
    packages(tenant).iter().map(|package| package["spec"]["version"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_bundle_repository_feeds_an_install_and_an_unchanged_one_writes_nothing() {
    let mut tenant = Tenant::new("repo");
    let content = files(&[("config/a.yml", &stream(&[config_map("release", "from the bundle")]))]);
    let bundle = push_bundle(&format!("{}:package", tenant.namespace), &content);
    let metadata =
        merged(tenant.object("PackageMetadata", &tenant.ref_name()), json!({"spec": {"displayName": "Web"}}));
    let name = json!({"metadata": {"name": format!("{}.1.1.0+acme.1", tenant.ref_name())}});
    let newest = merged(tenant.package_manifest("1.1.0+acme.1", from_bundle("elsewhere.invalid/web:1")), name);
    let mut content = vec![
        offer(&tenant, "1.0.0", "", None),
        images_lock(&[("elsewhere.invalid/web:1", &bundle)]),
        (
            "packages/more.yaml".into(),
            format!("\u{feff}# note\n{}---\n", stream(&[metadata.clone(), newest, config_map("no", "")]))
                .replace('\n', "\r\n"),
        ),
    ];
    push_bundle(&format!("{}:repo", tenant.namespace), &content);
    let source = json!({"imgpkgBundle": {"image": format!("{}/{}:repo", registry(), tenant.namespace)}});
    let repo = tenant.succeeded(&repository(&tenant, "main", json!({"fetch": source, "syncPeriod": "1s"})));
    assert_eq!(versions(&tenant), ["1.0.0", "1.1.0+acme.1"]);
    let owner =
        &tenant.get(&metadata).unwrap()["metadata"]["annotations"]["packaging.carvel.dev/package-repository-ref"];
    assert_eq!(*owner, format!("{}/main", tenant.namespace));
    assert!(tenant.find("Secret", "main-fetch-0").is_some() && tenant.value("no").is_none());
    tenant.running(&tenant.install("", json!({})), "1.1.0+acme.1");
    assert_eq!(tenant.value("release").unwrap(), "from the bundle");

    let writes = || {
        cluster()
            .audit(&format!(
                "data.packaging.carvel.dev/v1alpha1/namespaces/{}/",
                repo["metadata"]["namespace"].as_str().unwrap()
            ))
            .len()
    };
    let before = writes();
    tenant.controller.restart();
    tenant.synced(&repo, 3);
    assert_eq!(writes(), before);

    content.remove(0);
    push_bundle(&format!("{}:repo", tenant.namespace), &content);
    until("the removed entry to go", || versions(&tenant) == ["1.1.0+acme.1"]);
    tenant.remove(&repo);
    assert_eq!(
        (packages(&tenant), tenant.get(&metadata), tenant.find("Secret", "main-fetch-0")),
        (Vec::new(), None, None)
    );
}

#[test]
fn a_bad_file_or_a_failed_fetch_changes_nothing() {
    let tenant = Tenant::new("repo-bad");
    let good = inline_source(&[offer(&tenant, "1.0.0", "", None)]);
    tenant.succeeded(&repository(&tenant, "main", good.clone()));
    let with = |bad| inline_source(&[offer(&tenant, "2.0.0", "", None), bad]);
    let twin = ("packages/twin.yml".to_owned(), offer(&tenant, "2.0.0", "other", None).1);
    let cases: [(Value, &[&str]); 6] = [
        (with(("packages/bad.yml".into(), "a: [".into())), &["packages/bad.yml"]),
        (with(offer(&tenant, "v3", "", None)), &["packages/web/v3.yml", "semantic version"]),
        (with(offer(&tenant, "3.0.0", "", Some("new"))), &["packages/web/3.0.0.yml", "revision"]),
        (with(twin), &["packages/twin.yml", "packages/web/2.0.0.yml"]),
        (inline_source(&files(&[("elsewhere/a.yml", "")])), &["no directory named packages"]),
        (
            json!({"fetch": {"image": {"url": format!("{}/{}:gone", registry(), tenant.namespace)}}}),
            &["Fetching", "gone"],
        ),
    ];
    for (spec, parts) in cases {
        tenant.failed(&repository(&tenant, "main", spec), parts);
        assert_eq!(versions(&tenant), ["1.0.0"], "{parts:?}");
    }

    let repo = tenant.succeeded(&repository(&tenant, "main", good));
    tenant.delete(&packages(&tenant)[0]);
    until("the deleted Package to come back", || versions(&tenant) == ["1.0.0"]);
    tenant.edit(&repo, json!({"spec": {"paused": true}}));
    tenant.wait(&repo, "to pause", |live| description(live) == "Paused" && phase(live) == "ReconcileSucceeded");
    tenant.delete(&packages(&tenant)[0]);
    stays("nothing is synced", || versions(&tenant).is_empty());
}

#[test]
fn a_package_that_two_repositories_offer_outlives_either() {
    let mut tenant = Tenant::new("repo-overlap");
    let add = |tenant: &Tenant, name, notes, revision| {
        repository(
            tenant,
            name,
            inline_source(&[
                offer(tenant, "1.0.0", notes, revision),
                offer(tenant, &format!("2.0.0-{name}"), "", None),
            ]),
        )
    };
    let shared = |tenant: &Tenant| packages(tenant).remove(0);
    let first = tenant.succeeded(&add(&tenant, "first", "same", None));
    let uid = shared(&tenant)["metadata"]["uid"].clone();
    tenant
        .failed(&add(&tenant, "second", "other", None), &["Conflicting resources", "packages/web/1.0.0.yml", "first"]);
    assert_eq!(versions(&tenant), ["1.0.0", "2.0.0-first"]);

    let second = tenant.succeeded(&add(&tenant, "second", "same", None));
    let third = tenant.succeeded(&add(&tenant, "third", "newer", Some("1")));
    assert_eq!(shared(&tenant)["spec"]["releaseNotes"], "newer");
    tenant.remove(&third);
    until("the lower revision to return", || shared(&tenant)["spec"]["releaseNotes"] == "same");

    // The heir need not be able to sync, even after a restart.
    tenant.edit(&second, json!({"spec": {"paused": true}}));
    tenant.controller.restart();
    tenant.remove(&first);
    assert_eq!(versions(&tenant), ["1.0.0", "2.0.0-second"]);
    assert_eq!(shared(&tenant)["metadata"]["uid"], uid);
    tenant.remove(&second);
    assert!(packages(&tenant).is_empty());
}
