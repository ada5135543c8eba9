//! That what is published is whole, stays as it is, and describes its values truly.

use crate::author_desk::*;
use crate::cli::{exits, operator};
use crate::harness::*;
use crate::sources_servers::programs::have;

const PUSH: &str = "davit package push web --to $REGISTRY/web";

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_published_version_is_replaced_only_by_force() {
    let desk = Desk::new();
    desk.run("davit package init web && mv web/package.yml web/package.yaml");
    assert_mentions(
        &exits(&desk, 0, &format!("{PUSH} --dry-run")),
        &["  config/config.yml (", "  .imgpkg/images.yml ("],
    );
    let first = desk.object("Package", &format!("{PUSH} --repo catalog"));
    assert_eq!(desk.object("Package", &format!("{PUSH} --repo catalog")), first);

    desk.run("echo '  releaseNotes: Other' >> web/package.yaml");
    desk.refused(&format!("{PUSH} --repo catalog"), &["0.1.0.yml has this version already", "--force"]);
    desk.run("sed -i s/Hello/Hi/ web/bundle/config/schema.yml");
    for flags in ["", " --dry-run", ":0.1.0"] {
        desk.refused(&format!("{PUSH}{flags}"), &["web:0.1.0 is published already", "--force"]);
    }
    assert_eq!(desk.run("crane digest $REGISTRY/web:0.1.0"), digest_in(bundle_of(&first)));
    let second = desk.object("Package", &format!("{PUSH} --repo catalog --force"));
    assert_eq!(desk.run("crane digest $REGISTRY/web:0.1.0"), digest_in(bundle_of(&second)));
    desk.run(&format!("{PUSH}:dev; echo more > web/bundle/notes; {PUSH}:dev"));

    let said = exits(&desk, 1, &format!("{PUSH} --version 1.0"));
    assert!(said.contains("--version: \"1.0\"") && !said.contains("package.y"), "{said}");
    desk.refused("cp web/package.yaml web/package.yml; davit render web", &["both", "keep one"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_locked_digest_must_exist() {
    let desk = Desk::new();
    desk.image("app:1", "one");
    desk.run("davit package init web --image $REGISTRY/app:1");
    let gone = format!("{}/app@sha256:{}", desk.registry, "1".repeat(64));
    desk.write("web/bundle/.imgpkg/images.yml", &images_lock(&[(&format!("{}/app:1", desk.registry), &gone)]).1);
    for flags in ["", "--locked", "--dry-run"] {
        desk.refused(&format!("{PUSH} {flags}"), &["images.yml", &gone, "not found"]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bundle_that_cannot_be_signed_gets_no_tag() {
    if !have(&["cosign"]) {
        return;
    }
    let desk = Desk::new();
    desk.run("davit package init web; cosign generate-key-pair");
    desk.refused(&format!("{PUSH} --sign missing.key"), &["could not sign"]);
    assert!(!desk.run("crane ls $REGISTRY/web").contains("0.1.0"));
    let package = desk.object("Package", &format!("{PUSH} --sign cosign.key"));
    desk.run(&format!("cosign verify --insecure-ignore-tlog --key cosign.pub {}", bundle_of(&package)));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn no_file_is_skipped_in_silence() {
    let desk = Desk::new();
    for (name, value) in [("a.YAML", "upper"), ("b.json", "json"), ("c.manifest", "odd")] {
        desk.write(&format!("in/{name}"), &config_map(value, "").to_string());
    }
    desk.write("in/README.md", "Not a manifest.");
    desk.write("in/.hidden.yml", "a: 1");
    desk.write("in/.gitignore", "local.yml");
    for name in ["local.yml", "a.yml.orig"] {
        desk.write(&format!("in/{name}"), &config_map("private", "").to_string());
    }
    assert_mentions(
        &exits(&desk, 0, "davit package init web --from in"),
        &["Left out README.md", "Left out .hidden.yml", "local.yml: ignored by git", "a.yml.orig: a backup"],
    );
    assert_eq!(desk.objects("davit render web"), ["upper", "json", "odd"].map(|name| config_map(name, "")));

    for name in ["a.YAML", "b.json", "c.manifest"] {
        desk.run(&format!("cp in/{name} web/bundle/config/"));
        for command in [PUSH, "davit render web"] {
            desk.refused(command, &[&format!("web/bundle/config/{name}"), "rename it"]);
        }
        desk.run(&format!("rm web/bundle/config/{name}"));
    }
    desk.run("cp in/b.json web/bundle/config/");
    let reader = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  b: #@ data.read('b.json')\n";
    desk.write("web/bundle/config/reader.yml", reader);
    desk.run(&format!("davit package lint web --strict; {PUSH} --repo catalog -o json > packages.json"));
    desk.refused(
        "mv packages.json catalog/packages/; davit repo push catalog --to $REGISTRY/catalog",
        &["packages.json"],
    );
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_carvel_bundle_is_kept_as_it_is() {
    let desk = Desk::new();
    let image = desk.image("app:1", "one");
    desk.write("old/config/app.yml", &stream(&[deployment("web")]));
    desk.write("old/.imgpkg/images.yml", &images_lock(&[("web", &image)]).1);
    desk.write("old/.imgpkg/bundle.yml", "{apiVersion: imgpkg.carvel.dev/v1alpha1, kind: Bundle}");
    desk.run(&format!("davit package init web --from old; diff -r old web/bundle; {PUSH}"));
    assert_eq!(container_image(&desk.object("Deployment", "davit render $REGISTRY/web:0.1.0")), image);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_wrapped_chart_takes_what_helm_takes_and_is_updated_with_one_command() {
    if !have(&["helm"]) {
        return;
    }
    let desk = Desk::new();
    let chart = |version: &str, values: &str, template: &str| {
        desk.run("rm -rf shop");
        desk.write("shop/Chart.yaml", &format!("{{apiVersion: v2, name: shop, version: {version}}}"));
        desk.write("shop/values.yaml", values);
        desk.write(
            &format!("shop/templates/{template}"),
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {all: {{ toJson .Values | quote }}}}",
        );
    };
    chart(
        "1.0.0",
        "digest: ''\nport: ''\nminAvailable: 1\ncpu: 100m\nhosts: [a]\nlimits: {a: 1}\nold: 1\n",
        "old.yaml",
    );
    desk.write("ci.yml", "digest: null\nport: 8080\nminAvailable: 50%\ncpu: 1\nhost: b\nlimits: null\n");
    desk.run("davit package init web --from shop; sed -i 's|path: chart|&\\n          valuesFrom: [path: ours.yml]|' web/package.yml");
    desk.write("web/bundle/ours.yml", "cpu: 200m");
    assert!(!exits(&desk, 0, "davit render web -f ci.yml").contains("schema"));
    assert_eq!(
        desk.object("Package", PUSH)["spec"]["valuesSchema"]["openAPIv3"]["properties"]["cpu"]["default"],
        "200m"
    );
    assert_mentions(&desk.run("davit render $REGISTRY/web:1.0.0 --set port=7"), &["\"port\":7"]);

    chart("1.1.0", "digest: ''\nport: ''\nminAvailable: 1\ncpu: 100m\nhosts: [a]\nlimits: {a: 1}\n", "new.yaml");
    let before = desk.read("web/package.yml");
    desk.run(
        "helm package shop; cp -r web kept; davit package update web --from shop-1.1.0.tgz --dry-run; diff -r web kept",
    );
    assert_mentions(
        &exits(&desk, 0, "davit package update web --from shop-1.1.0.tgz"),
        &["no default for old", "old.yaml"],
    );
    assert_eq!(desk.read("web/package.yml"), before.replace("version: 1.0.0", "version: 1.1.0"));
    assert_eq!(
        desk.run("ls -A web web/bundle/chart/templates | xargs"),
        "web: bundle package.yml web/bundle/chart/templates: new.yaml"
    );
    desk.refused("helm create other >&2; davit package update web --from other", &["the package wraps shop"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn validations_reach_package_show() {
    let tenant = Tenant::new("author-show");
    let desk = operator(&tenant, &tenant.namespace);
    desk.image("app:1", "one");
    desk.run("davit package init web --image $REGISTRY/app:1");
    desk.run("printf '#@schema/validation one_of=[\"a\", \"b\"]\\nmode: a\\n' >> web/bundle/config/schema.yml");
    let shown = desk.run(&format!("{PUSH} | kubectl apply -f -; davit package show web.example.com"));
    assert_mentions(&shown, &["integer (1 to 65535)", "integer (0 or more)", "string (length 1 or more)", "a|b"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn json_is_a_list_whatever_the_count() {
    let desk = Desk::new();
    let items = |command: &str| {
        let list: Value = serde_json::from_str(&desk.run(&format!("{command} -o json"))).unwrap();
        assert_eq!(list["kind"], "List", "{command}");
        list["items"].as_array().unwrap().clone()
    };
    desk.run("davit package init web");
    assert_eq!(items("davit render web").len(), 1);
    let bundle = bundle_of(&items(&format!("{PUSH} --repo catalog"))[1]).to_owned();
    assert_eq!(items("davit repo push catalog --to $REGISTRY/catalog:1").len(), 1);
    for source in [&*bundle, "$REGISTRY/catalog:1 --package web.example.com"] {
        assert_eq!(items(&format!("davit render {source} --set greeting=Hi"))[0]["data"]["GREETING"], "Hi");
    }
    let (copied, mirror) =
        (items("davit package copy $REGISTRY/catalog:1 --to $REGISTRY/mirror"), format!("{}/mirror", desk.registry));
    assert_eq!(copied[0]["bundle"]["image"], format!("{mirror}@{}", desk.run("crane digest $REGISTRY/catalog:1")));
    assert_eq!(copied[1]["images"], json!([{"image": format!("{mirror}@{}", digest_in(&bundle))}]));
}
