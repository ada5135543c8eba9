//! Empty registry Secrets, for secretgen-controller to fill.

use davit_api::{Content, Reference};
use davit_model::install::placeholder;
use davit_model::{Failure, status_code};
use davit_runtime::{Key, Stored, post_params};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;

use crate::context::Context;
use crate::owned_secrets;

/// Leaves those that exist as they are.
pub(crate) async fn create(
    context: &Context,
    owner: &impl Stored,
    placeholders: impl IntoIterator<Item = Reference>,
) -> Result<(), Failure> {
    let secrets = Api::namespaced(context.client.clone(), &Key::of(owner).namespace);
    for reference in placeholders {
        let (Reference::Secret(name) | Reference::ConfigMap(name)) = &reference;
        let annotations = Some([("secretgen.carvel.dev/image-pull-secret".to_owned(), String::new())].into());
        let Content { secret_type, data } = placeholder();
        let secret = Secret {
            metadata: ObjectMeta { annotations, ..owned_secrets::metadata(owner, name) },
            type_: Some(secret_type),
            data: Some(data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect()),
            ..Secret::default()
        };
        match secrets.create(&post_params(), &secret).await {
            Ok(created) => context.references.written(created),
            Err(error) if status_code(&error) == Some(409) => {}
            Err(error) => return Err(Failure::request(format!("create {reference}"), &error)),
        }
    }
    Ok(())
}
