//! What came from a Secret stays out of all that the role `view` can read, wherever a template puts it.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use crate::cli::{exits, operator};
use crate::harness::*;

const FIRST: &str = "swordfish7plover";
const SECOND: &str = "xyzzy9marmalade";

/// Puts the password into a ConfigMap and an env var, as it is and transformed.
const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
#@ load("@ytt:base64", "base64")
#@ pw = data.values.pw
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  value: #@ "postgres://app:" + pw + "@db"
  upper: #@ pw.upper()
  backwards: #@ pw[::-1]
  spelled: #@ "-".join(list(pw.elems()))
  basic0: #@ base64.encode(pw)
  basic1: #@ base64.encode("a" + pw)
  basic2: #@ base64.encode("ab" + pw)
---
apiVersion: v1
kind: PodTemplate
metadata: {name: pod}
template:
  spec:
    containers:
    - name: web
      image: web
      env:
      - name: PASSWORD
        value: #@ pw
"#;

fn spellings(password: &str) -> Vec<String> {
    let spelled = password.chars().map(String::from).collect::<Vec<_>>().join("-");
    let encoded = ["", "a", "ab"].map(|prefix| BASE64_STANDARD.encode(format!("{prefix}{password}"))[4..16].to_owned());
    [password.to_owned(), password.to_uppercase(), password.chars().rev().collect(), spelled]
        .into_iter()
        .chain(encoded)
        .collect()
}

fn set_password(tenant: &Tenant, password: &str) {
    tenant.secret("values", &[("values.yml", &format!("pw: {password}"))]);
}

/// With every option that shows more.
fn talkative(template: &str) -> Value {
    let kapp = json!({
        "rawOptions": ["--diff-changes=true", "--diff-mask=false"],
        "inspect": {"rawOptions": ["--raw=true"]},
    });
    merged(inline(template), json!({"deploy": [{"kapp": kapp}]}))
}

fn with_values(template: &str) -> Value {
    merged(talkative(template), json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}]}))
}

#[track_caller]
fn assert_hidden(tenant: &Tenant, passwords: &[&str]) {
    let kinds = "apps.kappctrl.k14s.io,packageinstalls,appruns,events";
    let mut seen = tenant.kubectl(&["get", kinds, "--namespace", &tenant.namespace, "-o", "json"]);
    for map in tenant.list(&format!("/api/v1/namespaces/{}/configmaps", tenant.namespace)) {
        seen += &if map["metadata"]["name"] == "settings" { &map["metadata"]["annotations"] } else { &map }.to_string();
    }
    seen += &tenant.controller.log();
    for spelling in passwords.iter().flat_map(|password| spellings(password)) {
        let line = seen.lines().find(|line| line.contains(&spelling));
        assert!(line.is_none(), "{spelling} shows in {line:?}");
    }
}

fn stdout(app: &Value) -> &str {
    app["status"]["deploy"]["stdout"].as_str().unwrap_or_default()
}

