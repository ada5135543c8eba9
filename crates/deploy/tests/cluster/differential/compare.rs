//! Compares a deployed object with a fresh one.

use serde_json::Value;

/// Labels and annotations that davit, the server or Kubernetes' controllers write.
fn is_bookkeeping(key: &str) -> bool {
    ["kapp.k14s.io/", "batch.kubernetes.io/", "autoscaling.alpha.kubernetes.io/c"].iter().any(|it| key.starts_with(it))
        || matches!(key, "app.kubernetes.io/managed-by" | "controller-uid" | "job-name" | "davit.dev/adopted-keys")
        || matches!(key, "deployment.kubernetes.io/revision" | "deprecated.daemonset.template.generation")
}

fn strip_bookkeeping(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, value| {
            strip_bookkeeping(value);
            let is_empty = value.as_object().is_some_and(serde_json::Map::is_empty);
            !(is_bookkeeping(key)
                || is_empty && matches!(key.as_str(), "labels" | "annotations" | "metadata" | "data" | "binaryData"))
        }),
        Value::Array(items) => items.iter_mut().for_each(strip_bookkeeping),
        _ => {}
    }
}

pub fn remove(object: &mut Value, parent: &str, key: &str) {
    object.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.remove(key));
}

/// What is left of an object made from `manifest` without its identity, its status and what was allocated to it.
pub fn essence(object: &Value, manifest: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "", "status");
    let kept = ["labels", "annotations", "finalizers", "ownerReferences"];
    object["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
    strip_bookkeeping(&mut object);
    if object["kind"] == "Service" {
        for key in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
            if let Some(allocated) = object["spec"].get_mut(key).filter(|value| *value != "None") {
                *allocated = "allocated".into();
            }
        }
        // A node port is not given back when a Service stops asking for new ones.
        let may_linger = object["spec"]["allocateLoadBalancerNodePorts"] == false;
        let ports = object["spec"].get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, port) in ports.enumerate().filter(|(_, port)| port["nodePort"].is_number()) {
            match (may_linger, manifest["spec"]["ports"][index]["nodePort"].is_number()) {
                (_, true) => {}
                (true, _) => remove(port, "", "nodePort"),
                _ => port["nodePort"] = "allocated".into(),
            }
        }
    }
    object
}

/// One line for each place where the two differ.
pub fn differences(found: &Value, expected: &Value) -> Vec<String> {
    fn walk(found: Option<&Value>, expected: Option<&Value>, path: &str, lines: &mut Vec<String>) {
        match (found, expected) {
            _ if found == expected => {}
            (Some(Value::Object(a)), Some(Value::Object(b))) => {
                for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                    walk(a.get(key), b.get(key), &format!("{path}.{key}"), lines);
                }
            }
            (Some(Value::Array(a)), Some(Value::Array(b))) if a.len() == b.len() => {
                for (index, (a, b)) in a.iter().zip(b).enumerate() {
                    walk(Some(a), Some(b), &format!("{path}[{index}]"), lines);
                }
            }
            _ => {
                let [found, expected] = [found, expected].map(|it| it.map_or("nothing".into(), Value::to_string));
                lines.push(format!("{path} is {found}, and not {expected}"));
            }
        }
    }
    let mut lines = Vec::new();
    walk(Some(found), Some(expected), "", &mut lines);
    lines
}
