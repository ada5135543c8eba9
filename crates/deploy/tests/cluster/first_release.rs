//! Objects that the first release wrote, with server-side apply.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use davit_deploy::Mode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::*;
use crate::other_tools::apply_as;

/// The stamp that the first release stored for `live`.
fn stamp(live: &Value) -> u64 {
    fn text(text: &str) -> Vec<u8> {
        [text.as_bytes(), &[0xff]].concat()
    }
    fn tree(node: &Value) -> Vec<u8> {
        let children = node.as_object().unwrap().iter().flat_map(|(name, child)| [text(name), tree(child)].concat());
        [b'{'].into_iter().chain(children).chain([0xfe]).collect()
    }
    let digest = |bytes: Vec<u8>| u64::from_be_bytes(Sha256::digest(bytes)[..8].try_into().unwrap());
    let metadata = &live["metadata"];
    let entry = metadata["managedFields"].as_array().unwrap().iter().find(|entry| entry["manager"] == "davit").unwrap();
    let origin = [&metadata["uid"], &metadata["labels"][APP_LABEL], &entry["time"]];
    let origin = origin.map(|part| text(part.as_str().unwrap_or_default())).concat();
    digest(origin) << 32 | digest(tree(&entry["fieldsV1"])) >> 32
}

/// Gives the only object in the inventory of `app` the entry that the first release would have, had it applied `live`.
pub async fn restamp(lab: &Lab, app: &str, live: &Value) {
    let name = format!("{app}.app");
    let packed = lab.get("configmaps", &name).await["binaryData"]["davit-inventory"].as_str().unwrap().to_owned();
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(packed).unwrap()[..]).read_to_string(&mut text).unwrap();
    let mut inventory: Value = serde_json::from_str(&text).unwrap();
    let entry =
        (0..4).fold(&mut inventory["objects"], |level, _| level.as_object_mut().unwrap().values_mut().next().unwrap());
    *entry = json!({"d": entry["d"], "s": stamp(live)});
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(inventory.to_string().as_bytes()).unwrap();
    let packed = BASE64_STANDARD.encode(packer.finish().unwrap());
    lab.patch("configmaps", &name, json!({"binaryData": {"davit-inventory": packed}})).await;
}

/// Leaves the one object of `yaml` as the first release would have, with a controller that has yet to look at it.
async fn deploy_as_first_release(lab: &mut Lab, plural: &str, yaml: &str) {
    lab.sync(yaml).await;
    let (live, mut body) = (lab.get(plural, "web").await, lab.documents(yaml).remove(0));
    body["metadata"]["labels"] = live["metadata"]["labels"].clone();
    body["metadata"]["annotations"]["kapp.k14s.io/identity"] =
        live["metadata"]["annotations"]["kapp.k14s.io/identity"].clone();
    if plural == "deployments" {
        body["spec"]["selector"] = live["spec"]["selector"].clone();
        body["spec"]["template"]["metadata"]["labels"] = live["spec"]["template"]["metadata"]["labels"].clone();
    }
    lab.remove(plural, "web").await;
    apply_as(lab, "davit", &lab.path(plural, "web"), &body).await.unwrap();
    restamp(lab, "web", &lab.get(plural, "web").await).await;
    lab.restart();
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn they_cost_no_write_until_they_change_and_then_lose_their_stale_defaults() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    let plain = deployment(&[], "replicas: 0,", "");
    let with_account = plain.replace("containers:", "serviceAccountName: own, containers:");
    deploy_as_first_release(&mut lab, "deployments", &with_account).await;
    lab.assert_idle(&with_account).await;

    let yaml = plain.replace("replicas: 0,", "replicas: 0, strategy: {type: Recreate},").replace("web:1", "web:latest");
    lab.sync(&yaml).await;
    assert_eq!(lab.wire.take().len(), 5);
    let spec = lab.get("deployments", "web").await["spec"].clone();
    let pod = &spec["template"]["spec"];
    assert_eq!(
        json!([spec["strategy"], pod["serviceAccountName"], pod["containers"][0]["imagePullPolicy"]]),
        json!([{"type": "Recreate"}, null, "Always"])
    );
    lab.assert_idle(&yaml).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_that_was_added_earlier_is_reported_and_stays_until_the_manifest_changes() {
    let mut lab = Lab::new().await;
    let yaml = cm("web", "1", &[]);
    deploy_as_first_release(&mut lab, "configmaps", &yaml).await;
    lab.patch_as("kubectl-edit", "configmaps", "web", json!({"data": {"early": "x"}})).await;
    let outcome = lab.sync(&yaml).await;
    assert!(!outcome.changed_anything() && outcome.warnings[0].contains("data.early"), "{}", outcome.log);
    assert_eq!(outcome.tolerated[0].fields, ["data.early"]);
    lab.assert_idle(&yaml).await;
    assert!(lab.plan(&yaml, Mode::Preview).await.unwrap().tolerated()[0].contains("data.early"));

    lab.patch_as("kubectl-edit", "configmaps", "web", json!({"data": {"late": "x"}})).await;
    lab.restart();
    assert_eq!(lab.repair(&yaml).await, ["ConfigMap $NS/web: data.late changed by kubectl-edit"]);
    assert_eq!(lab.get("configmaps", "web").await["data"], json!({"key": "1", "early": "x"}));
    assert_eq!(lab.sync(&yaml).await.tolerated.len(), 1);

    assert_eq!(lab.sync(&cm("web", "2", &[])).await.tolerated, []);
    assert_eq!(lab.get("configmaps", "web").await["data"], json!({"key": "2"}));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_that_is_added_later_is_drift() {
    let mut lab = Lab::new().await;
    let yaml = cm("web", "1", &[]);
    deploy_as_first_release(&mut lab, "configmaps", &yaml).await;
    lab.assert_idle(&yaml).await;
    let before = lab.changes();
    lab.patch_as("kubectl-edit", "configmaps", "web", json!({"data": {"late": "x"}})).await;
    eventually("on_change", async || lab.changes() > before).await;
    assert_eq!(lab.repair(&yaml).await.len(), 1);
    assert_eq!(lab.get("configmaps", "web").await["data"], json!({"key": "1"}));
}