fn url(password: &str) -> String {
    format!("postgres://app:{password}@db")
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_status_has_the_paths_and_the_history_has_the_values() {
    let tenant = Tenant::new("secrecy-diff");
    set_password(&tenant, FIRST);
    let app = tenant.succeeded(&tenant.app("app", with_values(TEMPLATE)));
    assert_hidden(&tenant, &[FIRST]);
    assert_mentions(app["status"]["inspect"]["stdout"].as_str().unwrap(), &["name: settings", "upper: (hidden)"]);

    set_password(&tenant, SECOND);
    let changed = "~ template.spec.containers[name=web].env[name=PASSWORD].value";
    tenant
        .wait(&app, "to show the change", |live| phase(live) == "ReconcileSucceeded" && stdout(live).contains(changed));
    assert_hidden(&tenant, &[FIRST, SECOND]);
    let desk = operator(&tenant, &tenant.namespace);
    assert_mentions(&desk.run("davit history app --run last"), &[&url(FIRST), &url(SECOND)]);

    // No Secret is read any more, and the live objects still hold what one gave.
    let plain = tenant.succeeded(&tenant.app("app", talkative(&stream(&[config_map("settings", "open")]))));
    assert_mentions(stdout(&plain), &["~ data.value", "- data.upper"]);
    assert_hidden(&tenant, &[FIRST, SECOND]);

    let public = tenant.succeeded(&tenant.app("public", talkative(&stream(&[config_map("public", "in-the-open")]))));
    assert_mentions(stdout(&public), &["value: in-the-open"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_pending_plan_shows_its_values_only_to_those_who_may_read_secrets() {
    let tenant = Tenant::new("secrecy-plan");
    set_password(&tenant, FIRST);
    tenant.package("1.0.0", talkative(TEMPLATE));
    let values = json!({"values": [{"secretRef": {"name": "values"}}]});
    let install = tenant.running(&tenant.install("1.0.0", values), "1.0.0");
    tenant.running(&tenant.edit(&install, json!({"spec": {"approval": "Manual"}})), "1.0.0");
    set_password(&tenant, SECOND);
    let plan = tenant.says(&install, "AwaitingApproval", &[])["status"]["pendingPlan"].clone();
    assert_hidden(&tenant, &[FIRST, SECOND]);
    assert_mentions(plan["diff"].as_str().unwrap(), &["@@ update ConfigMap", "~ data.value"]);

    let desk = operator(&tenant, &tenant.namespace);
    assert_mentions(&exits(&desk, 1, "davit diff web --pending"), &[&url(FIRST), &url(SECOND)]);
    let viewer = operator(&tenant, &tenant.namespace);
    viewer.run(
        "kubectl create serviceaccount viewer
         kubectl create rolebinding viewer --clusterrole davit-view --serviceaccount \
           \"$(kubectl config view --minify -o jsonpath='{..namespace}'):viewer\"
         kubectl config set-credentials viewer --token \"$(kubectl create token viewer)\"
         kubectl config set-context --current --user viewer",
    );
    until("the viewer's role", || viewer.shell("kubectl get pkgi web").output().unwrap().status.success());
    let seen = exits(&viewer, 1, "davit diff web --pending");
    assert!(seen.contains("~ data.value") && !seen.contains(FIRST) && !seen.contains(SECOND), "{seen}");

    assert_mentions(&desk.run("davit approve web --yes"), &[&url(SECOND)]);
    tenant.await_value("settings", &url(SECOND));
    tenant.gone(&tenant.object("Secret", plan["diffSecretName"].as_str().unwrap()));
    assert_hidden(&tenant, &[FIRST, SECOND]);
}

/// Has the API server refuse each ConfigMap `settings` for which `condition` holds, and quote its old and new values.
fn refuse_settings(tenant: &Tenant, condition: &str) {
    let quote = |side| {
        ["value", "upper", "backwards", "spelled", "basic1"].map(|key| format!("{side}.data.{key}")).join(" + ' ' + ")
    };
    let api = json!({"apiVersion": "admissionregistration.k8s.io/v1"});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]});
    let policy = json!({
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}},
        },
        "validations": [
            {"expression": "object.metadata.name != 'probe'"},
            {
                "expression": format!("object.metadata.name != 'settings' || !({condition})"),
                "messageExpression": format!("'no ' + {} + (oldObject == null ? '' : ' after ' + {})", quote("object"), quote("oldObject")),
            },
        ],
    });
    let binding = json!({"policyName": tenant.namespace, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let manifest = merged(merged(object(kind, "", &tenant.namespace), api.clone()), json!({"spec": spec}));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, manifest.to_string()).unwrap();
        tenant.kubectl(&["apply", "-f", file.path().to_str().unwrap()]);
    }
    until("the policy to hold", || tenant.try_apply(&tenant.object("ConfigMap", "probe")).is_err());
}

