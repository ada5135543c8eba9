//! Takes a release out of Helm's hands. Two labels on the App's state remember that it was one.

use serde_json::json;

use super::{HelmRelease, SET_ASIDE, find_helm_release, records};
use crate::api::{Api, Resource};
use crate::object::Object;
use crate::state::{Arrival, StateMap};
use crate::{Error, GroupKind, Mode, ObjectRef, Options, Target, names};

const RELEASE: &str = "davit.dev/helm-release";
const STORAGE_NAMESPACE: &str = "davit.dev/helm-storage-namespace";

/// The name of the release and the namespace of its records, if a run that adopted one has succeeded.
fn completed(state: &StateMap) -> Option<(&str, &str)> {
    let (stored, inventory) = (state.stored()?, state.inventory.as_ref()?);
    let is_under_way = inventory.is_empty() || inventory.values().any(|entry| entry.arrival == Some(Arrival::Adopted));
    stored.label(RELEASE).zip(stored.label(STORAGE_NAMESPACE)).filter(|_| !is_under_way)
}

/// Completes the options of a plan that adopts a release, or follows one that did.
pub(crate) async fn prepare(options: &mut Options, state: &StateMap, target: &Target, mode: Mode) -> Result<(), Error> {
    // A label in a Pod template would restart the Pods, at once or at some later change.
    options.labels_templates &= options.adopts.is_none() && state.stored().and_then(|it| it.label(RELEASE)).is_none();
    let Some(adopts) = options.adopts.as_ref().filter(|_| mode != Mode::Repair) else {
        return Ok(());
    };
    // After an adoption, only records that went back to Helm count.
    let Some(release) = find_helm_release(target, &adopts.name, completed(state).is_none()).await? else {
        return Ok(());
    };
    if release.revision != adopts.revision {
        let (name, revision) = (&release.name, release.revision);
        return Err(Error::HelmReleaseInUse(format!("Helm has taken its release {name} to revision {revision}")));
    }
    let labels = [(RELEASE, &release.name), (STORAGE_NAMESPACE, &release.storage_namespace)];
    options.state_labels.extend(labels.map(|(key, value)| (key.to_owned(), value.clone())));
    options.adopted = Some(release.into());
    Ok(())
}

/// Leaves Helm, and Flux, with nothing to upgrade or uninstall. It can be repeated.
pub(crate) async fn set_aside(release: &HelmRelease, target: &Target) -> Result<(), Error> {
    let api = Api::writing_for(target);
    suspend_flux(release, target, &api).await?;
    // The newest goes last, so that Helm never takes an earlier revision for the current one.
    for key in &release.records {
        let resource = Resource::well_known(if key.is(names::SECRET) { names::SECRET } else { names::CONFIG_MAP });
        let patch = json!({"metadata": {"labels": {"owner": SET_ASIDE}}});
        api.merge(&resource, key, &patch).await.map_err(|refusal| refusal.during(format!("set aside {key}")))?;
    }
    Ok(())
}

/// Flux would install the release afresh once its records are gone.
async fn suspend_flux(release: &HelmRelease, target: &Target, api: &Api) -> Result<(), Error> {
    let Some((namespace, name)) = release.flux_owner() else { return Ok(()) };
    let kind = GroupKind { group: "helm.toolkit.fluxcd.io".into(), kind: "HelmRelease".into() };
    let served = target.cluster.discovery().any_version(&kind).await;
    let Some(resource) = served.map_err(|refusal| refusal.during("look up Flux's kind HelmRelease"))? else {
        return Ok(());
    };
    let key = ObjectRef::new(&kind.group, &kind.kind, namespace, name);
    // The account needs no right on one that is gone, or that a person has suspended.
    let seen = target.cluster.observer().get(&resource, &key).await;
    if seen.is_ok_and(|seen| seen.is_none_or(|seen| seen["spec"]["suspend"] == true)) {
        return Ok(());
    }
    match api.merge(&resource, &key, &json!({"spec": {"suspend": true}})).await {
        Err(refusal) if refusal.code != 404 => Err(refusal.during(format!("suspend Flux's {key}"))),
        _ => Ok(()),
    }
}

/// The records that were set aside would keep Helm from ever using the release's name again. After an adoption that
/// did not succeed they stay, since some objects may be in no other list.
pub(crate) async fn delete_records(state: &StateMap, target: &Target) -> Result<(), Error> {
    let Some((name, namespace)) = completed(state) else { return Ok(()) };
    let (api, selector) = (Api::writing_for(target), format!("owner={SET_ASIDE},name={name}"));
    for (resource, record) in records(target.cluster.observer(), namespace, &selector).await? {
        let (key, unchanged) = (resource.key(&record), json!({"resourceVersion": record.resource_version()}));
        match api.delete(&resource, &key, unchanged).await {
            Err(refusal) if refusal.code != 403 => return Err(refusal.during(format!("delete {key}"))),
            _ => {}
        }
    }
    Ok(())
}
