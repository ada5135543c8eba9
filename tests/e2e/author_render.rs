//! `davit package init` and `davit render`.

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::programs::have;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_apply_in_order_however_their_file_was_saved() {
    let desk = Desk::new();
    desk.run("davit package init web --image registry.invalid/web:1");
    desk.run("echo '# a plain comment' >> web/bundle/config/schema.yml");
    desk.write("a.yml", "\u{feff}# mine\r\n---\r\ngreeting: first\r\nreplicas: 2\r\nport: 1\r\n---\r\n");
    desk.write("b.yml", "greeting: second\nport: 2");
    let objects = desk.objects("davit render web -f a.yml -f b.yml --set port=3");
    assert_eq!(objects[0]["data"], json!({"GREETING": "second"}));
    assert_eq!(objects[1]["spec"]["replicas"], 2);
    assert_eq!(objects[1]["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"], 3);
    assert_eq!(container_image(&objects[1]), "registry.invalid/web:1");
    assert!(objects[1]["metadata"]["annotations"].is_null());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn manifests_become_a_package_that_gives_them_back() {
    let desk = Desk::new();
    let workload = merged(deployment("my-web"), json!({"spec": {"replicas": 2}}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [config_map("listed", "yes")]});
    desk.write("in/a.yaml", &format!("# a plain comment\n{}", stream(std::slice::from_ref(&workload))));
    desk.write("in/more/b.json", &list.to_string());
    desk.write("in/README.md", "not a manifest");
    desk.run("davit package init web --from in");
    assert_eq!(desk.objects("davit render web"), [workload, config_map("listed", "yes")]);

    let objects = desk.objects("davit render web --set replicas.my-web=5 --set labels.team=blue");
    assert_eq!(objects[0]["spec"]["replicas"], 5);
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "blue"));
    let package =
        desk.object("Package", "sed -i '/kbld:/,+1d' web/package.yml; davit package push web --to $REGISTRY/web");
    assert_eq!(
        package["spec"]["valuesSchema"]["openAPIv3"]["properties"]["replicas"]["properties"]["my-web"]["default"],
        2
    );
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_becomes_a_package_with_its_values_as_the_schema() {
    if !have(&["helm"]) {
        return;
    }
    let desk = Desk::new();
    let image = desk.image("app:1.16.0", "app");
    desk.run(
        "helm create shop && sed -i \"s|repository: nginx|repository: $REGISTRY/app|\" shop/values.yaml
         helm package shop --version 2.1.0 && davit package init web --from shop-2.1.0.tgz",
    );
    let package = desk.object("Package", "davit package push web --to $REGISTRY/web | tee package.yml");
    assert_eq!(package["metadata"]["name"], "shop.example.com.2.1.0");
    assert!(desk.path("shop/templates/tests").exists() && !desk.path("web/bundle/chart/templates/tests").exists());
    let replicas = &package["spec"]["valuesSchema"]["openAPIv3"]["properties"]["replicaCount"];
    assert!(replicas["default"] == 1 && replicas["description"].is_string(), "{replicas}");

    let rendered = desk.object("Deployment", "davit render package.yml --name blue --set replicaCount=4");
    assert_eq!((&rendered["metadata"]["name"], &rendered["spec"]["replicas"]), (&json!("blue-shop"), &json!(4)));
    assert_eq!(container_image(&rendered), image);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_file_of_packages_renders_as_its_install_would() {
    let desk = Desk::new();
    let template =
        "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  V: #@ data.values.word\n";
    let package = |version: &str| {
        let spec = json!({"refName": "a.b.c", "version": version, "template": {"spec": inline(&template.replace("V:", &format!("v{version}:")))}});
        merged(object("Package", "", &format!("a.b.c.{version}")), json!({"spec": spec}))
    };
    desk.write("packages.yml", &stream(&["1.0.0", "1.1.0", "2.0.0", "3.0.0-rc.1"].map(package)));
    let wanted = json!({"refName": "a.b.c", "versionSelection": {"constraints": "^1.0"}});
    let install = json!({"spec": {"packageRef": wanted, "values": [{"secretRef": {"name": "mine"}}]}});
    desk.write("install.yml", &stream(&[merged(object("PackageInstall", "", "web"), install)]));
    desk.write(
        "secret.yml",
        &stream(&[merged(object("Secret", "", "mine"), json!({"stringData": {"v": "word: hi"}}))]),
    );

    let data = |flags: &str| desk.object("ConfigMap", &format!("davit render - {flags} < packages.yml"))["data"].take();
    assert_eq!(data("--set word=a"), json!({"v2.0.0": "a"}));
    assert_eq!(data("--set word=a --version 1.0.0"), json!({"v1.0.0": "a"}));
    assert_eq!(data("--with install.yml --with secret.yml"), json!({"v1.1.0": "hi"}));
    desk.refused("davit render packages.yml --with install.yml", &["Secret \"mine\" not found", "--with"]);
    desk.refused("sed 's/\"Package\"/package/' packages.yml | davit render -", &["has no kind \"package\""]);
    desk.refused("davit render packages.yml --package x.y.z", &["--package: a.b.c"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bad_file_gives_one_line_and_nothing_is_replaced() {
    let desk = Desk::new();
    desk.run("davit package init web");
    desk.write("broken.yml", "a: [1\n");
    desk.write("typo.yml", "greting: hi\n");
    desk.write("stray/values.yml", "a: 1\n");
    desk.refused("davit render nowhere", &["nowhere", "no such file"]);
    desk.refused("davit render broken.yml", &["broken.yml", "line"]);
    desk.refused("davit render typo.yml", &["typo.yml holds no Package"]);
    desk.refused("davit render web -f broken.yml", &["broken.yml"]);
    desk.refused("davit render web -f typo.yml", &["typo.yml", "greting"]);
    desk.refused("davit render web --set greeting=1", &["greeting (--set:1)", "expected string"]);
    desk.refused("cp -r web other; cp broken.yml other/package.yml; davit render other", &["package.yml:1"]);
    desk.refused("davit render stray", &["no apiVersion or kind"]);
    desk.refused("mkdir empty; davit render empty", &["no objects"]);
    desk.refused("davit render /dev/zero", &["limit of 128 MiB"]);
    desk.refused("davit package init new --from stray", &["stray/values.yml", "not a manifest"]);
    desk.refused("davit package init new --name web", &["three or more parts"]);
    assert!(!desk.path("new").exists());

    desk.write("web/bundle/config/config.yml", "a: #@ 1 // 0\n");
    desk.refused("davit package init web", &["already exists"]);
    desk.refused("davit render web", &["config.yml:1", "division by zero"]);
}
