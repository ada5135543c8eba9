//! The objects of an adopted release that the App's render no longer has. An upgrade by Helm would delete them.

use std::collections::HashSet;

use super::HelmRelease;
use crate::api::Api;
use crate::object::Object;
use crate::render::Render;
use crate::state::Found;
use crate::{Error, ObjectRef, Target, names};

/// Only those count whose annotations still name the release, and that no App has.
pub(crate) async fn leftovers(
    release: &HelmRelease,
    wanted: &HashSet<&ObjectRef>,
    target: &Target,
) -> Result<Vec<Found>, Error> {
    let (api, mut seen, mut found) = (Api::new(target.client.clone()), HashSet::new(), Vec::new());
    for object in Render::split(release.objects.clone())?.objects {
        let mut key = ObjectRef::of(&object);
        let served = target.cluster.discovery().any_version(&key.group_kind()).await;
        let served = served.map_err(|refusal| refusal.during(format!("look up the kind {}", key.kind)))?;
        let Some(resource) = served else { continue };
        if !resource.namespaced {
            key.namespace.clear();
        } else if key.namespace.is_empty() {
            key.namespace.clone_from(&release.namespace);
        }
        if !wanted.contains(&key)
            && seen.insert(key.clone())
            && let Some(live) = api.read(&resource, &key).await?
            && live.annotation("meta.helm.sh/release-name") == Some(&release.name)
            && live.annotation("meta.helm.sh/release-namespace") == Some(&release.namespace)
            && live.label(names::APP).is_none()
            && live.label(names::ORPHANED).is_none()
        {
            found.push(Found { key, resource, live });
        }
    }
    Ok(found)
}
