//! The rights that deploying a render takes, for the command that grants them and the controller that checks them.

use std::collections::BTreeSet;

use davit_api::{AppSpec, InstallRef, OnFailure};
use davit_deploy::Target;
use davit_model::Failure;
use davit_model::chart::Lookup;
use davit_model::rights::{self, Needs, Placement, Rights};

use crate::render::Render;

/// `reads` are installs that the account has to see.
pub async fn needs(render: &Render, spec: &AppSpec, target: &Target, reads: &[InstallRef]) -> Result<Needs, Failure> {
    let decoded = render.clone();
    let documents = tokio::task::spawn_blocking(move || decoded.documents()).await.map_err(Failure::internal)??;
    let objects = rights::objects(&documents);
    let mut resources = rights::defined_by(&objects);
    let kinds =
        objects.iter().filter_map(|it| Some((it["apiVersion"].as_str()?, rights::group_of(it), it["kind"].as_str()?)));
    for (version, group, kind) in kinds.collect::<BTreeSet<_>>() {
        let key = (group.to_owned(), kind.to_owned());
        if !resources.contains_key(&key) {
            resources.extend(target.cluster.plural(version, kind).await?.map(|resource| (key, resource)));
        }
    }
    let placement = Placement {
        home: &target.state_namespace,
        default_namespace: &target.default_namespace,
        kapp: &render.delivery.kapp,
        rolls_back: spec.change.on_failure == Some(OnFailure::Rollback),
    };
    rights::needed(&objects, &resources, &placement, reads)
}

/// Adds what it takes to render a chart that makes these lookups.
pub async fn add_lookups(rights: &mut Rights, lookups: &[Lookup], target: &Target) -> Result<(), Failure> {
    for lookup in lookups {
        if let Some((plural, is_namespaced)) = target.cluster.plural(&lookup.api_version, &lookup.kind).await? {
            rights::add_lookup(rights, lookup, &plural, is_namespaced);
        }
    }
    Ok(())
}
