//! Pulling from a cloud's registry as the App's account.

use super::World;
use crate::harness::*;
use crate::sources_servers::programs::{have, run};

const AUDIENCES: [&str; 3] = ["sts.amazonaws.com", "acme.svc.id.goog", "api://AzureADTokenExchange"];

impl World {
    /// A bundle with one ConfigMap `name`. Returns its path and digest, which are the same at every registry.
    fn bundle(&self, name: &str) -> String {
        let content = files(&[("config/a.yml", &stream(&[config_map(name, "1")]))]);
        push_bundle(&format!("{}/{name}:1", self.namespace), &content).replace(&registry(), "")
    }

    fn app_as(&self, name: &str, account: &str, image: &str) -> Value {
        self.app(name, merged(from_bundle(image), json!({"serviceAccountName": account})))
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_registry_takes_the_accounts_identity_and_no_other_account_gets_the_cached_bundle() {
    let world = World::new("identity-pull");
    let images = [0, 1, 2].map(|index| format!("{}{}", world.registries[index], world.bundle(&format!("web{index}"))));
    let apps = [0, 1, 2].map(|index| world.app_as(&format!("web{index}"), "installer", &images[index]));
    let annotations = ["eks.amazonaws.com/role-arn", "iam.gke.io/gcp-service-account", "workload.identity/client-id"];
    for (app, annotation) in apps.iter().zip(annotations) {
        world.failed(app, &["access denied", annotation]);
    }
    assert!(world.state().logins.is_empty());

    world.annotate("installer", json!({"eks.amazonaws.com/audience": "chosen-by-a-package"}));
    (0..3).for_each(|index| world.await_value(&format!("web{index}"), "1"));
    world.annotate("other", json!({}));
    world.annotate("stranger", json!({}));
    for (index, refusal) in ["AccessDenied: Not authorized", "invalid_grant", "invalid_client"].into_iter().enumerate()
    {
        let other = world.app_as(&format!("other{index}"), "other", &images[index]);
        world.failed(&other, &["access denied", "ServiceAccount \"other\"", "not for this account"]);
        let stranger = world.app_as(&format!("stranger{index}"), "stranger", &images[index]);
        world.failed(&stranger, &["ServiceAccount \"stranger\"", refusal]);
    }

    for (index, host) in world.registries.iter().enumerate() {
        let name = format!("more{index}");
        world.succeeded(&world.app_as(&name, "installer", &format!("{host}{}", world.bundle(&name))));
    }
    let mut logins = world.state().logins.clone();
    logins.retain(|login| login.ends_with(" installer"));
    assert!(logins.len() == 3 && AUDIENCES.iter().all(|it| logins.contains(&format!("{it} installer"))), "{logins:?}");

    world.edit(&world.object("ServiceAccount", "installer"), json!({"metadata": {"annotations": null}}));
    world.edit(&apps[0], json!({"spec": {"syncPeriod": "1s"}}));
    world.failed(&apps[0], &["access denied", annotations[0]]);
    world.assert_nothing_leaked();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_token_is_renewed_and_a_revoked_one_is_replaced() {
    let world = World::new("identity-renew");
    world.annotate("installer", json!({}));
    world.bundle("web");
    world.state().lifetime = Some(2);
    let image = format!("{}/{}/web:1", world.registries[0], world.namespace);
    let app = world.succeeded(&world.app("web", merged(from_bundle(&image), json!({"syncPeriod": "1s"}))));
    until("a renewal", || world.state().logins.len() > 1);

    world.state().lifetime = None;
    world.synced(&app, 4);
    world.state().tokens.clear();
    push_bundle(&format!("{}/web:1", world.namespace), &files(&[("config/a.yml", &stream(&[config_map("web", "2")]))]));
    world.await_value("web", "2");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_secret_comes_first_and_public_content_needs_no_identity() {
    let world = World::new("identity-order");
    world.annotate("stranger", json!({}));
    world.secret("login", &[("username", "AWS"), ("password", &world.clouds.issue("ecr", "installer"))]);
    let mut spec = from_bundle(&format!("{}{}", world.registries[0], world.bundle("web")));
    spec["fetch"][0]["imgpkgBundle"]["secretRef"] = json!({"name": "login"});
    world.succeeded(&world.app("web", merged(spec, json!({"serviceAccountName": "stranger"}))));
    world.succeeded(&world.app_as("plain", "stranger", &format!("{}{}", registry(), world.bundle("plain"))));
    assert!(world.state().logins.is_empty());

    world.succeeded(&world.app_as("public", "stranger", &format!("{}{}", world.registries[2], world.bundle("public"))));
    assert_eq!(world.state().logins[0], "api://AzureADTokenExchange stranger");
    world.assert_nothing_leaked();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn repositories_signatures_and_kbld_use_it_too() {
    if !have(&["cosign"]) {
        return;
    }
    let (world, keys) = (World::new("identity-all"), tempfile::tempdir().unwrap());
    let ([ecr, gar, acr], namespace) = (&world.registries, &world.namespace);
    let pinned = world.bundle("image");
    let mut object = config_map("web", "1");
    object["data"]["image"] = format!("{acr}/{namespace}/image:1").into();
    let bundle = push_bundle(&format!("{namespace}/web:1"), &files(&[("config/a.yml", &stream(&[object]))]));
    run(keys.path(), "cosign generate-key-pair");
    run(
        keys.path(),
        &format!("cosign sign -y --tlog-upload=false --use-signing-config=false --key cosign.key {bundle}"),
    );
    world.secret("keys", &[("cosign.pub", &std::fs::read_to_string(keys.path().join("cosign.pub")).unwrap())]);
    let package = world.package_manifest("1.0.0", from_bundle(&bundle.replace(&registry(), ecr)));
    push_bundle(&format!("{namespace}/catalog:1"), &files(&[("packages/web.yml", &format!("---\n{package}"))]));

    let fetch = json!({"imgpkgBundle": {"image": format!("{gar}/{namespace}/catalog:1")}});
    let spec = json!({"spec": {"serviceAccountName": "installer", "fetch": fetch}});
    let repository = world.apply(&merged(world.object("PackageRepository", "catalog"), spec));
    world.failed(&repository, &["access denied"]);
    world.annotate("installer", json!({}));
    world.succeeded(&repository);
    world.running(&world.install("1.0.0", json!({"verify": {"secretRef": {"name": "keys"}}})), "1.0.0");
    assert_eq!(world.find("ConfigMap", "web").unwrap()["data"]["image"], format!("{acr}{pinned}"));

    world.annotate("other", json!({}));
    let same = json!({"image": format!("{acr}/{namespace}/image:1")});
    let spec = merged(
        inline(&stream(&[merged(config_map("tag", "1"), json!({"data": same}))])),
        json!({"template": [{"ytt": {}}, {"kbld": {}}]}),
    );
    world.succeeded(&world.app("first", spec.clone()));
    world.failed(&world.app("second", merged(spec, json!({"serviceAccountName": "other"}))), &["kbld", "denied"]);
    world.assert_nothing_leaked();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_charts_versions_are_listed_as_the_installs_account() {
    if !have(&["helm"]) {
        return;
    }
    let world = World::new("identity-chart");
    Chart::web("1.0.0").push(&world.namespace);
    let repository = Chart::web("1.1.0").push(&world.namespace).replace(&registry(), &world.registries[0]);
    let install = world.install_chart(&repository, "^1.0", json!({}));
    world.failed(&install, &["access denied"]);
    world.annotate("installer", json!({}));
    world.running(&install, "1.1.0");
}
