//! Wakes what uses a source that was pushed to.
//!
//! A notification reaches one replica, which may be a standby or in another shard. So it is passed on in an annotation
//! of one Secret, whose metadata every replica watches anyway.

mod users;

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_model::Failure;
use davit_model::push::Source;
use davit_runtime::{FIELD_MANAGER, Key, Raw};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::context::Context;

pub(crate) use self::users::Users;

const RELAY: &str = "davit-push-relay";
const SOURCES: &str = "davit.dev/pushed-sources";
const TIME: &str = "davit.dev/pushed-at";

/// Returns how many resources are woken.
pub(crate) async fn announce(context: &Arc<Context>, sources: &BTreeSet<Source>) -> Result<usize, Failure> {
    let count = users::of(context, sources).await.len();
    let names: Vec<_> = sources.iter().map(|source| source.0.as_str()).collect();
    let annotations = json!({SOURCES: names.join(" "), TIME: Timestamp::now().to_string()});
    let relay = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": RELAY, "annotations": annotations}});
    let secrets = Api::<Secret>::namespaced(context.client.clone(), &context.settings.pipeline.system_namespace);
    let written = secrets.patch(RELAY, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(relay)).await;
    written.map(|_| count).map_err(|error| Failure::request("pass the push on", &error))
}

/// Takes each Secret that the watch shows changed.
pub(crate) fn secret_changed(context: &Arc<Context>, secret: &Raw<PartialObjectMeta<Secret>>) {
    let Key { namespace, name } = Key::of(secret);
    if name != RELAY || namespace != context.settings.pipeline.system_namespace || !context.app_queue.is_open() {
        return;
    }
    let Ok(relay) = secret.decode() else { return };
    let names = relay.annotations().get(SOURCES).into_iter().flat_map(|names| names.split(' '));
    let (sources, context) = (names.map(|name| Source(name.to_owned())).collect(), context.clone());
    tokio::spawn(async move {
        let users = users::of(&context, &sources).await;
        if !users.is_empty() {
            context.config().pipeline.fetcher.outdate_requests();
        }
        users.iter().for_each(|user| user.wake(&context));
    });
}
