//! Each source, from a real server to objects in the cluster.

use crate::harness::*;
use crate::sources_servers::programs::{Server, have, run};
use crate::sources_servers::repository::{Repository, package_chart};
use crate::sources_servers::web::{ALICE, Web};

fn map(name: &str, value: &str) -> String {
    stream(&[config_map(name, value)])
}

fn from(steps: Value) -> Value {
    merged(inline(""), json!({"fetch": steps}))
}

fn polling(step: Value) -> Value {
    merged(from(json!([step])), json!({"syncPeriod": "1s"}))
}

fn resolved(app: &Value) -> &str {
    app["status"]["fetch"]["stdout"].as_str().unwrap()
}

fn read(web: &Web, name: &str) -> String {
    std::fs::read_to_string(web.root().join(name)).unwrap()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_image_and_inline_files_land_in_their_paths() {
    let tenant = Tenant::new("image");
    let push = |tag| {
        let content = files(&[("config/a.yml", &map("image", tag)), ("broken.yml", "[")]);
        push_image(&format!("{}:{tag}", tenant.namespace), &content, json!({}))
    };
    let [_, chosen, _] = ["v1.2.0", "v1.10.0", "v2.0.0"].map(push);
    let url = format!("{}/{}", registry(), tenant.namespace);
    let image = json!({"url": url, "tagSelection": {"semver": {"constraints": "1.x"}}, "subPath": "config"});
    let steps = json!([{"image": image, "path": "vendor/web"}, {"inline": {"paths": {"b.yml": map("inline", "1")}}}]);
    let template = json!({"template": [{"ytt": {"paths": ["vendor/web/a.yml", "1"]}}]});

    let app = tenant.succeeded(&tenant.app("web", merged(from(steps), template)));
    assert_eq!([tenant.value("image").unwrap(), tenant.value("inline").unwrap()], ["v1.10.0", "1"]);
    assert_mentions(resolved(&app), &[&chosen, "path: vendor/web"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_archive_is_followed_and_still_repairs_drift_once_it_is_gone() {
    if !have(&["tar"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("http"), Web::start());
    let publish = |value| {
        web.write("web/config/a.yml", map("release", value));
        run(web.root(), "tar czf next.tgz web");
        std::fs::rename(web.root().join("next.tgz"), web.root().join("web.tgz")).unwrap();
    };
    publish("1");
    tenant.secret("login", ALICE);
    let http = json!({"url": web.url("private/web.tgz"), "subPath": "web/config", "secretRef": {"name": "login"}});
    let app = tenant.app("web", polling(json!({"http": http})));
    tenant.await_value("release", "1");
    publish("2");
    tenant.await_value("release", "2");
    tenant.synced(&app, 2);
    assert_eq!(web.take_log().iter().filter(|line| line.starts_with("200")).count(), 2);

    std::fs::remove_file(web.root().join("web.tgz")).unwrap();
    tenant.failed(&app, &["web.tgz", "not found"]);
    tenant.delete(&tenant.object("ConfigMap", "release"));
    tenant.await_value("release", "2");
    tenant.failed(&app, &["web.tgz", "not found"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn git_over_http_follows_tags_with_submodules_and_lfs() {
    if !have(&["git", "git-lfs"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("git"), Web::start());
    let [top, lib] = ["top", "lib"].map(|name| Repository::new(&web, name));
    lib.commit(&[("lib.yml", &map("lib", "1"))]);
    top.use_lfs();
    top.git("lfs track large.yml");
    top.add_submodule("lib", "config/lib", "../lib");
    top.commit(&[("config/a.yml", &map("release", "1.0.0")), ("config/large.yml", &map("large", "1"))]);
    top.git("tag v1.0.0");
    tenant.secret("login", ALICE);
    let selection = json!({"semver": {"constraints": "1.x"}});
    let git = json!({"url": web.url("private/top"), "refSelection": selection, "subPath": "config", "secretRef": {"name": "login"}});
    let app = tenant.app("web", polling(json!({"git": git})));
    tenant.succeeded(&app);
    assert_eq!(["release", "lib", "large"].map(|name| tenant.value(name).unwrap()), ["1.0.0", "1", "1"]);

    let commit = top.commit(&[("config/a.yml", &map("release", "1.1.0"))]);
    top.git("tag -a -m Next v1.1.0");
    tenant.await_value("release", "1.1.0");
    assert_mentions(resolved(&tenant.succeeded(&app)), &[&commit, "v1.1.0"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn git_over_ssh_checks_the_host_key() {
    if !have(&["git", "ssh", "sshd", "ssh-keygen"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("ssh"), Web::start());
    let repository = Repository::new(&web, "web");
    repository.commit(&[("a.yml", &map("release", "1"))]);
    let sshd = Server::sshd(web.root(), "AcceptEnv GIT_PROTOCOL");
    let key = read(&web, "client");
    let trust = |file| {
        let known = format!("{} {}", sshd.host.replace("127.0.0.1", "[127.0.0.1]"), read(&web, file));
        tenant.secret("key", &[("ssh-privatekey", &key), ("ssh-knownhosts", &known)])
    };
    trust("client.pub");
    let url = format!("ssh://{}@{}{}", run(web.root(), "id -un"), sshd.host, repository.path.display());
    let app =
        tenant.app("web", from(json!([{"git": {"url": url, "ref": "origin/main", "secretRef": {"name": "key"}}}])));
    tenant.failed(&app, &["is not in ssh-knownhosts"]);
    trust("host.pub");
    tenant.await_value("release", "1");
    assert!(!tenant.controller.log().contains(key.lines().nth(2).unwrap()));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_unknown_ssh_host_is_refused_until_the_line_in_the_message_is_added() {
    if !have(&["git", "ssh", "sshd", "ssh-keygen"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("host-key"), Web::start());
    let repository = Repository::new(&web, "web");
    repository.commit(&[("a.yml", &map("release", "1"))]);
    let sshd = Server::sshd(web.root(), "");
    tenant.secret("key", &[("ssh-privatekey", &read(&web, "client"))]);
    let url = format!("ssh://{}@{}{}", run(web.root(), "id -un"), sshd.host, repository.path.display());
    let app = tenant.app("web", from(json!([{"git": {"url": url, "ref": "main", "secretRef": {"name": "key"}}}])));

    let ended = tenant.wait(&app, "to end", |live| matches!(phase(live), "ReconcileFailed" | "ReconcileSucceeded"));
    assert_eq!((phase(&ended), tenant.value("release")), ("ReconcileFailed", None));
    let (_, line) = description(&ended).split_once("add the line: ").unwrap();
    let offered = format!("{} {}", sshd.host.replace("127.0.0.1", "[127.0.0.1]"), read(&web, "host.pub"));
    assert!(line.len() > 80 && offered.starts_with(line), "{line}");

    tenant.secret("kapp-controller-config", &[("sshKnownHosts", &format!("\u{feff}# git\r\n{line}\r\n"))]);
    tenant.await_value("release", "1");
    tenant.secret("kapp-controller-config", &[("sshKnownHosts", "")]);
    tenant.failed(&app, &["sshKnownHosts", line]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_comes_from_an_index_or_a_registry() {
    if !have(&["helm"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("chart"), Web::start());
    let oci = format!("oci://{}/{}", registry(), tenant.namespace);
    for version in ["1.2.0", "1.3.0", "2.0.0"] {
        package_chart(&web, version);
    }
    run(web.root(), "helm repo index charts");
    run(web.root(), &format!("helm push charts/web-1.2.0.tgz {oci} --plain-http"));
    for (url, version) in [(web.url("charts"), "1.3.0"), (oci, "1.2.0")] {
        let spec = from(json!([{"helmChart": {"name": "web", "version": "^1.2", "repository": {"url": url}}}]));
        let app = tenant.succeeded(&tenant.app("web", merged(spec, json!({"template": [{"helmTemplate": {}}]}))));
        assert_eq!(tenant.value("chart").unwrap(), version);
        assert_mentions(resolved(&app), &[version]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn packages_come_from_git_and_from_an_archive() {
    if !have(&["git", "zip"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("catalog"), Web::start());
    let [first, second] = ["1.0.0", "2.0.0"].map(|version| tenant.package_manifest(version, inline(&map("a", "1"))));
    Repository::new(&web, "catalog").commit(&[("packages/web.yml", &format!("---\n{first}"))]);
    web.write("packages/web.yml", format!("---\n{second}"));
    run(web.root(), "zip -qr catalog.zip packages");
    for (kind, source, package) in [
        ("git", json!({"url": web.url("catalog"), "ref": "origin/main"}), first),
        ("http", json!({"url": web.url("catalog.zip")}), second),
    ] {
        let spec = json!({"spec": {"fetch": {kind: source}}});
        tenant.succeeded(&tenant.apply(&merged(tenant.object("PackageRepository", kind), spec)));
        assert!(tenant.get(&package).is_some(), "{kind}");
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_private_registry_needs_its_ca_and_a_rotated_login_is_used_at_once() {
    if !have(&["docker-registry", "crane", "openssl", "tar"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("private"), Web::start());
    let registry = Server::docker_registry(web.root());
    let url = format!("{}/web:1", registry.host);
    // Returns the Docker config that it pushed with.
    let push = |user: &str, value| {
        web.write("a.yml", map("release", value));
        run(web.root(), "tar cf layer.tar a.yml");
        run(web.root(), &format!("crane auth login {} -u {user} -p wonderland", registry.host));
        run(web.root(), &format!("crane append --insecure -f layer.tar -t {url}"));
        read(&web, "config.json")
    };
    tenant.secret("login", &[(".dockerconfigjson", &push("alice", "1"))]);
    let app = tenant.app("web", from(json!([{"image": {"url": url, "secretRef": {"name": "login"}}}])));
    tenant.failed(&app, &["certificate"]);
    tenant.secret("kapp-controller-config", &[("caCerts", &read(&web, "ca.crt"))]);
    tenant.succeeded(&app);
    assert_eq!(tenant.value("release").unwrap(), "1");

    // The App syncs once an hour, so only the change to the Secret can bring the new content.
    web.write("htpasswd", read(&web, "htpasswd").replace("alice", "bob"));
    tenant.secret("login", &[(".dockerconfigjson", &push("bob", "2"))]);
    tenant.await_value("release", "2");
    assert!(!tenant.controller.log().contains("wonderland"));
}
