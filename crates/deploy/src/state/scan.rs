//! Finds an App's objects by their label.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::api::{Api, Detail, Resource};
use crate::object::Object;
use crate::target::CLUSTER_SCOPE;
use crate::{Cluster, Error, Footprint, GroupKind, ObjectRef};

pub(crate) struct Found {
    pub key: ObjectRef,
    pub resource: Arc<Resource>,
    pub live: Value,
}

#[derive(Default)]
pub(crate) struct Scan {
    /// Everything that carries the label, whoever made it.
    pub found: Vec<Found>,
    /// The kinds that could not be listed anywhere, and why.
    pub unlisted: Vec<(GroupKind, Error)>,
}

pub(crate) struct Search<'a> {
    pub cluster: &'a Cluster,
    pub api: &'a Api,
    pub footprint: &'a Footprint,
    pub detail: Detail,
    /// Do not try the whole cluster first.
    pub by_namespace: bool,
}

impl Search<'_> {
    pub(crate) async fn run(&self) -> Result<Scan, Error> {
        let kinds: Vec<_> = self.footprint.group_kinds.iter().map(|kind| self.one_kind(kind)).collect();
        let parts: Vec<Scan> = stream::iter(kinds).buffered(10).try_collect().await?;
        let mut all = Scan::default();
        for part in parts {
            all.found.extend(part.found);
            all.unlisted.extend(part.unlisted);
        }
        // Some objects are served under two groups. The one that their identity names comes first.
        all.found.sort_by_key(|found| !found.key.was_deployed(&found.live, &self.footprint.label_value));
        let mut uids = HashSet::new();
        all.found.retain(|found| found.live.uid().is_empty() || uids.insert(found.live.uid().to_owned()));
        Ok(all)
    }

    async fn one_kind(&self, kind: &GroupKind) -> Result<Scan, Error> {
        let unlisted = |error| Scan { found: Vec::new(), unlisted: vec![(kind.clone(), error)] };
        let resource = match self.cluster.discovery().any_version(kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) => return Ok(Scan::default()),
            Err(refusal) => return Ok(unlisted(refusal.during(format!("look up the kind {}", kind.kind)))),
        };
        let selector = self.footprint.selector();
        let namespaces = self.footprint.namespaces.iter().filter(|ns| resource.namespaced && *ns != CLUSTER_SCOPE);
        let everywhere = (!self.by_namespace || !resource.namespaced).then_some("");
        let scopes: Vec<&str> = everywhere.into_iter().chain(namespaces.map(String::as_str)).collect();
        let (mut found, mut denial, mut listed) = (Vec::new(), None, false);
        for scope in scopes {
            match self.api.list(&resource, scope, &selector, self.detail).await {
                Ok(items) => {
                    let keyed = |live| Found { key: resource.key(&live), resource: resource.clone(), live };
                    found.extend(items.into_iter().map(keyed));
                    listed = true;
                    if scope.is_empty() {
                        break;
                    }
                }
                Err(refusal) if refusal.code == 404 => return Ok(Scan::default()),
                Err(refusal) => {
                    let code = refusal.code;
                    let error = refusal.during(format!("list {}", resource.plural));
                    match code {
                        403 | 405 => denial = Some(error),
                        503 => return Ok(unlisted(error)),
                        _ => return Err(error),
                    }
                }
            }
        }
        Ok(denial.filter(|_| !listed).map_or(Scan { found, unlisted: Vec::new() }, unlisted))
    }
}

impl Scan {
    /// Fails if one of the `required` kinds could not be listed, since objects of that kind would be lost track of.
    pub(crate) fn require(&self, required: &[GroupKind], ignore_failing_apis: bool) -> Result<(), Error> {
        let matters = |(kind, error): &&(GroupKind, Error)| {
            required.contains(kind) && !(ignore_failing_apis && error.status_code() == Some(503))
        };
        self.unlisted.iter().find(matters).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}
