//! What an object keeps whoever owns it: values that the server assigned, or that cannot be taken back.

use serde_json::Value;

use crate::fields::{Ownership, has_key_field};
use crate::names;
use crate::object::{self, Object};

const REPLICAS: &str = "spec.replicas";
const SPEC: &[&str] = &["spec"];
const POD_LABELS: &[&str] = &["spec", "template", "metadata", "labels"];

/// Copies into `target` those of `live` that it does not set and that are not `displaced`. Returns the paths of those
/// that could make way.
pub(super) fn keep(target: &mut Value, live: &Value, displaced: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let has_no_count = live["spec"]["replicas"].is_number() && target["spec"]["replicas"].is_null();
    if has_no_count && !displaced.iter().any(|path| path == REPLICAS) {
        object::set(target, SPEC, "replicas", live["spec"]["replicas"].clone());
        // A custom kind can have an alternative to a count. A workload would only fall back to one Pod.
        kept.extend((!names::is_kubernetes_group(live.group())).then(|| REPLICAS.into()));
    }
    if live.is(names::SERVICE) {
        keep_node_ports(target, live);
    } else if live.is(names::JOB) {
        keep_generated_selector(target, live);
    } else if live.is(names::POD) {
        keep_admitted(target, live);
    }
    kept
}

/// The server keeps them by the name of the port. This keeps them across a new name too.
fn keep_node_ports(target: &mut Value, live: &Value) {
    let spec = &target["spec"];
    if spec["type"] != "NodePort" && (spec["type"] != "LoadBalancer" || spec["allocateLoadBalancerNodePorts"] == false)
    {
        return;
    }
    let asked: Vec<_> = spec["ports"].items().iter().map(|port| port["nodePort"].clone()).collect();
    let ports = target.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter(|port| port["nodePort"].is_null()) {
        let is_same = |old: &&Value| old["port"] == port["port"] && has_key_field(port, "protocol", &old["protocol"]);
        let held = live["spec"]["ports"].items().iter().find(is_same).and_then(|old| old.get("nodePort"));
        if let Some(held) = held.filter(|held| !asked.contains(held)) {
            object::set(port, &[], "nodePort", held.clone());
        }
    }
}

fn keep_generated_selector(target: &mut Value, live: &Value) {
    if live["spec"]["manualSelector"] == true || target["spec"]["manualSelector"] == true {
        return;
    }
    object::set(target, SPEC, "selector", live["spec"]["selector"].clone());
    for key in ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"] {
        if let Some(value) = live["spec"]["template"]["metadata"]["labels"].get(key) {
            object::set(target, POD_LABELS, key, value.clone());
        }
    }
}

/// Admission adds tolerations to the manifest's own list, and a pull policy follows only a Pod's first image.
fn keep_admitted(target: &mut Value, live: &Value) {
    let (mut tolerations, admitted) = (target["spec"]["tolerations"].items().to_vec(), &live["spec"]["tolerations"]);
    let is_same = |a: &Value, b: &Value| a["key"] == b["key"] && a["effect"] == b["effect"];
    let missing = admitted.items().iter().filter(|old| !tolerations.iter().any(|own| is_same(own, old)));
    tolerations.extend(missing.cloned().collect::<Vec<_>>());
    if !tolerations.is_empty() {
        object::set(target, SPEC, "tolerations", tolerations);
    }
    for list in ["containers", "initContainers"] {
        let containers = target.get_mut("spec").and_then(|spec| spec.get_mut(list)?.as_array_mut());
        for container in containers.into_iter().flatten().filter(|container| container["imagePullPolicy"].is_null()) {
            if let Some(old) = live["spec"][list].items().iter().find(|old| old["name"] == container["name"]) {
                object::set(container, &[], "imagePullPolicy", old["imagePullPolicy"].clone());
            }
        }
    }
}

/// An update that leaves out a Service's `ipFamilyPolicy` keeps the old one, so the default has to be spelled out.
pub(super) fn reset_family_policy(target: &mut Value, live: &Value, ownership: &Ownership) {
    let (spec, old) = (&target["spec"], &live["spec"]);
    let is_open = live.is(names::SERVICE)
        && spec["type"] != "ExternalName"
        && spec["ipFamilyPolicy"].is_null()
        && ["ipFamilies", "clusterIPs"].iter().all(|list| spec[list].items().len() < 2);
    let follows_selector = old["clusterIP"] == "None" && old["ipFamilyPolicy"] != "PreferDualStack";
    if is_open && (follows_selector || ownership.was_asked_for(&["spec", "ipFamilyPolicy"])) {
        let needs_both = spec["clusterIP"] == "None" && spec["selector"].entries().next().is_none();
        object::set(target, SPEC, "ipFamilyPolicy", if needs_both { "RequireDualStack" } else { "SingleStack" });
    }
}
