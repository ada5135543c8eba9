//! `davit package push` and `davit repo push`.

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::programs::{Server, have};

const PUSH: &str = "davit package push web --to $REGISTRY/web";
const LOCK: &str = "web/bundle/.imgpkg/images.yml";

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_same_files_give_the_same_package() {
    let desk = Desk::new();
    let image = desk.image("app:1", "one");
    desk.run("davit package init web --image $REGISTRY/app:1 --version 1.0.0+b.1");
    let planned = desk.object("Package", &format!("{PUSH} --dry-run"));
    assert!(
        !desk.read(LOCK).contains("sha256")
            && !desk
                .run("crane catalog ${REGISTRY%/*}")
                .contains(&format!("{}/web", desk.registry.split_once('/').unwrap().1))
    );
    assert_eq!(desk.object("Package", PUSH), planned);
    assert_eq!(desk.run("crane digest $REGISTRY/web:1.0.0_b.1"), digest_in(bundle_of(&planned)));
    assert!(desk.read(LOCK).contains(&image));
    let replicas = &planned["spec"]["valuesSchema"]["openAPIv3"]["properties"]["replicas"];
    assert_eq!(*replicas, json!({"type": "integer", "description": "Number of Pods", "default": 1, "minimum": 0}));
    let url = "/apis/data.packaging.carvel.dev/v1alpha1/namespaces/default/packages?dryRun=All";
    cluster().request("POST", url, "application/json", &planned).unwrap();

    desk.run(
        "mv web old; cp -r old web; chmod -R 777 web; touch -d 2001-01-01 web/bundle/config/*; echo s > web/private",
    );
    assert_eq!(desk.object("Package", PUSH), planned);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_lock_follows_tags_unless_it_is_kept() {
    let desk = Desk::new();
    let (first, extra) = (desk.image("app:1", "one"), desk.image("extra:1", "extra"));
    desk.run("davit package init web --image $REGISTRY/app:1");
    let optional =
        "#@ load('@ytt:data', 'data')\n#@ if/end data.values.replicas > 1:\n---\napiVersion: v1\nkind: Pod\n";
    desk.write(
        "web/bundle/config/more.yml",
        &format!(
            "{optional}metadata: {{name: a}}\nspec: {{containers: [{{name: a, image: '{}/extra:1'}}]}}\n",
            desk.registry
        ),
    );
    desk.write("ha.yml", "replicas: 2");
    let pinned = format!("registry.invalid/by-hand@{}", digest_in(&first));
    desk.write(LOCK, &images_lock(&[("mine", &pinned)]).1);
    desk.run(PUSH);
    desk.refused(&format!("{PUSH} --locked -f ha.yml"), &["extra:1 is not in the lock"]);

    let second = desk.image("app:1", "two");
    assert_eq!(container_image(&desk.object("Deployment", &format!("{PUSH} --locked | davit render -"))), first);
    assert_eq!(
        container_image(&desk.object("Deployment", &format!("{PUSH} -f ha.yml --force | davit render -"))),
        second
    );
    assert_mentions(&desk.read(LOCK), &[&second, &extra, &pinned]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn dockers_credentials_reach_a_private_registry() {
    if !have(&["docker-registry", "openssl"]) {
        return;
    }
    let desk = Desk::new();
    let server = Server::docker_registry(&desk.path(""));
    let host = &server.host;
    let push = |folder: &str| format!("davit package push {folder} --to {host}/{folder} --registry-ca-cert ca.crt");
    desk.run("davit package init app");
    desk.refused(&format!("davit package push app --to {host}/app"), &["certificate"]);
    desk.refused(&push("app"), &["401", "docker login"]);

    desk.write(".docker/config.json", &json!({"auths": {host: {"auth": "YWxpY2U6d29uZGVybGFuZA=="}}}).to_string());
    let app = desk.object("Package", &push("app"));

    // From here the login is a helper's, and it also looks up an image and fetches the bundle.
    desk.write(".docker/config.json", r#"{"credsStore": "test"}"#);
    desk.write(
        "bin/docker-credential-test",
        "#!/bin/sh\ncat >/dev/null; echo '{\"Username\":\"alice\",\"Secret\":\"wonderland\"}'",
    );
    desk.run(&format!("chmod +x bin/*; davit package init web --image {host}/app:0.1.0"));
    let script = format!("PATH=$PWD/bin:$PATH; {} | davit render - --registry-ca-cert ca.crt", push("web"));
    assert_eq!(container_image(&desk.object("Deployment", &script)), bundle_of(&app));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_could_not_be_installed_is_not_pushed() {
    let desk = Desk::new();
    desk.run("davit package init web --image $REGISTRY/missing:1; davit package init ok");
    desk.refused(PUSH, &["missing:1", "not found"]);
    desk.refused("davit package push ok --to $REGISTRY/ok --version v1", &["\"v1\" is not a semantic version"]);
    desk.refused("davit package push ok --to ok", &["not REGISTRY/REPOSITORY"]);
    desk.refused("davit repo push ok --to $REGISTRY/catalog", &["holds no Package"]);

    desk.run("mkdir -p catalog/packages; davit package push ok --to $REGISTRY/ok --dry-run > catalog/packages/a.yml");
    desk.refused("davit repo push catalog --to $REGISTRY/catalog", &["/ok", "not found"]);
    desk.run("echo more > ok/bundle/notes; davit package push ok --to $REGISTRY/ok > catalog/packages/b.yml");
    desk.refused("davit repo push catalog --to $REGISTRY/catalog", &["b.yml", "differs from the one in", "a.yml"]);

    desk.run("ln -s ../package.yml ok/bundle/link");
    desk.refused("davit package push ok --to $REGISTRY/ok", &["bundle/link is a link"]);
}
