//! Lists a set's targets, as its account. The controller's own watches tell when to list again.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use davit_model::Failure;
use davit_model::rollout::{Target, TargetKind};
use davit_runtime::{Key, lock};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};

use super::Pass;

const PAGE_SIZE: u32 = 500;

/// The targets of each set that this process serves, ordered by kind and object.
#[derive(Default)]
pub(crate) struct Selections(Mutex<HashMap<Key, Arc<[Target]>>>);

impl Selections {
    pub(super) fn forget(&self, set: &Key) {
        lock(&self.0).remove(set);
    }

    /// Whether the set's last list shows the object as `now`. Never while it is listing.
    pub(super) fn agrees(&self, set: &Key, (kind, object): (TargetKind, &str), now: Option<&Target>) -> bool {
        lock(&self.0).get(set).is_some_and(|targets| {
            let found = targets.binary_search_by_key(&(kind, object), |target| (target.kind, target.object.as_str()));
            found.ok().map(|index| &targets[index]) == now
        })
    }
}

impl Pass<'_> {
    pub(super) async fn targets(&self) -> Result<Arc<[Target]>, Failure> {
        if let Some(known) = lock(&self.context.selections.0).get(self.key) {
            return Ok(known.clone());
        }
        let account = self.account().await?;
        let mut targets = self.list::<Namespace>(Api::all(account.clone()), TargetKind::Namespace).await?;
        targets.extend(self.list::<Secret>(Api::namespaced(account, &self.key.namespace), TargetKind::Cluster).await?);
        targets.sort_by(|a, b| (a.kind, &a.object).cmp(&(b.kind, &b.object)));
        let targets = Arc::<[Target]>::from(targets);
        lock(&self.context.selections.0).insert(self.key.clone(), targets.clone());
        Ok(targets)
    }

    async fn list<K>(&self, api: Api<PartialObjectMeta<K>>, kind: TargetKind) -> Result<Vec<Target>, Failure>
    where
        K: Resource<DynamicType = ()> + Clone + Debug,
    {
        let (mut params, mut targets) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
        while kind.selectors(&self.set.spec).next().is_some() {
            let page = api.list(&params).await.map_err(|error| Failure::request("list the targets", &error))?;
            targets.extend(page.items.iter().filter_map(|it| Target::of(&self.set.spec, kind, &it.metadata)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        Ok(targets)
    }
}
