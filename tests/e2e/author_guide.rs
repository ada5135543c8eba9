//! Runs every `sh` block of docs/authors.md, in order.

use std::fs::File;

use crate::author_desk::*;
use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_authors_guide_works_as_written() {
    let guide = std::fs::read_to_string(project_dir().join("docs/authors.md")).unwrap();
    let script: String = guide.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let (tenant, desk) = (Tenant::new("author-guide"), Desk::new());
    let image = desk.image("app:1.4", "app");
    std::fs::create_dir(desk.path(".kube")).unwrap();
    std::fs::copy(tenant.dir.join("admin.kubeconfig"), desk.path(".kube/config")).unwrap();
    desk.run(&format!("kubectl config set-context --current --namespace {}", tenant.namespace));

    let (log, mirror) = (File::create(desk.path("log")).unwrap(), format!("{}-mirror", desk.registry));
    let mut shell = desk.shell(&format!("set -x\n{script}"));
    shell.env("IMAGE", format!("{}/app:1.4", desk.registry)).env("MIRROR", &mirror).env("NAMESPACE", &tenant.namespace);
    let mut child = shell.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    // The guide is long, so the patience is for each of its commands.
    let progress = || desk.path("log").metadata().unwrap().len();
    while child.try_wait().unwrap().is_none() {
        let before = progress();
        until("the guide to go on", || {
            tenant.run_workloads(&tenant.namespace);
            std::thread::sleep(std::time::Duration::from_millis(200));
            progress() > before || child.try_wait().unwrap().is_some()
        });
    }
    let status = child.wait().unwrap();
    let log = desk.read("log");
    assert!(status.success(), "{log}");
    assert_mentions(
        &log,
        &["replicas: 3", "{.data.GREETING}'\nGood morning", "ok    ha", "upgrade 0.2.0: ", "Signed "],
    );

    // What went through the tar file installs with nothing but the mirror.
    let offline = log.lines().last().unwrap();
    let repository = tenant.find("PackageRepository", "catalog").unwrap();
    tenant.succeeded(&tenant.edit(&repository, json!({"spec": {"fetch": {"imgpkgBundle": {"image": offline}}}})));
    let package = tenant.find("Package", "greeter.example.com.0.2.0").unwrap();
    assert!(bundle_of(&package).starts_with(&format!("{mirror}/offline@")), "{package}");
    tenant.secret("author", &[("cosign.pub", &desk.read("cosign.pub"))]);
    let verify = json!({"secretRef": {"name": "author"}});
    tenant.install("0.2.0", json!({"packageRef": {"refName": "greeter.example.com"}, "verify": verify}));
    let deployment = eventually("the Deployment", || tenant.find("Deployment", "greeter"));
    assert_eq!(container_image(&deployment), format!("{mirror}/offline@{}", digest_in(&image)));
}
