//! Messages about what happens to installs.

use hmac::{Hmac, KeyInit, Mac};

use crate::harness::*;

pub fn signature(key: &str, body: &[u8]) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

fn failing(message: &str) -> Value {
    inline(&format!("#@ load('@ytt:assert', 'assert')\n#@ assert.fail('{message}')\n"))
}

fn working() -> Value {
    inline(&stream(&[config_map("a", "1")]))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_transition_is_one_signed_cloud_event_across_restarts() {
    let (mut tenant, receiver) = (Tenant::new("notices"), Receiver::start());
    let notifier = tenant.notifier(
        "hook",
        &receiver.address(),
        json!({"events": ["Upgraded", "Failed", "Recovered", "RolledBack", "AwaitingApproval", "Drift"]}),
    );
    tenant.secret("hook", &[("address", &format!("\u{feff}{}\r\n", receiver.address())), ("hmacKey", "key\n")]);
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install(">=1.0.0", json!({"syncPeriod": "1s"})), "1.0.0");
    tenant.release("1.1.0");
    let upgraded = receiver.await_text("from 1.0.0 to 1.1.0");
    assert_eq!(upgraded.headers["x-signature"], signature("key", &upgraded.body));
    assert_mentions(upgraded.headers["content-type"].to_str().unwrap(), &["application/cloudevents+json"]);
    let event = upgraded.json();
    assert_eq!([&event["specversion"], &event["type"], &event["data"]["name"]], ["1.0", "dev.davit.upgraded", "web"]);
    assert!(["id", "source", "time"].iter().all(|field| event[field].as_str().is_some_and(|it| !it.is_empty())));

    tenant.package("1.2.0", failing("broken"));
    receiver.await_events(&["Upgraded", "Failed"]);
    // A notice is counted after it is sent, so a crash in between would leave the count one short.
    tenant.wait(&notifier, "to count", |live| live["status"]["sent"] == 2);
    tenant.controller.restart();
    let (app, failures) =
        (tenant.object("App", "web"), |app: &Value| app["status"]["consecutiveReconcileFailures"].as_u64());
    let before = failures(&tenant.get(&app).unwrap()).unwrap();
    tenant.wait(&app, "to fail again", |live| failures(live) > Some(before + 1));
    tenant.release("1.2.0");
    let mut expected = vec!["Upgraded", "Failed", "Upgraded", "Recovered"];
    receiver.await_events(&expected);

    tenant.edit(&install, json!({"spec": {"syncPeriod": "1h", "onFailure": "Rollback"}}));
    tenant.succeeded(&install);
    tenant.delete(&tenant.object("ConfigMap", "release"));
    expected.push("Drift");
    receiver.await_events(&expected);
    assert_mentions(&receiver.await_text("DriftRepaired").json()["data"]["message"].to_string(), &["1"]);

    tenant.package("2.0.0", merged(inline(&stream(&[deployment("never")])), raw_options(&["--wait-timeout=1s"])));
    expected.extend(["Failed", "RolledBack"]);
    receiver.await_events(&expected);

    tenant.edit(&install, json!({"spec": {"approval": "Manual"}}));
    tenant.package("2.1.0", inline(&stream(&[config_map("release", "only-in-the-diff")])));
    let waiting = receiver.await_text("Version 2.1.0 would create 0, update 1").json();
    assert!(waiting["data"]["event"] == "AwaitingApproval" && !waiting.to_string().contains("only-in-the-diff"));
    tenant.wait(&notifier, "to count", |live| live["status"]["sent"] == receiver.posted().len());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_service_gets_its_own_form_and_text_stays_text() {
    let tenant = Tenant::new("formats");
    let [slack, teams, alerts] = [(); 3].map(|()| Receiver::start());
    tenant.secret("team-chat", &[("address", &slack.address())]);
    tenant.apply_example("notifications/notifier.yml");
    tenant.succeeded(&tenant.object("Notifier", "team-chat"));
    tenant.notifier("teams", &teams.address(), json!({"type": "Teams"}));
    tenant.notifier("alerts", &format!("http://user:pass@{}", alerts.host), json!({"type": "Alertmanager"}));
    let labelled = json!({"metadata": {"labels": {"team": "shop"}}});
    tenant.failed(&tenant.app("unselected", failing("other")), &["other"]);
    tenant.succeeded(&tenant.edit(&tenant.app("app", working()), labelled));
    tenant.app("app", failing("<!channel> [a](b)"));

    let message = slack.await_text("channel").json();
    let block = &message["blocks"][0]["text"];
    assert_eq!((&block["type"], slack.posted().len()), (&json!("plain_text"), 1));
    assert_mentions(block["text"].as_str().unwrap(), &["/app failed", "&lt;!channel&gt; [a](b)"]);
    let message = teams.await_text("channel").json();
    assert_eq!(message["attachments"][0]["contentType"], "application/vnd.microsoft.card.adaptive");
    let text = &message["attachments"][0]["content"]["body"].as_array().unwrap().last().unwrap()["inlines"][1];
    assert!(text["type"] == "TextRun" && text["text"].as_str().unwrap().contains("<!channel> [a](b)"), "{message}");

    let firing = alerts.await_text("channel");
    assert_eq!(
        (firing.uri.path(), &firing.headers["authorization"]),
        ("/api/v2/alerts", &"Basic dXNlcjpwYXNz".parse().unwrap())
    );
    tenant.app("app", working());
    let [firing, ended] =
        [firing, alerts.await_text("Ready again")].map(|it| it.json().as_array().unwrap().last().cloned().unwrap());
    assert_eq!((&firing["labels"]["alertname"], &firing["labels"]), (&json!("DavitFailed"), &ended["labels"]));
    assert!(ended["endsAt"].as_str() < firing["endsAt"].as_str());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn delivery_is_retried_waits_as_asked_and_never_shows_the_address() {
    let (mut tenant, receiver) = (Tenant::new("delivery"), Receiver::start());
    let notifier = tenant.notifier("hook", &receiver.address(), json!({}));
    receiver.answer(&[(500, "0"), (429, "600")]);
    tenant.secret("values", &[("v.yml", "password: hunter2hunter2")]);
    let leaking =
        "#@ load('@ytt:assert', 'assert')\n#@ load('@ytt:data', 'data')\n#@ assert.fail(data.values.password)\n";
    let values = json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}]});
    tenant.app("app", merged(inline(leaking), values));
    tenant.says(&notifier, "DeliveryFailed", &["429"]);
    tenant.controller.restart();
    tenant.succeeded(&tenant.app("app", working()));
    tenant.wait(&notifier, "to keep both", |live| live["status"]["pending"][1]["event"] == "Recovered");
    stays("it waits as asked", || receiver.posted().len() == 2);

    // Another address is tried at once. A redirect is a refusal, and holds up nothing.
    receiver.answer(&[(200, "0"), (307, "0")]);
    tenant.secret("hook", &[("address", &format!("{}-2", receiver.address()))]);
    receiver.await_events(&["Failed", "Failed", "Failed", "Recovered"]);
    let live = tenant.says(&notifier, "DeliveryFailed", &["307"]);
    assert_eq!(
        [&live["status"]["sent"], &live["status"]["dropped"], &live["status"]["pending"]],
        [&json!(1), &json!(1), &Value::Null]
    );
    let posted = receiver.posted();
    assert!(posted.len() == 4 && posted[0].body == posted[2].body);
    assert!(!String::from_utf8_lossy(&posted[0].body).contains("hunter2"));

    tenant.secret("hook", &[("address", "ftp://s3cr3t-path")]);
    let invalid = tenant.says(&notifier, "InvalidSpec", &["no http:// or https:// URL"]);
    let shown = format!("{live}{invalid}{:?}{}", tenant.events(&notifier), tenant.controller.log());
    assert!(["s3cr3t", &receiver.host, "private answer"].iter().all(|secret| !shown.contains(secret)));
    assert_mentions(invalid["status"]["lastError"].as_str().unwrap(), &["307"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn replicas_and_shards_tell_once_and_only_within_a_namespace() {
    let mut tenant = Tenant::with_flags("told-once", &["--leader-elect", "--shard-selector", "!shard"]);
    let _others = [tenant.controller.sibling(&[]), tenant.controller.sibling(&["--shard-selector", "shard=b"])];
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    let (own, all) = (Receiver::start(), Receiver::start());
    tenant.failed(&tenant.app("older", failing("older")), &["older"]);
    tenant.notifier("own", &own.address(), json!({}));
    tenant.notifier("all", &all.address(), json!({"allNamespaces": true}));
    let prying = json!({"spec": {"type": "Webhook", "secretRef": {"name": "own"}, "allNamespaces": true}});
    tenant.says(
        &tenant.apply(&merged(object("Notifier", &inner, "prying"), prying)),
        "InvalidSpec",
        &["allNamespaces"],
    );

    let spec = merged(failing("x"), json!({"serviceAccountName": "installer"}));
    tenant.apply(&merged(object("App", &inner, "app"), json!({"spec": spec})));
    all.await_events(&["Failed"]);
    tenant.apply(&merged(tenant.object("App", "app"), json!({"metadata": {"labels": {"shard": "b"}}, "spec": spec})));
    own.await_events(&["Failed"]);
    all.await_events(&["Failed", "Failed"]);
    tenant.controller.terminate();
    tenant.succeeded(&tenant.app("older", working()));
    own.await_events(&["Failed", "Recovered"]);
    all.await_events(&["Failed", "Failed", "Recovered"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_cluster_without_the_crd_is_served_and_can_get_it_later() {
    let cluster = PrivateCluster::start();
    cluster.run("install");
    cluster.kubectl(&["delete", "crd", "notifiers.davit.dev"]);
    let (tenant, receiver) = (Tenant::on(&cluster, "no-crd", &[]), Receiver::start());
    tenant.succeeded(&tenant.app("app", working()));
    cluster.run("install");
    tenant.notifier("hook", &receiver.address(), json!({}));
    tenant.app("app", failing("x"));
    receiver.await_events(&["Failed"]);
    cluster.kubectl(&["delete", "crd", "notifiers.davit.dev"]);
    tenant.succeeded(&tenant.app("app", working()));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_newer_version_and_a_withdrawal_are_each_told_once() {
    let (mut tenant, receiver) = (Tenant::new("versions-told"), Receiver::start());
    tenant.notifier("hook", &receiver.address(), json!({}));
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install("1.x", json!({})), "1.0.0");
    tenant.release("2.0.0");
    assert_eq!(receiver.await_text("outside the constraints").json()["data"]["version"], "2.0.0");
    tenant.controller.restart();
    let package = tenant.release("1.1.0");
    tenant.running(&install, "1.1.0");
    tenant.edit(&package, json!({"spec": {"withdrawn": "it loses data"}}));
    receiver.await_text("it loses data");
    receiver.await_events(&["NewerVersion", "Upgraded", "VersionWithdrawn"]);
}