#[track_caller]
fn fail_a_repair(tenant: &Tenant, app: &Value) {
    refuse_settings(tenant, "true");
    tenant.delete(&tenant.object("ConfigMap", "settings"));
    tenant.wait(app, "to tell of the refusal", |live| live["status"].to_string().contains("denied request: no "));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_refusal_quotes_no_value_on_an_upgrade_or_a_rollback() {
    let tenant = Tenant::new("secrecy-refusal");
    set_password(&tenant, FIRST);
    let app = tenant.succeeded(&tenant.app("app", merged(with_values(TEMPLATE), json!({"onFailure": "Rollback"}))));
    refuse_settings(&tenant, "object.data.upper.startsWith('X')");
    set_password(&tenant, SECOND);
    tenant.says(&app, "RolledBack", &["ConfigMap", "settings"]);
    assert_hidden(&tenant, &[FIRST, SECOND]);

    let label = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: other\n  \
                 labels:\n    a: #@ data.values.pw.upper() + '!'\n";
    let other = tenant.app("other", with_values(label));
    assert_mentions(&tenant.failed(&other, &["ConfigMap"])["status"].to_string(), &["Invalid value", "<hidden>"]);
    assert_hidden(&tenant, &[FIRST, SECOND]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_repair_from_a_stored_render_quotes_no_value() {
    let tenant = Tenant::new("secrecy-repair");
    set_password(&tenant, FIRST);
    let app = tenant.succeeded(&tenant.app("app", with_values(TEMPLATE)));
    fail_a_repair(&tenant, &app);
    assert_hidden(&tenant, &[FIRST]);
}

/// Rewrites the App's render in force and its status as release 0.1.0 kept them.
fn store_as_first_release(tenant: &Tenant, app: &Value, more: Value) {
    let secret = tenant.find("Secret", app["status"]["render"]["secrets"][0].as_str().unwrap()).unwrap();
    let bytes = BASE64_STANDARD.decode(secret["data"]["part"].as_str().unwrap()).unwrap();
    let render: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&bytes[..])).unwrap();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let first = json!({"version": 1, "delivery": render["delivery"], "documents": render["documents"]});
    encoder.write_all(first.to_string().as_bytes()).unwrap();
    let bytes = encoder.finish().unwrap();
    tenant.edit(&secret, json!({"data": {"part": BASE64_STANDARD.encode(&bytes)}}));
    let mut status = more;
    status["readsSecrets"] = Value::Null;
    status["render"] = json!({"checksum": hex::encode(Sha256::digest(&bytes))});
    let url = format!("{}/status", url_of(app));
    tenant.request("PATCH", &url, "application/merge-patch+json", &json!({"status": status})).unwrap();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_the_first_release_stored_does_not_leak() {
    let mut tenant = Tenant::new("secrecy-stored");
    set_password(&tenant, FIRST);
    let app = tenant.succeeded(&tenant.app("app", with_values(TEMPLATE)));
    tenant.succeeded(&tenant.edit(&app, json!({"spec": {"approval": "Manual"}})));
    set_password(&tenant, SECOND);
    let waiting = tenant.says(&app, "AwaitingApproval", &[]);
    tenant.controller.kill();
    let diff = format!("@@ update ConfigMap settings @@\n   3 + value: {SECOND}\n");
    let shown = json!({"pendingPlan": {"diff": diff, "diffSecretName": null}, "deploy": {"stdout": FIRST}});
    store_as_first_release(&tenant, &waiting, shown);
    tenant.controller.restart();

    fail_a_repair(&tenant, &app);
    let live = tenant.wait(&app, "to withhold the diff", |live| live["status"]["readsSecrets"] == true);
    assert_hidden(&tenant, &[FIRST, SECOND]);
    assert_eq!(live["status"]["pendingPlan"]["digest"], waiting["status"]["pendingPlan"]["digest"]);
    assert_mentions(&exits(&operator(&tenant, &tenant.namespace), 1, "davit diff app --pending"), &[SECOND]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_value_from_sops_stays_out_of_the_status() {
    let tenant = Tenant::new("secrecy-sops");
    let (encrypted, steps) = crate::steps::encrypted(&tenant, &config_map("settings", FIRST), "^data$");
    let source = json!({"fetch": [{"inline": {"paths": {"settings.sops.yml": encrypted}}}], "template": steps});
    let app = tenant.succeeded(&tenant.app("app", merged(talkative(""), source)));
    assert_hidden(&tenant, &[FIRST]);
    assert_mentions(stdout(&app), &["/settings @@", "+ data.value"]);
}
