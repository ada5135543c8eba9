//! `hack/release`, and what its `release.yaml` installs.

use std::fs::File;
use std::process::Child;

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::programs::{Server, have};
use crate::sources_servers::repository::Repository;
use crate::sources_servers::web::Web;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The start of a command line for `hack/release`. Debian's packages are downloaded once, beside the other tools.
fn release(variables: &str) -> String {
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cache");
    let script = project_dir().join("hack/release");
    format!("DAVIT_DEBS='{cache}/davit/debs' DAVIT_GZIP_LEVEL=1 {variables} '{}'", script.display())
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controller_runs_from_the_images_files_as_a_user_that_it_does_not_list() {
    // OpenShift picks a user from the namespace's range, in the group 0.
    const ASSIGNED: &str = "1000680000:0";
    let desk = Desk::new();
    if !have(&["helm", "kustomize", "cue", "git", "sshd", "ssh-keygen", "apt-get", "readelf", "chroot"]) {
        return;
    }
    if desk.run("id -u") != "0" {
        return crate::needs::skip("root, for chroot");
    }
    let image = desk.run(&format!("{} $REGISTRY/davit dist", release("DAVIT_BIN=$(command -v davit)")));
    assert_eq!(
        container_image(&desk.object("Deployment", "cd dist; sha256sum --quiet -c SHA256SUMS; cat release.yaml")),
        image
    );
    assert_mentions(&desk.run("tar -xf dist/*.tar.gz; davit-*/kubectl-davit --help"), &["Usage: kubectl davit"]);

    // The archive, pushed later, is the image that release.yaml names.
    desk.run("mkdir image root; tar -xf dist/*.oci.tar -C image; crane push image $REGISTRY/davit:later");
    let crane = "crane --platform linux/$(dpkg --print-architecture)";
    let config: Value = serde_json::from_str(&desk.run(&format!("{crane} config {image}"))).unwrap();
    let (user, path) = (config["config"]["User"].as_str().unwrap(), config["config"]["Env"][0].as_str().unwrap());
    assert_eq!(user, "65532:65532");
    // A container gets its devices from the runtime.
    desk.run(&format!("{crane} export {image} - | tar -xp -C root; install -m 666 /dev/null root/dev/null"));
    let inside = |user: &str| {
        format!("exec env -i {path} KUBECONFIG=/kubeconfig \"$(command -v chroot)\" --userspec={user} root")
    };
    assert_mentions(&desk.run(&format!("{} ssh -G example.invalid", inside(user))), &["user davit"]);
    assert_mentions(&desk.read("root/etc/ssl/certs/ca-certificates.crt"), &["BEGIN CERTIFICATE"]);
    assert_eq!(desk.run("cd root; find . -perm /022 ! -type l | sort"), "./dev/null\n./tmp");

    let mut tenant = Tenant::new("author-release");
    tenant.controller.kill();
    desk.run(&format!("install -m 644 '{}' root/kubeconfig", tenant.dir.join("davit.kubeconfig").display()));
    let flags = format!("--listen 127.0.0.1:0 --namespace {0} --system-namespace {0}", tenant.namespace);
    let command = format!("{} davit controller {flags}", inside(ASSIGNED));
    let _controller = Running(desk.shell(&command).stderr(File::create(desk.path("log")).unwrap()).spawn().unwrap());

    let web = Web::start();
    let repository = Repository::new(&web, "web");
    repository.commit(&[("a.yml", &stream(&[config_map("ssh", "cloned")]))]);
    let sshd = Server::sshd(web.root(), "");
    let read = |name: &str| std::fs::read_to_string(web.root().join(name)).unwrap();
    let known = format!("{} {}", sshd.host.replace("127.0.0.1", "[127.0.0.1]"), read("host.pub"));
    tenant.secret("key", &[("ssh-privatekey", &read("client")), ("ssh-knownhosts", &known)]);
    let url = format!("ssh://root@{}{}", sshd.host, repository.path.display());

    let files = |paths: Value| json!({"inline": {"paths": paths}});
    let chart = json!({"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": stream(&[config_map("helm", "{{ .Release.Name }}")])});
    let cue = json!({"a.cue": format!("package a\n{}", config_map("cue", "exported"))});
    let base =
        json!({"kustomization.yaml": "resources: [a.yaml]", "a.yaml": stream(&[config_map("kustomize", "built")])});
    for (name, source, step, value) in [
        ("helm", files(chart), "helmTemplate", "helm"),
        ("cue", files(cue), "cue", "exported"),
        ("kustomize", files(base), "kustomize", "built"),
        ("ssh", json!({"git": {"url": url, "ref": "main", "secretRef": {"name": "key"}}}), "ytt", "cloned"),
    ] {
        tenant.succeeded(
            &tenant.app(name, json!({"fetch": [source], "template": [{step: {}}], "deploy": [{"kapp": {}}]})),
        );
        assert_eq!(tenant.value(name).unwrap(), value);
    }
}

/// The programs are stand-ins. `ssh` and the libraries are Debian's own for each architecture.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_image_is_an_index_of_amd64_and_arm64() {
    let desk = Desk::new();
    if !have(&["apt-get", "readelf"]) {
        return;
    }
    for (architecture, machine) in [("amd64", r"\076"), ("arm64", r"\267")] {
        // The header of an ELF file, which names its machine at byte 18.
        let header =
            format!(r"printf '\177ELF\2\1\1'; head -c 9 /dev/zero; printf '\2\0{machine}'; head -c 45 /dev/zero");
        desk.run(&format!(
            "mkdir {architecture}; cd {architecture}; for name in davit helm kustomize cue; do ({header}) >$name; done"
        ));
    }
    // One davit has to run here, to write release.yaml.
    desk.run("ln -sf $(command -v davit) $(dpkg --print-architecture)/davit");
    let inputs = "DAVIT_BIN=amd64/davit:arm64/davit DAVIT_PROGRAMS_AMD64=amd64 DAVIT_PROGRAMS_ARM64=arm64";
    let mixed = release(&inputs.replace("ARM64=arm64", "ARM64=amd64"));
    assert_mentions(&desk.run(&format!("! {mixed} $REGISTRY/both dist 2>&1")), &["amd64/helm is not for arm64"]);

    let image = desk.run(&format!("{} --push $REGISTRY/both dist", release(inputs)));
    let index: Value = serde_json::from_str(&desk.run(&format!("crane manifest {image}"))).unwrap();
    let platforms = Vec::from_iter(index["manifests"].as_array().unwrap().iter().map(|image| &image["platform"]));
    assert_eq!(
        json!(platforms),
        json!([{"os": "linux", "architecture": "amd64"}, {"os": "linux", "architecture": "arm64"}])
    );
    for (architecture, machine, loader) in
        [("amd64", "X86-64", "lib64/ld-linux-x86-64.so.2"), ("arm64", "AArch64", "lib/ld-linux-aarch64.so.1")]
    {
        desk.run(&format!("grep linux-{architecture}.tar.gz dist/SHA256SUMS"));
        let machines = desk.run(&format!(
            "mkdir {architecture}/root; cd {architecture}/root; crane export --platform linux/{architecture} {image} - | tar -x
             readelf -h {loader} usr/bin/ssh usr/local/bin/* usr/lib/*/* | grep Machine: | sort -u"
        ));
        assert!(machines.ends_with(machine) && machines.lines().count() == 1, "{machines}");
    }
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
    // OpenShift's restricted-v2 assigns these, and refuses values outside the namespace's ranges.
    for context in [&spec["securityContext"], &container["securityContext"]] {
        assert!(["runAsUser", "runAsGroup", "fsGroup", "seLinuxOptions"].iter().all(|field| context[field].is_null()));
    }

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
