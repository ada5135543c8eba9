//! Checks that an object can be made anew, before the old one is deleted.

use serde_json::Value;

use crate::api::{Api, Refusal, Resource, Terms};
use crate::names;
use crate::object::{self, Object};
use crate::server_text::Complaint;

/// Sends the create that will follow as a dry run, while `old` is still there.
pub(crate) async fn try_create(api: &Api, resource: &Resource, body: &Value, old: &Value) -> Result<(), Refusal> {
    let mut body = body.clone();
    if old.is(names::SERVICE) {
        leave_out_held(&mut body, old);
    }
    match api.post(resource, &body, Terms::DRY_RUN).await {
        // The server looks at quotas and at the name last, and the old object takes up both.
        Err(refusal) if refusal.code != 409 && !Complaint::OverQuota.is_in(&refusal.message) => Err(refusal),
        _ => Ok(()),
    }
}

/// The server allocates before it validates, so a port or address that the old Service holds would hide any fault.
fn leave_out_held(service: &mut Value, old: &Value) {
    let (old, Some(spec)) = (&old["spec"], service.get_mut("spec")) else { return };
    if spec["clusterIP"] == old["clusterIP"] && old["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        object::take(spec, &[], "clusterIP");
        object::take(spec, &[], "clusterIPs");
    }
    if spec["type"] != "NodePort" && spec["type"] != "LoadBalancer" {
        return;
    }
    let ports = old["ports"].items().iter().map(|port| &port["nodePort"]);
    let held: Vec<_> = ports.chain([&old["healthCheckNodePort"]]).collect();
    if held.contains(&&spec["healthCheckNodePort"]) && spec["externalTrafficPolicy"] == "Local" {
        object::take(spec, &[], "healthCheckNodePort");
    }
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if held.contains(&&port["nodePort"]) {
            object::take(port, &[], "nodePort");
        }
    }
}
