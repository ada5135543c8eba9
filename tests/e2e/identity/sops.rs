//! Files that the real sops encrypted against the mocks, decrypted as the App's account.

use std::process::Command;

use super::World;
use super::clouds::AUTHOR;
use crate::harness::*;
use crate::sources_servers::programs::have;

const ARN: &str = "arn:aws:kms:eu-west-1:111122223333:key/web";
const RESOURCE: &str = "projects/acme/locations/global/keyRings/web/cryptoKeys/sops";

impl World {
    /// The ConfigMap `name`, encrypted under one entry of `creation_rules`. Whatever sops could ask leads to a mock.
    fn encrypt(&self, name: &str, rule: Value) -> Value {
        let (dir, proxy) = (tempfile::tempdir().unwrap(), format!("http://{}", self.elsewhere.host));
        std::fs::write(dir.path().join(".sops.yaml"), json!({"creation_rules": [rule]}).to_string()).unwrap();
        std::fs::write(dir.path().join("plain.yml"), config_map(name, "hunter2").to_string()).unwrap();
        let environment = [
            ("HTTP_PROXY", &*proxy),
            ("HTTPS_PROXY", &proxy),
            ("SOPS_DISABLE_VERSION_CHECK", "true"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &format!("{}/kms", self.origin)),
            ("AWS_ACCESS_KEY_ID", "ASIAMOCK"),
            ("AWS_SECRET_ACCESS_KEY", &format!("{AUTHOR}/secret")),
            ("AWS_SESSION_TOKEN", AUTHOR),
            ("GCE_METADATA_HOST", self.origin.trim_start_matches("http://")),
            ("SOPS_GCP_KMS_CLIENT_TYPE", "rest"),
            ("SOPS_GCP_KMS_ENDPOINT", &self.origin),
            ("GOOGLE_OAUTH_ACCESS_TOKEN", AUTHOR),
            ("VAULT_TOKEN", AUTHOR),
        ];
        let mut sops = Command::new("sops");
        sops.env_clear().envs(environment).env("HOME", dir.path()).env("PATH", std::env::var_os("PATH").unwrap());
        let output = sops.args(["--encrypt", "plain.yml"]).current_dir(dir.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_saphyr::from_slice(&output.stdout).unwrap()
    }

    fn transit(&self) -> String {
        format!("{}/v1/transit/keys/web", self.origin)
    }

    /// sops cannot be kept from Azure's own hosts, so this moves the data key of a file for Vault to Key Vault.
    fn encrypt_for_azure(&self, name: &str) -> Value {
        let file = self.encrypt(name, json!({"hc_vault_transit_uri": self.transit()}));
        let sealed = file["sops"]["hc_vault"][0]["enc"].as_str().unwrap().trim_start_matches("vault:v1:");
        let enc = self.clouds.encrypt("web/v1", &self.clouds.decrypt("web", sealed).unwrap());
        let entry = json!({"vault_url": self.origin, "name": "web", "version": "v1", "enc": enc});
        merged(file, json!({"sops": {"hc_vault": [], "azure_kv": [entry]}}))
    }

    fn decrypting(&self, name: &str, account: &str, file: &Value) -> Value {
        let fetch = json!([{"inline": {"paths": {"a.sops.yml": file.to_string()}}}]);
        let spec = json!({"serviceAccountName": account, "fetch": fetch, "template": [{"sops": {}}, {"ytt": {}}]});
        self.app(name, merged(inline(""), spec))
    }
}

fn direct_access() -> Value {
    json!({"iam.gke.io/gcp-service-account": null, "davit.dev/gcp-direct-access": "true"})
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_key_service_decrypts_for_the_account_that_may_and_for_no_other() {
    if !have(&["sops"]) {
        return;
    }
    let world = World::new("identity-sops");
    let aws = json!({"key_groups": [{"kms": [{"arn": ARN, "context": {"team": "shop"}}]}]});
    let mut files = [
        ("aws", world.encrypt("aws", aws), "AccessDeniedException: not with <hidden>"),
        ("gcp", world.encrypt("gcp", json!({"gcp_kms": RESOURCE})), "PERMISSION_DENIED"),
        ("azure", world.encrypt_for_azure("azure"), "Forbidden"),
        ("vault", world.encrypt("vault", json!({"hc_vault_transit_uri": world.transit()})), "permission denied"),
    ];
    files[0].1["sops"]["kms"][0]["role"] = "arn:aws:iam::111122223333:role/admin".into();
    for (name, file, _) in &files {
        world.failed(
            &world.decrypting(name, "installer", file),
            &["a.sops.yml", "no service account with the annotation"],
        );
    }
    world.annotate("installer", direct_access());
    world.annotate("other", direct_access());
    for (name, file, refusal) in &files {
        world.await_value(name, "hunter2");
        world.failed(&world.decrypting(&format!("other-{name}"), "other", file), &[refusal]);
    }
    world.state().secrets.push("hunter2".into());
    world.assert_nothing_leaked();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn key_groups_span_services_and_an_idle_sync_asks_none() {
    if !have(&["sops"]) {
        return;
    }
    let world = World::new("identity-groups");
    world.annotate(
        "installer",
        json!({"azure.workload.identity/client-id": null, "iam.gke.io/gcp-service-account": null}),
    );
    let groups =
        json!([{"gcp_kms": [{"resource_id": RESOURCE}]}, {"kms": [{"arn": ARN}]}, {"hc_vault": [world.transit()]}]);
    let two = world.encrypt("web", json!({"key_groups": groups, "shamir_threshold": 2}));
    let app = world.decrypting("web", "installer", &two);
    world.await_value("web", "hunter2");
    world.edit(&app, json!({"spec": {"syncPeriod": "1s"}}));
    world.synced(&app, 2);
    assert_eq!(world.state().decryptions, 2);

    let three = world.encrypt("all", json!({"key_groups": groups, "shamir_threshold": 3}));
    let parts = ["GCP KMS key", "iam.gke.io/gcp-service-account", "open 2 of the 3 key groups"];
    world.failed(&world.decrypting("all", "installer", &three), &parts);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_file_cannot_say_where_a_token_goes() {
    if !have(&["sops"]) {
        return;
    }
    let world = World::new("identity-stray");
    world.annotate("installer", json!({}));
    let file = world.encrypt("web", json!({"hc_vault_transit_uri": world.transit()}));
    let (host, url) = (&world.elsewhere.host, format!("http://{}", world.elsewhere.host));
    let vault = |change| json!({"hc_vault": [merged(file["sops"]["hc_vault"][0].clone(), change)]});
    let azure = json!({"vault_url": url, "name": "web", "version": "v1", "enc": "AA"});
    let gcp = json!({"resource_id": format!("{RESOURCE}/../../x"), "enc": "AA"});
    let aws = json!({"arn": "arn:aws:kms:localhost/:1:key/web", "enc": "AA"});
    let cases = [
        (vault(json!({"vault_address": url})), "lists no such Vault"),
        (vault(json!({"vault_address": format!("{}@{host}", world.origin)})), "lists no such Vault"),
        (vault(json!({"engine_path": "transit/../sys"})), "is not valid"),
        (json!({"hc_vault": [], "azure_kv": [azure]}), "is no Key Vault"),
        (json!({"hc_vault": [], "gcp_kms": [gcp]}), "not the resource id"),
        (json!({"hc_vault": [], "kms": [aws]}), "not the ARN"),
    ];
    for (index, (metadata, refusal)) in cases.into_iter().enumerate() {
        let changed = merged(file.clone(), json!({"sops": metadata}));
        world.failed(&world.decrypting(&format!("web{index}"), "installer", &changed), &[refusal]);
    }
    assert!(world.state().logins.is_empty());

    world.state().vault_redirect = Some(url);
    let app = world.decrypting("web", "installer", &file);
    world.failed(&app, &["307 Temporary Redirect"]);
    world.state().vault_redirect = None;
    world.await_value("web", "hunter2");
    world.assert_nothing_leaked();
}
