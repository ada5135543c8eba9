//! Copies that install with the first registry and the chart's server stopped.

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::gpg::Gpg;
use crate::sources_servers::programs::{Server, have};
use crate::sources_servers::web::Web;

const OFFLINE: &str = "--tlog-upload=false --use-signing-config=false";
/// With no replicas it is ready at once, though the test cluster runs no Pod.
const WORKLOAD: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: 0
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec:
      containers:
      - name: app
        image: "{{ .Values.registry }}/app:1"
        {{- if .Values.helper }}
        args: ["--helper-image={{ .Values.registry }}/helper:1"]
        {{- end }}
"#;

/// A desk whose `$REGISTRY` is in the first of two registries. It has the images `app:1`, which `cosign.key` has
/// signed, and `helper:1`, and the chart `web` that names them.
fn desk() -> Option<(Desk, Server, Server)> {
    have(&["helm", "cosign", "crane", "gpg"]).then_some(())?;
    let (mut desk, first, second) = (Desk::new(), Server::crane(), Server::crane());
    desk.registry = format!("{}/first", first.host);
    desk.write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0+b.1, appVersion: 1.16}");
    desk.write("web/values.yaml", &format!("registry: {}\nhelper: false\n", desk.registry));
    desk.write("web/templates/workload.yaml", WORKLOAD);
    desk.write("helper.yml", "helper: true");
    desk.run(&format!(
        "for it in app helper; do echo $it > $it; tar -cf $it.tar $it; crane append -f $it.tar -t $REGISTRY/$it:1; done
         cosign generate-key-pair; cosign sign -y {OFFLINE} --key cosign.key $(crane digest --full-ref $REGISTRY/app:1)"
    ));
    Some((desk, first, second))
}

/// Serves `web` from an index, with a provenance file.
fn signed_index(desk: &Desk) -> (Web, Gpg) {
    let (index, gpg) = (Web::start(), Gpg::with_keys(&[("ours", "rsa2048")]));
    desk.run(&format!("cp -r web '{}'", index.root().display()));
    gpg.sign_chart(index.root(), "ours");
    (index, gpg)
}

fn keys(secret: &str) -> Value {
    json!({"secretRef": {"name": secret}})
}

fn add_repository(tenant: &Tenant, spec: Value) -> Value {
    tenant.succeeded(&tenant.apply(&merged(tenant.object("PackageRepository", "catalog"), json!({"spec": spec}))))
}

fn install(tenant: &Tenant, name: &str, spec: Value) -> Value {
    let package = json!({"refName": format!("{name}.example.com"), "versionSelection": {"constraints": ">0.0.0"}});
    let spec = merged(json!({"serviceAccountName": "installer", "packageRef": package}), spec);
    tenant.apply(&merged(tenant.object("PackageInstall", name), json!({"spec": spec})))
}

/// The image of the Deployment `name`, which must have the first one's content and signature.
#[track_caller]
fn deployed_image(tenant: &Tenant, desk: &Desk, name: &str) -> String {
    let image = container_image(&tenant.find("Deployment", name).unwrap()).to_owned();
    assert_eq!(desk.run(&format!("crane export {image} - | tar -xO")), "app");
    desk.run(&format!("cosign verify --insecure-ignore-tlog --key cosign.pub {image}"));
    image
}

