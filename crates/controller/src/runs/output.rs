//! The Secret that holds a run's log and diff.

use davit_api::{App, AppRun};
use davit_model::Failure;
use davit_model::names::derived_name;
use davit_model::text::cut;
use davit_runtime::Raw;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};

use crate::owned_secrets;

const SECRET_TYPE: &str = "davit.dev/run-output";
/// For each key. A Secret holds at most 1 MiB.
const TEXT_LIMIT: usize = 256 * 1024;

pub(crate) struct Output {
    pub log: String,
    pub diff: String,
}

/// With the uid in it, the name is nobody else's.
pub(super) fn name(run: &AppRun) -> String {
    let uid: String = run.uid().unwrap_or_default().chars().take(8).collect();
    derived_name(&run.name_any(), &format!("-output-{uid}"))
}

fn api(client: &Client, run: &AppRun) -> Api<Raw<PartialObjectMeta<Secret>>> {
    Api::namespaced(client.clone(), &run.namespace().unwrap_or_default())
}

pub(super) async fn write(client: &Client, app: &App, run: &AppRun, output: Output) -> Result<(), Failure> {
    let (name, owner_references) = (name(run), Some(run.controller_owner_ref(&()).into_iter().collect()));
    let entry = |(key, text): (&str, String)| (key.to_owned(), ByteString(cut(&text, TEXT_LIMIT).into_bytes()));
    let secret = Secret {
        // The App's label lets its deletion remove these with its other Secrets.
        metadata: ObjectMeta { owner_references, ..owned_secrets::metadata(app, &name) },
        type_: Some(SECRET_TYPE.to_owned()),
        data: Some([("log", output.log), ("diff", output.diff)].map(entry).into()),
        ..Secret::default()
    };
    let written = owned_secrets::write(client, &secret).await;
    written.map_err(|error| Failure::request(format!("store the run's output in Secret {name}"), &error))
}

/// The garbage collector covers a failure.
pub(super) async fn delete(client: &Client, run: &AppRun) {
    let _ = api(client, run).delete(&name(run), &DeleteParams::default()).await;
}
