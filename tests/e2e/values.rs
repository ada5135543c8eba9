//! An install's values: their sources, defaults and validation.

use crate::harness::*;

const PRINTS_VALUES: &str = "#@ load('@ytt:data', 'data')\n#@ load('@ytt:json', 'json')\n\
    apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata:\n  value: #@ json.encode(data.values)";

fn package(tenant: &Tenant, template: Value, schema: Value) {
    let mut package = tenant.package_manifest("1.0.0", template);
    package["spec"]["valuesSchema"] = json!({"openAPIv3": schema});
    tenant.apply(&package);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_gets_its_defaults_and_writing_one_changes_nothing() {
    let tenant = Tenant::new("values-example");
    tenant.apply_example("values/install.yml");
    let (install, app) = (tenant.object("PackageInstall", "shop"), tenant.object("App", "shop"));
    tenant.succeeded(&install);
    let expected = json!({
        "domain": "shop.example.com", "logLevel": "info", "replicas": 0, "cache": {"enabled": true},
        "ports": [{"number": 8080, "protocol": "TCP"}],
    });
    assert_eq!(tenant.value("shop").unwrap(), expected.to_string());
    let before = tenant.succeeded(&app);
    assert_eq!(before["spec"]["valuesSchema"]["openAPIv3"]["properties"]["domain"], json!({"type": "string"}));

    let runs = || tenant.list(&format!("/apis/davit.dev/v1alpha1/namespaces/{}/appruns", tenant.namespace)).len();
    until("the first run's record", || runs() == 1);
    let version = || tenant.find("ConfigMap", "shop").unwrap()["metadata"]["resourceVersion"].clone();
    let deployed = version();
    tenant.edit(&install, json!({"spec": {"values": [{"inline": expected}]}}));
    let generation = |app: &Value| app["metadata"]["generation"].as_u64();
    tenant.wait(&app, "to sync the new values", |live| {
        generation(live) > generation(&before) && phase(live) == "ReconcileSucceeded"
    });
    stays("one run, and no write", || runs() == 1 && version() == deployed);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn bad_values_warn_or_fail_and_are_never_shown() {
    let tenant = Tenant::new("values-invalid");
    let properties = json!({"level": {"enum": ["info", "warn"]}, "replicas": {"default": 1}});
    package(&tenant, inline(PRINTS_VALUES), json!({"additionalProperties": false, "properties": properties}));
    let set = |values| tenant.secret("values", &[("values.yml", values)]);
    set("{level: hunter2, replcas: 2}");
    let install = tenant.install("1.0.0", json!({"values": [{"secretRef": {"name": "values"}}]}));
    let warned = tenant.succeeded(&install);
    let valid = condition(&warned, "ValuesValid").unwrap();
    assert_eq!([&valid["status"], &valid["reason"]], ["False", "ValuesInvalid"]);
    let problems = ["level: must be one of \"info\", \"warn\"", "replcas: unknown key; did you mean replicas?"];
    assert_mentions(valid["message"].as_str().unwrap(), &problems);
    let app = tenant.find("App", "web").unwrap();
    let events = || [tenant.events(&app), tenant.events(&install)].concat();
    until("an Event", || events().iter().any(|(reason, _)| reason == "ValuesInvalid"));
    let deployed = tenant.value("seen");

    tenant.edit(&install, json!({"spec": {"valuesValidation": "Enforce"}}));
    tenant.failed(&install, &["level: must be one of"]);
    set("{level: hunter2, replicas: 2}");
    let failed = tenant.wait(&install, "to see the new values", |live| {
        phase(live) == "ReconcileFailed" && !live["status"].to_string().contains("replcas")
    });
    assert_eq!(tenant.value("seen"), deployed);
    let shown = format!("{warned} {failed} {} {:?} {}", tenant.get(&app).unwrap(), events(), tenant.controller.log());
    assert!(!shown.contains("hunter2"));

    set("level: warn");
    tenant.await_value("seen", r#"{"level":"warn","replicas":1}"#);
    assert!(condition(&tenant.succeeded(&install), "ValuesValid").is_none_or(|valid| valid["status"] == "True"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controller_can_enforce_and_a_new_schema_takes_effect() {
    let tenant = Tenant::with_flags("values-enforce", &["--values-validation", "Enforce"]);
    package(&tenant, inline(PRINTS_VALUES), json!({"required": ["name"]}));
    let install = tenant.install("1.0.0", json!({}));
    tenant.failed(&install, &["name: is required"]);
    assert_eq!(tenant.value("seen"), None);
    package(&tenant, inline(PRINTS_VALUES), json!({"required": ["name"], "properties": {"name": {"default": "a"}}}));
    tenant.await_value("seen", r#"{"name":"a"}"#);

    // A merge patch would drop the null.
    let set = json!([{"op": "add", "path": "/spec/values", "value": [{"inline": {"name": null}}]}]);
    tenant.request("PATCH", &url_of(&install), "application/json-patch+json", &set).unwrap();
    tenant.await_value("seen", r#"{"name":null}"#);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_are_aimed_at_steps_cue_included() {
    let tenant = Tenant::new("values-aimed");
    let cue = "package a\nin: {first: string, second: string}\n\
               out: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"from-cue\", data: value: in.first + in.second}";
    let template = json!({
        "fetch": [{"inline": {"paths": {"a.cue": cue, "app.yml": PRINTS_VALUES}}}],
        "template": [{"cue": {"inputExpression": "in:", "outputExpression": "out"}}, {"ytt": {"paths": ["-", "app.yml"]}}],
        "deploy": [{"kapp": {}}],
    });
    package(&tenant, template, json!({"required": ["first"], "properties": {"second": {"default": "2"}}}));
    let map = |text| tenant.apply(&merged(tenant.object("ConfigMap", "values"), json!({"data": {"values": text}})));
    map("first: a");
    let values = json!([{"configMapRef": {"name": "values"}, "templateSteps": [0]}, {"inline": {"third": 3}}]);
    let install = tenant.install("1.0.0", json!({"values": values, "valuesValidation": "Enforce"}));
    tenant.succeeded(&install);
    assert_eq!(
        [tenant.value("from-cue").unwrap(), tenant.value("seen").unwrap()],
        ["a2", r#"{"second":"2","third":3}"#]
    );
    map("first: b");
    tenant.await_value("from-cue", "b2");

    tenant.edit(&install, json!({"spec": {"values": [{"inline": {}, "templateSteps": [2]}]}}));
    tenant.failed(&install, &["names template step 2"]);
}
