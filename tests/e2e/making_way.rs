//! A new object that needs something which an object on its way out still holds.

use crate::harness::*;
use crate::keeping::{claim, unawaited};

fn service(name: &str, spec: Value) -> Value {
    merged(object("Service", "", name), json!({"spec": merged(json!({"ports": [{"port": 80}]}), spec)}))
}

fn on_port(name: &str, port: &Value) -> Value {
    service(name, json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}))
}

fn quota(tenant: &Tenant, hard: Value) {
    let quota = tenant.apply(&merged(tenant.object("ResourceQuota", "quota"), json!({"spec": {"hard": hard}})));
    tenant.wait(&quota, "to be counted", |live| live["status"]["used"].is_object());
}

fn ingress(tenant: &Tenant, name: &str, hosts: &[&str]) -> Value {
    let rules: Vec<_> = hosts.iter().map(|host| json!({"host": host})).collect();
    merged(tenant.object("Ingress", name), json!({"apiVersion": "networking.k8s.io/v1", "spec": {"rules": rules}}))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_renamed_service_gets_the_old_ones_port_or_address() {
    let tenant = Tenant::new("way-port");
    let deploy = |service: Value, spec| tenant.app("app", merged(unawaited(&[service]), spec));
    tenant.succeeded(&deploy(service("first", json!({"type": "NodePort"})), json!({})));
    let port = tenant.find("Service", "first").unwrap()["spec"]["ports"][0]["nodePort"].clone();
    let ended =
        |app: &Value| tenant.wait(app, "to end", |live| phase(live) != "Reconciling" && !phase(live).is_empty());
    let app = ended(&deploy(on_port("second", &port), json!({})));
    assert_eq!(phase(&app), "ReconcileSucceeded", "{}", description(&app));
    let second = tenant.find("Service", "second").unwrap();
    assert_eq!((&second["spec"]["ports"][0]["nodePort"], tenant.find("Service", "first")), (&port, None));

    // A manifest that is wrong in another way costs no outage.
    let invalid = merged(on_port("invalid", &port), json!({"spec": {"sessionAffinity": "Sometimes"}}));
    tenant.failed(&deploy(invalid, json!({})), &["Sometimes"]);
    assert_eq!(tenant.get(&second).unwrap()["metadata"]["uid"], second["metadata"]["uid"]);

    // A plan for approval does not fail on it either.
    let third = service("third", json!({"clusterIP": second["spec"]["clusterIP"]}));
    let app = tenant.says(&deploy(third.clone(), json!({"approval": "Manual"})), "AwaitingApproval", &[]);
    assert!(tenant.get(&second).is_some());
    tenant.succeeded(&deploy(
        third,
        json!({"approval": "Manual", "approvedPlan": app["status"]["pendingPlan"]["digest"]}),
    ));
    assert_eq!(tenant.find("Service", "third").unwrap()["spec"]["clusterIP"], second["spec"]["clusterIP"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_old_object_comes_back_if_the_new_one_is_still_refused() {
    let tenant = Tenant::new("way-back");
    quota(&tenant, json!({"services.loadbalancers": "0"}));
    let old = service("old", json!({"type": "NodePort"}));
    tenant.succeeded(&tenant.app("app", unawaited(std::slice::from_ref(&old))));
    let before = tenant.find("Service", "old").unwrap();
    let new =
        merged(on_port("new", &before["spec"]["ports"][0]["nodePort"]), json!({"spec": {"type": "LoadBalancer"}}));
    tenant.failed(&tenant.app("app", unawaited(&[new])), &["exceeded quota"]);
    let after = tenant.wait(&before, "to be back", |_| true);
    assert_eq!(after["spec"], before["spec"]);
    assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
    tenant.remove(&tenant.succeeded(&tenant.app("app", unawaited(&[old]))));
    assert_eq!(tenant.get(&before), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_full_quota_makes_way_but_never_at_the_cost_of_data() {
    let tenant = Tenant::new("way-quota");
    quota(&tenant, json!({"services": "2", "persistentvolumeclaims": "1"}));
    let deploy = |names: [&str; 2], data| {
        tenant.app("app", unawaited(&[service(names[0], json!({})), service(names[1], json!({})), claim(data)]))
    };
    tenant.succeeded(&deploy(["a", "b"], "data"));
    tenant.succeeded(&deploy(["c", "d"], "data"));
    assert_eq!(["a", "b", "c", "d"].map(|name| tenant.find("Service", name).is_some()), [false, false, true, true]);
    tenant.failed(&deploy(["c", "d"], "renamed"), &["exceeded quota"]);
    assert!(tenant.find("PersistentVolumeClaim", "data").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_host_that_admission_keeps_unique_moves_to_the_renamed_ingress() {
    let tenant = Tenant::new("way-host");
    let admission = |kind, spec| {
        let fields = json!({"apiVersion": "admissionregistration.k8s.io/v1", "spec": spec});
        tenant.apply(&merged(object(kind, "", &tenant.namespace), fields))
    };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["ingresses"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}});
    let unique =
        "object.metadata.name == params.metadata.name || object.spec.rules[0].host != params.spec.rules[0].host";
    let policy = json!({
        "paramKind": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"},
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [
            {"expression": "size(object.spec.rules) == 1", "messageExpression": "'only ' + object.spec.rules[0].host"},
            {"expression": unique, "messageExpression": "object.spec.rules[0].host + ' is served elsewhere'"},
        ],
    });
    let params = json!({"selector": {}, "parameterNotFoundAction": "Allow"});
    let binding = json!({"policyName": tenant.namespace, "validationActions": ["Deny"], "paramRef": params});
    // These stay: once a policy is deleted, the server no longer follows its built-in kind of parameters for the next.
    admission("ValidatingAdmissionPolicy", policy);
    admission("ValidatingAdmissionPolicyBinding", binding);
    let deploy = |name, hosts: &[&str]| tenant.app("app", unawaited(&[ingress(&tenant, name, hosts)]));
    tenant.succeeded(&deploy("old", &["shop.example.com"]));
    let (old, probe) = (ingress(&tenant, "old", &[]), ingress(&tenant, "probe", &["shop.example.com"]));
    let url = format!("/apis/networking.k8s.io/v1/namespaces/{}/ingresses?dryRun=All", tenant.namespace);
    let refused = |(_, message): (u16, String)| message.contains("served elsewhere");
    until("the policy to act", || tenant.request("POST", &url, "application/json", &probe).is_err_and(refused));

    let before = tenant.get(&old);
    tenant.failed(&deploy("new", &["shop.example.com", "more.example.com"]), &["only shop.example.com"]);
    assert_eq!(tenant.get(&old), before, "it is not the old one's fault");
    tenant.succeeded(&deploy("new", &["shop.example.com"]));
    assert_eq!(tenant.get(&old), None);
}
