//! Deploying to another cluster.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_kubeconfig_deploys_repairs_and_deletes_in_another_cluster() {
    let far = PrivateCluster::start();
    far.apply(&object("Namespace", "", "far"));
    let kubeconfig = std::fs::read_to_string(far.dir.join("admin.kubeconfig")).unwrap();

    let tenant = Tenant::new("remote");
    tenant.edit(&tenant.release("1.0.0"), json!({"spec": {"kubernetesVersionSelection": {"constraints": ">=1.20.0"}}}));
    let cluster = json!({"namespace": "far", "kubeconfigSecretRef": {"name": "far"}});
    let install = tenant.install("", json!({"serviceAccountName": null, "cluster": cluster}));
    tenant.failed(&install, &["Secret \"far\" not found"]);
    tenant.secret("far", &[("value", &kubeconfig.replace("    token:", "    tokenFile:"))]);
    tenant.failed(&install, &["tokenFile", "refused"]);
    for (field, value) in
        [("exec", "{apiVersion: client.authentication.k8s.io/v1, command: 'true'}"), ("auth-provider", "{name: oidc}")]
    {
        tenant.secret(
            "far",
            &[("value", &kubeconfig.replace("    token:", &format!("    {field}: {value}\n    token:")))],
        );
        tenant.failed(&install, &[field, "refused"]);
    }
    tenant.secret("far", &[("value", &kubeconfig)]);
    tenant.running(&install, "1.0.0");

    let [deployed, state] = ["release", "web.app"].map(|name| object("ConfigMap", "far", name));
    assert!(far.get(&state).is_some() && tenant.value("release").is_none());
    far.delete(&deployed);
    until("the repair", || far.get(&deployed).is_some());
    // Deleting in the wrong cluster would find nothing, and leave everything.
    tenant.edit(&install, json!({"spec": {"paused": true, "serviceAccountName": "installer"}}));
    tenant.delete(&install);
    tenant.failed(&install, &["Delete failed", "Secret \"far\""]);
    tenant.edit(&install, json!({"spec": {"serviceAccountName": null}}));
    tenant.gone(&install);
    assert_eq!((far.get(&deployed), far.get(&state)), (None, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_app_stays_with_its_cluster_until_it_is_told_to_leave_its_objects() {
    let (far, mut tenant) = (PrivateCluster::start(), Tenant::new("repointed"));
    let namespace = tenant.namespace.clone();
    far.apply(&object("Namespace", "", &namespace));
    let kubeconfig = |cluster: &Cluster, user| std::fs::read_to_string(cluster.dir.join(user)).unwrap();
    let through = |secret| json!({"serviceAccountName": null, "cluster": {"namespace": namespace, "kubeconfigSecretRef": {"name": secret}}});
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: x{{ randAlpha 20 }} } }";
    let chart = json!({"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "templates/a.yaml": template});
    let steps = json!({"fetch": [{"inline": {"paths": chart}}], "template": [{"helmTemplate": {}}]});
    tenant.package("1.0.0", merged(inline(""), steps));
    tenant.secret("far", &[("value", &kubeconfig(&far, "admin.kubeconfig"))]);
    let install = tenant.running(&tenant.install("", through("far")), "1.0.0");
    let [deployed, state] = ["a", "web.app"].map(|name| object("ConfigMap", &namespace, name));
    let first = far.get(&deployed).unwrap();

    // The kubeconfig is replaced, and then the spec is edited.
    tenant.secret("far", &[("value", &kubeconfig(&tenant, "admin.kubeconfig"))]);
    tenant.says(&install, "ClusterChanged", &["Secret \"far\"", "point it back and delete it"]);
    tenant.says(&tenant.install("", json!({})), "ClusterChanged", &["Secret \"far\""]);
    assert_eq!(tenant.value("a"), None);

    // Other credentials in another Secret, and another name for the same server, change nothing.
    tenant.controller.restart();
    tenant.secret("rotated", &[("value", &kubeconfig(&far, "manager.kubeconfig").replace("127.0.0.1", "localhost"))]);
    tenant.succeeded(&tenant.install("", through("rotated")));
    assert_eq!(far.get(&deployed).unwrap(), first);

    // So does a cluster that is rebuilt at the same address.
    tenant.controller.kill();
    [&deployed, &state].iter().for_each(|object| far.delete(object));
    tenant.secret("rotated", &[("value", &kubeconfig(&far, "admin.kubeconfig").replace("127.0.0.1", "localhost"))]);
    tenant.controller.restart();
    until("the objects to be made again", || far.get(&deployed).is_some());

    let refused = tenant.says(&tenant.install("", json!({})), "ClusterChanged", &[]);
    let (annotation, value) = description(&refused).rsplit(' ').next().unwrap().split_once('=').unwrap();
    tenant.succeeded(&tenant.edit(&install, json!({"metadata": {"annotations": {annotation: value}}})));
    assert!(far.get(&deployed).is_some() && tenant.value("a").is_some());
    tenant.says(&tenant.install("", through("rotated")), "ClusterChanged", &["own cluster", "=local"]);
    tenant.remove(&tenant.succeeded(&tenant.install("", json!({}))));
    assert!(far.get(&deployed).is_some() && tenant.value("a").is_none());
}
