//! What the server's refusal of a write means.

use crate::api::Refusal;
use crate::object::Object;
use crate::redact::Redactor;
use crate::render::Desired;
use crate::server_text::Complaint;
use crate::{Action, Error, Target};

pub(crate) async fn explain_refusal(
    mut refusal: Refusal,
    desired: &Desired,
    action: Action,
    target: &Target,
    redactor: &Redactor,
) -> Error {
    let Desired { key, resource, body, .. } = desired;
    if refusal.code == 404 {
        let discovery = target.cluster.discovery();
        discovery.invalidate(resource);
        if let Ok(None) = discovery.resource(body.api_version(), &key.kind).await {
            return Error::UnknownKind { object: key.clone().into(), api_version: body.api_version().into() };
        }
    }
    let immutable = action == Action::Update && refusal.code == 422 && Complaint::Immutable.is_in(&refusal.message);
    let verb = if action == Action::Create { "create" } else { "update" };
    refusal.message = redactor.clean_about(body, &refusal.message);
    let mut error = refusal.during(format!("{verb} {}", redactor.clean(&key.to_string())));
    if let (true, Error::Request { message, .. }) = (immutable, &mut error) {
        message.push_str(
            "\nTo have it deleted and made anew, annotate it kapp.k14s.io/update-strategy=fallback-on-replace.",
        );
    }
    error
}
