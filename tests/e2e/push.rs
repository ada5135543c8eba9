//! A registry or git host wakes the controller.

use std::process::Command;

use crate::harness::*;
use crate::notifier::signature;
use crate::sources_servers::programs::Server;

const TOKEN: &str = "0123456789abcdef";

fn post(controller: &Controller, sender: &str, header: (&str, &str), body: &str) -> (u16, Value) {
    let request = http().post(format!("http://{}/push/{sender}", controller.address()));
    block_on(async {
        let reply = request.header(header.0, header.1).body(body.to_owned()).send().await.unwrap();
        (reply.status().as_u16(), serde_json::from_str(&reply.text().await.unwrap()).unwrap())
    })
}

fn generic(controller: &Controller, url: &str) -> (u16, Value) {
    let body = json!({"url": url}).to_string();
    post(controller, "generic", ("x-signature", &signature(TOKEN, body.as_bytes())), &body)
}

fn turn_on(tenant: &Tenant, controller: &Controller) {
    tenant.secret("davit-push", &[("token", &format!("{TOKEN}\n")), ("short", "abc")]);
    until("the endpoint to open", || generic(controller, "unused.example/x").0 == 200);
}

fn image(url: &str) -> Value {
    merged(inline(""), json!({"fetch": [{"image": {"url": url}}]}))
}

