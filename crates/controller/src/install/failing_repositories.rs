//! Names the repositories that fail, where that may be why an install finds no version.

use davit_api::{PackageInstall, PackageRepository};
use davit_model::conditions::READY;
use davit_model::install::repositories::{fault, with_faults};
use davit_model::schedule::Cause;
use davit_model::{Failure, Reason};
use davit_runtime::{Key, lock};

use crate::context::Context;

const NOT_FOUND: [Reason; 2] = [Reason::PackageNotFound, Reason::NoMatchingVersion];

pub(super) fn explain(context: &Context, install: &PackageInstall, failure: Failure) -> Failure {
    if !NOT_FOUND.contains(&failure.reason) || install.spec.package_ref.is_none() {
        return failure;
    }
    let (home, global) = (Key::of(install).namespace, &context.settings.pipeline.global_namespace);
    let sees_global = !lock(&context.without_global_packages).contains(&home);
    let mut keys = context.repositories.keys();
    keys.retain(|key| key.namespace == home || sees_global && key.namespace == *global);
    keys.sort_by_key(|key| (key.namespace != home, key.name.clone()));
    let faults: Vec<_> = keys.iter().filter_map(|key| fault(&*context.repositories.get(key)?)).collect();
    Failure { message: with_faults(&failure.message, &faults), ..failure }
}

pub(crate) fn wake_those_lacking_packages(
    context: &Context,
    old: Option<&PackageRepository>,
    new: Option<&PackageRepository>,
) {
    let Some(home) = new.or(old).filter(|_| old.and_then(fault) != new.and_then(fault)).map(Key::of) else { return };
    let is_global = home.namespace == context.settings.pipeline.global_namespace;
    for key in context.installs.keys().iter().filter(|key| is_global || key.namespace == home.namespace) {
        let reason =
            || Reason::named(&context.installs.unless_packed(key)?.status.as_ref()?.summary.condition(READY)?.reason);
        if reason().is_some_and(|reason| NOT_FOUND.contains(&reason)) {
            context.install_queue.wake(key, Cause::Changed);
        }
    }
}
