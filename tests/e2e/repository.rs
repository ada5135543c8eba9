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
#[ignore = "needs a cluster: run hack/test"]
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
#[ignore = "needs a cluster: run hack/test"]
fn bad_files_and_documents_hold_up_only_themselves() {
    let tenant = Tenant::new("repo-mixed");
    let edited = |version, from: &str, to: &str| {
        let (path, text) = offer(&tenant, version, "", None);
        assert!(text.contains(from), "{text}");
        (path, text.replace(from, to))
    };
    let dated = |version| edited(version, r#""releaseNotes""#, r#""releasedAt":"2026-01-02","releaseNotes""#);
    let templated = |version, module: &str| {
        let (path, text) = offer(&tenant, version, "", None);
        (path, format!("#@ load('/packages/{module}', 'x')\n{text}"))
    };
    let bad = [
        ("packages/syntax.yml".into(), "a: [".into()),
        ("packages/code.yml".into(), "a: #@ 1 // 0".into()),
        ("packages/broken.star".into(), "x = (".into()),
        ("packages/twin.yml".into(), offer(&tenant, "3.0.0", "other", None).1),
        templated("3.1.0", "broken.star"),
        dated("3.2.0"),
        offer(&tenant, "v3", "", None),
        offer(&tenant, "3.3.0", "", Some("new")),
        edited("3.4.0", r#""releaseNotes":"""#, r#""releaseNotes":[]"#),
        edited("3.5.0", r#""kind":"Package""#, r#""kind":"Pakage""#),
    ];
    let pair = offer(&tenant, "1.0.0", "", None).1 + &dated("3.6.0").1;
    let good = [
        ("packages/pair.yml".into(), pair),
        ("packages/a.star".into(), "load('z.star', 'y')\nx = y".into()),
        ("packages/z.star".into(), "y = 1".into()),
        templated("2.0.0", "a.star"),
        offer(&tenant, "3.0.0", "", None),
    ];
    let repo =
        tenant.failed(&repository(&tenant, "main", inline_source(&[&bad[..], &good].concat())), &["and 10 more"]);
    assert_eq!(versions(&tenant), ["1.0.0", "2.0.0"]);
    let message = repo["status"]["usefulErrorMessage"].as_str().unwrap();
    assert_mentions(message, &bad.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>());
    assert_mentions(message, &["packages/pair.yml", "releasedAt", "semantic version"]);

    // Each way of breaking 1.0.0 leaves it as it was, and lets a new version in.
    let before = packages(&tenant).remove(0);
    let breaks = [
        dated("1.0.0"),
        edited("1.0.0", "1.0.0", "v1.0.0"),
        edited("1.0.0", "example.com", "Example.com"),
        edited("1.0.0", "data.packaging", "packaging"),
        edited("1.0.0", "}}", "}"),
    ];
    for (index, broken) in breaks.into_iter().enumerate() {
        let new = format!("4.{index}.0");
        let source = inline_source(&[broken, offer(&tenant, &new, "", None)]);
        tenant.failed(&repository(&tenant, "main", source), &["packages/web/1.0.0.yml"]);
        assert_eq!(packages(&tenant)[0], before);
        assert!(versions(&tenant).contains(&new));
        // A version that was withdrawn goes, if the bad document is clearly another.
        assert!(!versions(&tenant).contains(&"2.0.0".to_owned()));
    }
    tenant.succeeded(&repository(&tenant, "main", inline_source(&[offer(&tenant, "5.0.0", "", None)])));
    assert_eq!(versions(&tenant), ["5.0.0"]);

    let hidden = edited("6.0.0", r#""releaseNotes""#, r#""releasedAt":"hunter2","releaseNotes""#).1;
    tenant.secret("content", &[("a.yml", &hidden)]);
    let from = json!([{"secretRef": {"name": "content", "directoryPath": "packages"}}]);
    let failed = tenant
        .failed(&repository(&tenant, "secret", json!({"fetch": {"inline": {"pathsFrom": from}}})), &["releasedAt"]);
    assert!(!format!("{failed} {:?} {}", tenant.events(&failed), tenant.controller.log()).contains("hunter2"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bad_overlay_or_a_failed_fetch_changes_nothing() {
    let tenant = Tenant::new("repo-bad");
    let good = inline_source(&[offer(&tenant, "1.0.0", "", None)]);
    tenant.succeeded(&repository(&tenant, "main", good.clone()));
    let overlay = ("packages/overlay.yml".into(), "#@overlay/match by=nothing\n---\na: 1".into());
    let cases: [(Value, &[&str]); 3] = [
        (inline_source(&[offer(&tenant, "2.0.0", "", None), overlay]), &["packages/overlay.yml"]),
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
#[ignore = "needs a cluster: run hack/test"]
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
    assert_eq!(versions(&tenant), ["1.0.0", "2.0.0-first", "2.0.0-second"]);
    assert_eq!(shared(&tenant)["spec"]["releaseNotes"], "same");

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
