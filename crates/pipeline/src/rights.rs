//! The rights that deploying a render takes, for the command that grants them and the controller that checks them.

use std::collections::BTreeSet;

use davit_api::{AppSpec, InstallRef, OnFailure, Tests};
use davit_deploy::{HelmRelease, Target};
use davit_model::Failure;
use davit_model::chart::Lookup;
use davit_model::rights::{self, Needs, Placement, Right, Rights};

use crate::render::Render;

/// `reads` are installs that the account has to see.
pub async fn needs(render: &Render, spec: &AppSpec, target: &Target, reads: &[InstallRef]) -> Result<Needs, Failure> {
    let decoded = render.clone();
    let mut documents = tokio::task::spawn_blocking(move || decoded.documents()).await.map_err(Failure::internal)??;
    let adopted = match &render.record.adopts {
        Some(adopts) => davit_deploy::find_helm_release(target, &adopts.name, true).await?,
        None => None,
    };
    // What only the release has is pruned.
    for object in adopted.iter().flat_map(|release| &release.objects) {
        let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
        if documents.iter().all(|it| it["kind"] != kind) && target.cluster.plural(version, kind).await?.is_some() {
            documents.push(object.clone());
        }
    }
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
    let needed = |objects: &[_]| rights::needed(objects, &resources, &placement, reads);
    let runs_tests = spec.change.tests == Some(Tests::AfterChange);
    let deployed: Vec<_> = objects.iter().copied().filter(|object| runs_tests || !rights::is_test(object)).collect();
    let mut needs = needed(&deployed)?;
    // Tests that run only for `davit test` hold no change up.
    if deployed.len() < objects.len()
        && let Ok(with_tests) = needed(&objects)
    {
        needs.helpful = with_tests.all();
    }
    adopted.iter().for_each(|release| add_adoption(&mut needs, release));
    Ok(needs)
}

fn add_adoption(needs: &mut Needs, release: &HelmRelease) {
    let scope = Some(release.storage_namespace.clone());
    for record in &release.records {
        let right = |verb| Right::on(verb, "", &format!("{}s", record.kind.to_lowercase()), Some(&record.name));
        let required = needs.required.entry(scope.clone()).or_default();
        ["get", "patch"].into_iter().for_each(|verb| required.insert(right(verb)));
        needs.helpful.entry(scope.clone()).or_default().insert(right("delete"));
    }
    if let Some((namespace, name)) = release.flux_owner() {
        let suspend = Right::on("patch", "helm.toolkit.fluxcd.io", "helmreleases", Some(name));
        needs.helpful.entry(Some(namespace.to_owned())).or_default().insert(suspend);
    }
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