fn package(name: &str, fetch: Value, template: Value) -> Value {
    let app = json!({"fetch": fetch, "template": template, "deploy": [{"kapp": {}}]});
    let spec = json!({"refName": format!("{name}.example.com"), "version": "1.0.0", "template": {"spec": app}});
    merged(object("Package", "", &format!("{name}.example.com.1.0.0")), json!({"spec": spec}))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_signed_package_that_wraps_a_chart_crosses_by_tar_file_and_installs_without_the_first_registry() {
    let Some((desk, first, second)) = desk() else { return };
    let digest = desk.run("crane digest $REGISTRY/app:1");
    desk.run(
        "davit package init wrapped --from web --version 1.0.0
         davit package push wrapped --to $REGISTRY/web --sign cosign.key --repo catalog
         davit repo push catalog --to $REGISTRY/catalog:1 --sign cosign.key
         davit package copy $REGISTRY/catalog:1 --to-tar catalog.tar
         davit package copy $REGISTRY/web:1.0.0 --to-tar alone.tar
         cosign generate-key-pair --output-key-prefix other",
    );
    drop(first);
    let copy = format!("{}/offline", second.host);
    let catalog = desk.run(&format!("davit package copy --from-tar catalog.tar --to {copy}"));

    let tenant = Tenant::new("air-gap");
    tenant.secret("author", &[("cosign.pub", &desk.read("cosign.pub"))]);
    tenant.secret("other", &[("cosign.pub", &desk.read("other.pub"))]);
    add_repository(&tenant, json!({"fetch": {"imgpkgBundle": {"image": catalog, "verify": keys("author")}}}));
    let web = install(&tenant, "web", json!({"verify": keys("other")}));
    tenant.failed(&web, &["no signature"]);
    tenant.running(&tenant.edit(&web, json!({"spec": {"verify": keys("author")}})), "1.0.0");
    assert_eq!(deployed_image(&tenant, &desk, "web"), format!("{copy}@{digest}"));

    let alone = desk.run(&format!("davit package copy --from-tar alone.tar --to {}/alone", second.host));
    let rendered = desk.object("Deployment", &format!("davit render {alone}"));
    assert_eq!(container_image(&rendered), format!("{}/alone@{digest}", second.host));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_charts_that_packages_fetch_come_along_with_their_signatures_and_images() {
    let Some((desk, first, second)) = desk() else { return };
    let ((index, gpg), between) = (signed_index(&desk), Server::crane());
    let archive = desk.run(&format!("sha256sum '{}'/charts/*.tgz | cut -c-64", index.root().display()));
    desk.run(&format!(
        "helm package web; helm push --plain-http web-*.tgz oci://$REGISTRY/charts
         cosign sign -y {OFFLINE} --key cosign.key $REGISTRY/charts/web@$(crane digest $REGISTRY/charts/web:1.0.0_b.1)"
    ));
    let pinned = json!({"helmChart": {
        "name": "web", "version": "1.0.0", "digest": format!("sha256:{archive}"), "verify": keys("pgp"),
        "repository": {"url": index.url("charts")},
    }});
    let url = format!("oci://{}/charts", desk.registry);
    let ranged = json!({"helmChart": {"name": "web", "version": "^1", "repository": {"url": url}}});
    let indexed = package("indexed", json!([pinned]), json!([{"helmTemplate": {}}]));
    let pushed = package("pushed", json!([ranged]), json!([{"helmTemplate": {}}, {"kbld": {}}]));
    desk.write("catalog/packages/all.yml", &stream(&[indexed, pushed]));
    let digest = desk.run("crane digest $REGISTRY/app:1");
    desk.run(&format!(
        "davit repo push catalog --to $REGISTRY/catalog:1 --sign cosign.key
         davit package copy $REGISTRY/catalog:1 --to {}/between",
        between.host
    ));
    drop((first, index));

    // A copy of a copy needs only that copy.
    desk.run(&format!("davit package copy {}/between:1 --from-copy --to-tar catalog.tar", between.host));
    drop(between);
    let copy = format!("{}/offline", second.host);
    let catalog = desk.run(&format!("davit package copy --from-tar catalog.tar --to {copy}"));
    let tenant = Tenant::new("air-gap-fetched");
    tenant.secret("author", &[("cosign.pub", &desk.read("cosign.pub"))]);
    tenant.secret("pgp", &[("key.asc", &gpg.public_key("ours"))]);
    let fetch = json!({"imgpkgBundle": {"image": catalog, "verify": keys("author")}});
    let repository = add_repository(&tenant, json!({"fetch": fetch, "copiedTo": copy}));
    let installs =
        [install(&tenant, "indexed", json!({})), install(&tenant, "pushed", json!({"verify": keys("author")}))];
    installs.iter().for_each(|install| drop(tenant.running(install, "1.0.0")));
    let app = format!("{copy}/{}/app", desk.registry.replace(':', "-"));
    assert_eq!(deployed_image(&tenant, &desk, "indexed"), format!("{app}:1"));
    assert_eq!(deployed_image(&tenant, &desk, "pushed"), format!("{app}@{digest}"));

    // The archive's digest still pins the chart.
    let mut fetch = tenant.find("App", "indexed").unwrap()["spec"]["fetch"].take();
    fetch[0]["helmChart"]["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    let app = json!({"fetch": fetch, "template": [{"helmTemplate": {}}], "deploy": [{"kapp": {}}]});
    tenant.failed(&tenant.app("repinned", app), &["not found"]);

    tenant.failed(&tenant.edit(&repository, json!({"spec": {"copiedTo": catalog}})), &["spec.copiedTo", "no scheme"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_alone_becomes_one_that_helm_verifies_and_an_install_runs() {
    let Some((desk, first, second)) = desk() else { return };
    let (index, gpg) = signed_index(&desk);
    let from = format!("davit package copy --chart {}/web", index.url("charts"));
    assert_eq!(desk.run(&format!("{from} --to-tar a.tar --dry-run -o yaml | grep -c /helper@ || true")), "0");
    desk.refused(&format!("{from} --to {}/charts:2", second.host), &["cannot have a tag"]);
    desk.run(&format!("{from} --version '^1' --values helper.yml --to-tar web.tar"));
    drop((first, index));

    let copy = format!("{}/charts", second.host);
    let chart = desk.run(&format!("davit package copy --from-tar web.tar --to {copy}"));
    assert_eq!(chart, format!("oci://{copy}/web"));
    gpg.run("--output public.gpg --export");
    let keyring = gpg.path().join("public.gpg");
    desk.run(&format!("helm pull --plain-http --verify --keyring '{}' {chart} --version 1.0.0+b.1", keyring.display()));

    let tenant = Tenant::new("air-gap-chart");
    tenant.secret("pgp", &[("key.asc", &gpg.public_key("ours"))]);
    desk.run(&format!(
        "davit install web --chart {chart} --images-copied-to {copy} --values helper.yml --service-account installer \
         --kubeconfig '{}' -n {}",
        tenant.dir.join("admin.kubeconfig").display(),
        tenant.namespace
    ));
    let web = tenant.edit(&tenant.object("PackageInstall", "web"), json!({"spec": {"verify": keys("pgp")}}));
    tenant.running(&web, "1.0.0+b.1");
    let images = format!("{copy}/{}", desk.registry.replace(':', "-"));
    assert_eq!(deployed_image(&tenant, &desk, "web"), format!("{images}/app:1"));
    let pod = tenant.find("Deployment", "web").unwrap()["spec"]["template"]["spec"].take();
    assert_eq!(pod["containers"][0]["args"], json!([format!("--helper-image={images}/helper:1")]));
    assert_eq!(desk.run(&format!("crane export {images}/helper:1 - | tar -xO")), "helper");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_cannot_be_carried_is_an_error_and_nothing_is_written() {
    let Some((desk, _first, second)) = desk() else { return };
    let lost = json!({"kind": "Pod", "apiVersion": "v1", "spec": {"containers": [{"image": format!("{}/lost:1", desk.registry)}]}});
    let index = ChartRepository::of(&[
        Chart::web("1.0.0"),
        Chart::web("2.0.0").with("templates/lost.yaml", &lost.to_string()),
        Chart::web("3.0.0").with("templates/picky.yaml", r#"{{ $_ := required "set a size" .Values.size }}"#),
        Chart::web("4.0.0"),
    ]);
    index.web.write("charts/web-4.0.0.tgz", Chart::web("1.0.0").archive());
    let chart = |version: &str, more: Value| {
        merged(json!({"helmChart": {"name": "web", "version": version, "repository": {"url": index.url()}}}), more)
    };
    let copy = format!("davit package copy --packages it.yml --to {}/copy", second.host);
    let write =
        |step: Value| desk.write("it.yml", &stream(&[package("it", json!([step]), json!([{"helmTemplate": {}}]))]));
    let selected = json!({"image": format!("{}/app", desk.registry), "tagSelection": {"semver": {}}});
    let private = json!({"helmChart": {"repository": {"url": index.private_url(), "secretRef": {"name": "login"}}}});
    let repinned = json!({"helmChart": {"digest": format!("sha256:{}", "0".repeat(64))}});
    for (step, problem) in [
        (json!({"git": {"url": index.web.url("a.git"), "ref": "main"}}), "the git source of Package it.example.com.1"),
        (json!({"http": {"url": index.web.url("a.tgz")}}), "the http source of Package it.example.com.1.0.0"),
        (json!({"imgpkgBundle": selected}), "selects its tag anew"),
        (chart("9.0.0", json!({})), "no version of the chart fits"),
        (chart("2.0.0", json!({})), "/first/lost:1"),
        (chart("3.0.0", json!({})), "set a size"),
        (chart("4.0.0", json!({})), "chart archive"),
        (chart("1.0.0", repinned), "no longer has the digest"),
        (chart("1.0.0", private.clone()), "give its Secret \"login\""),
    ] {
        write(step);
        desk.refused(&copy, &["cannot carry", problem, "--allow-missing"]);
    }

    // A bundle cannot tell an install where else to look.
    desk.run("davit package init wrapped --from web --version 1.0.0");
    let file = desk.read("wrapped/package.yml");
    let other = format!("- {{imgpkgBundle: {{}}, path: own}}\n      - {}", chart("1.0.0", json!({"path": "other"})));
    let both = file.replace("- imgpkgBundle: {}", &other).replace("path: chart", "path: own/chart");
    desk.write("wrapped/package.yml", &both.replace(".imgpkg/", "own/.imgpkg/"));
    desk.run("davit package push wrapped --to $REGISTRY/both > both.yml");
    let alone = |name: &str| format!("davit package copy $REGISTRY/{name}:1.0.0 --to {}/copy", second.host);
    desk.refused(&alone("both"), &["cannot carry the chart web", "--packages"]);
    desk.write("wrapped/package.yml", &file);
    desk.run("davit package push wrapped --to $REGISTRY/web");
    desk.refused(&format!("{} --values helper.yml", alone("web")), &["/first/helper:1", "its lock does not"]);
    desk.refused(
        &format!(
            "davit package copy --chart {}/web --image $REGISTRY/lost:1 --version 1.0.0 --to-tar a.tar",
            index.url()
        ),
        &["lost:1"],
    );
    assert_eq!(desk.run(&format!("crane catalog {}; find . -name a.tar", second.host)), "");

    // Each has a way on.
    desk.run(&format!("davit package copy --packages both.yml --values helper.yml --to {}/both", second.host));
    assert_mentions(&desk.run(&format!("crane catalog {}", second.host)), &["/charts/web", "/first/helper"]);
    let login = json!({"stringData": {"username": "alice", "password": "wonderland"}});
    desk.write("login.yml", &merged(object("Secret", "", "login"), login).to_string());
    desk.write("size.yml", "size: 1");
    write(chart("3.0.0", private));
    desk.run(&format!("{copy} --with login.yml --values size.yml"));
    write(json!({"http": {"url": index.web.url("a.tgz")}}));
    assert_mentions(&desk.run(&format!("{copy} --allow-missing 2>&1")), &["cannot carry the http source", "Copied"]);
}
