//! What a chart may learn of its cluster.

use std::time::Duration;

use serde_json::Value;

use crate::api::{Api, Detail};
use crate::{Error, ObjectRef, Target};

/// As long as a request of a deploy may take.
const PATIENCE: Duration = Duration::from_secs(65);

impl Target {
    /// Every served `group/version` and `group/version/Kind`. It is never cached, since a dependency may have just
    /// installed the CRD that a chart asks about.
    pub async fn served_apis(&self) -> Result<(Vec<String>, Vec<String>), Error> {
        if let Ok(Some(served)) = tokio::time::timeout(PATIENCE, self.aggregated_apis()).await {
            return Ok(served);
        }
        let (discovery, failed) = (self.cluster.discovery(), |it: crate::api::Refusal| it.during("list the kinds"));
        let kinds = discovery.api_kinds(Duration::ZERO).await.map_err(failed)?;
        Ok((discovery.api_versions(Duration::MAX).await.map_err(failed)?, kinds))
    }

    /// Takes two requests, and does not wait for a group that is down. `None` where the server lacks it.
    async fn aggregated_apis(&self) -> Option<(Vec<String>, Vec<String>)> {
        let core = self.client.list_core_api_versions_aggregated().await.ok().filter(|it| !it.items.is_empty())?;
        let named = self.client.list_api_groups_aggregated().await.ok().filter(|it| !it.items.is_empty())?;
        let (mut api_versions, mut kinds) = (Vec::new(), Vec::new());
        for group in core.items.into_iter().chain(named.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).filter(|name| !name.is_empty());
            let prefix = name.map(|name| name + "/").unwrap_or_default();
            for version in group.versions {
                let api_version = format!("{prefix}{}", version.version.unwrap_or_default());
                let served = version.resources.into_iter().filter_map(|resource| resource.response_kind?.kind);
                kinds.extend(served.map(|kind| format!("{api_version}/{kind}")));
                api_versions.push(api_version);
            }
        }
        Some((api_versions, kinds))
    }

    /// Gets one object as the App's account, or with no `name` lists them until `found` returns false.
    pub async fn look_up(
        &self,
        (api_version, kind): (&str, &str),
        (namespace, name): (&str, &str),
        mut found: impl FnMut(Value) -> bool,
    ) -> Result<(), Error> {
        let (api, failed) =
            (Api::new(self.client.clone()), |it: crate::api::Refusal| it.during(format!("look up {kind}")));
        let Some(resource) = self.cluster.discovery().resource(api_version, kind).await.map_err(failed)? else {
            return Ok(());
        };
        let namespace = if resource.namespaced { namespace } else { "" };
        if name.is_empty() {
            return match api.visit(&resource, namespace, "", Detail::Whole, found).await {
                Err(refusal) if refusal.code != 404 => Err(failed(refusal)),
                _ => Ok(()),
            };
        }
        if !(resource.namespaced && namespace.is_empty()) {
            let key = ObjectRef::new(&resource.group, kind, namespace, name);
            api.get(&resource, &key).await.map_err(failed)?.into_iter().for_each(|object| _ = found(object));
        }
        Ok(())
    }
}