fn woken(count: usize) -> (u16, Value) {
    (200, json!({"woken": count}))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_real_registrys_notification_reaches_the_leader_through_a_standby() {
    if Command::new("docker-registry").arg("--version").output().is_err() {
        return crate::needs::skip("docker-registry");
    }
    let tenant = Tenant::with_flags("pushed", &["--leader-elect"]);
    until("a leader", || tenant.controller.log().contains("leading"));
    let (standby, scratch) = (tenant.controller.sibling(&[]), tempfile::tempdir().unwrap());
    turn_on(&tenant, &standby);
    let url = format!("http://{}/push/distribution", standby.address());
    let endpoint = json!({"name": "davit", "url": url, "headers": {"Authorization": [format!("Bearer {TOKEN}")]}, "timeout": "5s"});
    let real = Server::start(|host| {
        let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": host}, "notifications": {"endpoints": [endpoint]}});
        std::fs::write(scratch.path().join("registry.yml"), config.to_string()).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "registry.yml"]).current_dir(scratch.path()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    });
    let publish = |name: &str, value: &str| {
        let content = files(&[("a.yml", &stream(&[config_map(name, value)]))]);
        let staged = push_image(&format!("{}/{name}:{value}", tenant.namespace), &content, json!({}));
        let copy =
            Command::new("crane").args(["copy", &staged, &format!("{}/{name}:live", real.host)]).output().unwrap();
        assert!(copy.status.success(), "{}", String::from_utf8_lossy(&copy.stderr));
    };
    let [web, other] = ["web", "other"].map(|name| {
        publish(name, "1");
        until("the registry to tell", || standby.log().matches("Distribution").count() > usize::from(name == "other"));
        tenant.succeeded(&tenant.app(name, image(&format!("{}/{name}:live", real.host))))
    });
    publish("web", "2");
    tenant.await_value("web", "2");
    // The controller's own pulls are reported too, and wake nothing.
    let synced = successes(&tenant.wait(&web, "to finish", |live| successes(live) > successes(&web)));
    stays("nothing syncs", || {
        [&web, &other].map(|app| successes(&tenant.get(app).unwrap())) == [synced, successes(&other)]
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_push_wakes_charts_and_repositories_and_no_pinned_app() {
    let tenant = Tenant::new("push-kinds");
    let controller = &tenant.controller;
    turn_on(&tenant, controller);
    let charts = ChartRepository::of(&[Chart::web("1.0.0")]);
    let install = tenant.running(&tenant.install_chart(&charts.url(), ">=1.0.0", json!({"syncPeriod": "1h"})), "1.0.0");
    charts.publish(&Chart::web("1.1.0"));
    assert_eq!(generic(controller, &charts.url()), woken(1));
    tenant.running(&install, "1.1.0");

    let location = Chart::web("1.2.0").push(&tenant.namespace);
    tenant.running(&tenant.install_chart(&location, ">=1.0.0", json!({"syncPeriod": "1h"})), "1.2.0");
    Chart::web("1.3.0").push(&tenant.namespace);
    let harbor = |url: &str| {
        let event = json!({"type": "PUSH_ARTIFACT", "event_data": {"resources": [{"resource_url": url}]}});
        post(controller, "harbor", ("authorization", TOKEN), &event.to_string())
    };
    assert_eq!(harbor(&format!("{}/web:1.3.0", location.trim_start_matches("oci://"))), woken(1));
    tenant.running(&install, "1.3.0");

    let target = format!("{}/catalog:live", tenant.namespace);
    let offer = |version| {
        let package = merged(tenant.package_manifest(version, inline("")), json!({"metadata": {"namespace": null}}));
        push_image(
            &target,
            &files(&[("packages/p.yml", &stream(&[package])), ("a.yml", &stream(&[config_map("a", "")]))]),
            json!({}),
        )
    };
    let (pinned, url) = (offer("1.0.0"), format!("{}/{target}", registry()));
    tenant
        .succeeded(&tenant.app("pinned", merged(image(&pinned), json!({"template": [{"ytt": {"paths": ["a.yml"]}}]}))));
    let spec = json!({"spec": {"fetch": {"image": {"url": url}}, "syncPeriod": "1h"}});
    tenant.succeeded(&tenant.apply(&merged(tenant.object("PackageRepository", "catalog"), spec)));
    offer("2.0.0");
    assert_eq!(harbor(&url), woken(1));
    until("the new Package", || tenant.get(&tenant.package_manifest("2.0.0", inline(""))).is_some());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_endpoint_is_off_by_default_wants_proof_and_has_limits() {
    let tenant = Tenant::new("push-proof");
    let controller = &tenant.controller;
    assert_eq!(generic(controller, "x").0, 404);
    turn_on(&tenant, controller);
    // It has no files, so a fetch from it fails, but the App uses it all the same.
    let url = format!("http://{}/team/web.git", registry());
    let git = json!({"fetch": [{"git": {"url": url, "ref": "origin/main"}}]});
    tenant.failed(&tenant.app("app", merged(inline(""), git)), &[]);

    let github = json!({"ref": "refs/heads/main", "repository": {"ssh_url": "git@127.0.0.1:team/web.git"}}).to_string();
    let signed =
        |body: &str, key| post(controller, "github", ("x-hub-signature-256", &signature(key, body.as_bytes())), body);
    assert_eq!(signed(&github, TOKEN), woken(1));
    assert_eq!(signed(&github.replace("web", "api"), TOKEN), woken(0));
    let gitlab = json!({"object_kind": "push", "project": {"git_http_url": url}}).to_string();
    assert_eq!(post(controller, "gitlab", ("x-gitlab-token", TOKEN), &gitlab), woken(1));

    assert_eq!([signed(&github, "abc").0, signed("not JSON", "wrong").0, signed("not JSON", TOKEN).0], [401, 401, 400]);
    for sender in ["github", "gitlab", "harbor", "distribution", "generic"] {
        assert_eq!(post(controller, sender, ("x-gitlab-token", "wrong"), &gitlab).0, 401, "{sender}");
    }
    assert_eq!(signed(&" ".repeat((1 << 20) + 1), TOKEN).0, 413);
    std::thread::scope(|scope| {
        let burst: Vec<_> =
            (0..20).map(|_| scope.spawn(|| (0..20).any(|_| generic(controller, "x").0 == 429))).collect();
        assert!(burst.into_iter().filter_map(|sender| sender.join().ok()).filter(|refused| *refused).count() > 0);
    });
    tenant.delete(&tenant.object("Secret", "davit-push"));
    until("the endpoint to close", || generic(controller, "x").0 == 404);
    assert!(!controller.log().contains(TOKEN));
}
