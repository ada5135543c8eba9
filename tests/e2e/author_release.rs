//! `hack/release`, and what its `release.yaml` installs.

use std::fs::File;
use std::process::Child;

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::programs::have;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controller_runs_from_the_images_files_as_its_user() {
    let desk = Desk::new();
    if !have(&["helm", "cue", "ssh", "dpkg-query", "chroot"]) {
        return;
    }
    if desk.run("id -u") != "0" {
        return crate::needs::skip("root, for chroot");
    }
    let release = project_dir().join("hack/release").display().to_string();
    let image = desk.run(&format!("DAVIT_BIN=$(command -v davit) DAVIT_GZIP_LEVEL=1 '{release}' $REGISTRY/davit dist"));
    assert_eq!(
        container_image(&desk.object("Deployment", "cd dist; sha256sum --quiet -c SHA256SUMS; cat release.yaml")),
        image
    );
    assert_mentions(&desk.run("tar -xf dist/*.tar.gz; davit-*/kubectl-davit --help"), &["Usage: kubectl davit"]);

    // The archive, pushed later, is the image that release.yaml names.
    desk.run("mkdir image root; tar -xf dist/*.oci.tar -C image; crane push image $REGISTRY/davit:later");
    let config: Value = serde_json::from_str(&desk.run(&format!("crane config {image}"))).unwrap();
    let (user, path) = (config["config"]["User"].as_str().unwrap(), config["config"]["Env"][0].as_str().unwrap());
    assert_eq!(user, "65532:65532");
    // A container gets its devices from the runtime.
    desk.run(&format!("crane export {image} - | tar -xp -C root; install -m 666 /dev/null root/dev/null"));
    let inside = format!("exec env -i {path} \"$(command -v chroot)\" --userspec={user} root");
    assert_mentions(&desk.run(&format!("{inside} ssh -G example.invalid")), &["user davit"]);
    assert_mentions(&desk.read("root/etc/ssl/certs/ca-certificates.crt"), &["BEGIN CERTIFICATE"]);

    let mut tenant = Tenant::new("author-release");
    tenant.controller.kill();
    desk.run(&format!("install -m 644 '{}' root/kubeconfig", tenant.dir.join("davit.kubeconfig").display()));
    let flags = format!("--listen 127.0.0.1:0 --namespace {0} --system-namespace {0}", tenant.namespace);
    let command = format!("{} davit controller {flags}", inside.replace("-i ", "-i KUBECONFIG=/kubeconfig "));
    let _controller = Running(desk.shell(&command).stderr(File::create(desk.path("log")).unwrap()).spawn().unwrap());

    let chart = json!({"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": stream(&[config_map("helm", "{{ .Release.Name }}")])});
    let cue = json!({"a.cue": format!("package a\n{}", config_map("cue", "exported"))});
    for (name, paths, step) in [("chart", chart, json!({"helmTemplate": {}})), ("cue", cue, json!({"cue": {}}))] {
        let spec = json!({"fetch": [{"inline": {"paths": paths}}], "template": [step], "deploy": [{"kapp": {}}]});
        tenant.succeeded(&tenant.app(name, spec));
    }
    assert_eq!([tenant.value("helm").unwrap(), tenant.value("cue").unwrap()], ["chart", "exported"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_deployments_pod_passes_pod_security_restricted() {
    let deployment = Desk::new().object("Deployment", "davit manifests --image registry.invalid/davit:1");
    let spec = &deployment["spec"]["template"]["spec"];
    let try_pod = |spec: &Value| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec});
        cluster().request("POST", "/api/v1/namespaces/davit-system/pods?dryRun=All", "application/json", &pod)
    };
    let container = &try_pod(spec).unwrap()["spec"]["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(["livenessProbe", "readinessProbe"].iter().all(|probe| container[probe].is_object()));
    assert!(["requests", "limits"].iter().all(|bound| container["resources"][bound]["memory"].is_string()));

    let lax = merged(spec.clone(), json!({"securityContext": {"runAsNonRoot": false}}));
    assert_mentions(&try_pod(&lax).unwrap_err().1, &["PodSecurity", "restricted"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_built_in_roles_cover_every_kind() {
    let tenant = Tenant::new("author-roles");
    for role in ["view", "edit", "admin"] {
        tenant.kubectl(&[
            "create",
            "rolebinding",
            role,
            "--clusterrole",
            role,
            "--user",
            role,
            "-n",
            &tenant.namespace,
        ]);
    }
    let crds = Desk::new().objects("davit crds");
    let may = |user: &str, verb: &str, crd: &Value, subresource: &str| {
        let (group, resource) = (&crd["spec"]["group"], &crd["spec"]["names"]["plural"]);
        let asked = json!({"namespace": tenant.namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": user, "groups": ["system:authenticated"], "resourceAttributes": asked}});
        let url = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        tenant.request("POST", url, "application/json", &review).unwrap()["status"]["allowed"] == true
    };
    for crd in &crds {
        let is_record = matches!(crd["spec"]["names"]["kind"].as_str(), Some("AppRun" | "InstallOffer"));
        until("each role to read it", || ["view", "edit", "admin"].iter().all(|user| may(user, "list", crd, "")));
        until("edit and admin to write it", || {
            ["edit", "admin"].iter().all(|user| may(user, "patch", crd, "") != is_record)
        });
        assert!(!may("view", "patch", crd, "") && !may("admin", "patch", crd, "status"));
    }
}
