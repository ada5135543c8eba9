//! Empty registry Secrets, for secretgen-controller to fill.

use std::collections::BTreeSet;

use davit_api::{FetchStep, LocalRef, Reference};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;

use crate::context::Context;
use crate::failure::{Failure, status_code};
use crate::names::{Key, derived_name};
use crate::owned_secrets;
use crate::store::{Stored, post_params};

/// Gives each registry step that names no Secret a placeholder, and returns those.
pub(crate) fn assign(steps: &mut [FetchStep], owner: &str) -> BTreeSet<Reference> {
    let mut placeholders = BTreeSet::new();
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, it)| it.image.is_some() || it.imgpkg_bundle.is_some())
    {
        if let Some(slot @ None) = step.secret_ref_slot() {
            let name = derived_name(owner, &format!("-fetch-{index}"));
            placeholders.insert(Reference::Secret(name.clone()));
            *slot = Some(LocalRef { name });
        }
    }
    placeholders
}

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
        let secret = Secret {
            metadata: ObjectMeta { annotations, ..owned_secrets::metadata(owner, name) },
            type_: Some("kubernetes.io/dockerconfigjson".to_owned()),
            data: Some([(".dockerconfigjson".to_owned(), ByteString(br#"{"auths":{}}"#.to_vec()))].into()),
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
