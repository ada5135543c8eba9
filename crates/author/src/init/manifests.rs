//! A new package from plain manifests. They are copied as they are, and an overlay applies the first values.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::{Start, bundle, scalar, ytt_step};
use crate::files::{self, Files};
use crate::{Error, Result, documents, lock, published, ytt_files};

pub(super) fn read(from: &Path) -> Result<Start> {
    let mut sources = sources(from)?;
    let mut left_out = if from.is_dir() { take_private(&mut sources, from)? } else { Vec::new() };
    let is_bundle = sources.contains_key(lock::PATH);
    if is_bundle || sources.values().any(|content| bundle::is_template(content)) {
        return Ok(Start { left_out, ..bundle::of_templates(sources)? });
    }
    let (mut bundle, mut objects) = (Files::new(), Vec::new());
    for (path, content) in sources {
        let place = if from.is_dir() { from.join(&path) } else { from.to_owned() };
        let refuse = |why: &str| Error::new(format!("{} {why}", place.display()));
        if !ytt_files::is_yaml_or_json(&path) && !ytt_files::holds_manifests(&content) {
            left_out.push((path, "not a manifest"));
            continue;
        }
        let found = documents::parse(&content).map_err(|error| error.within(place.display()))?;
        if path.ends_with("kustomization.yaml")
            || found.iter().any(|object| object["kind"] == "Kustomization" && object["spec"].is_null())
        {
            return Err(refuse("needs kustomize; pipe `kubectl kustomize` into `--from -`"));
        }
        if found.iter().any(|object| !object["apiVersion"].is_string() || !object["kind"].is_string()) {
            return Err(refuse("has a document with no apiVersion or kind, which is not a manifest"));
        }
        // An overlay does not reach into a List.
        let has_list = davit_yaml::parse(&content, &Default::default())?.iter().any(|it| it.get("items").is_some());
        let is_json = path.to_lowercase().ends_with(".json");
        let content = if is_json || has_list { documents::to_yaml(&found)?.into() } else { content };
        let suffix = if path.ends_with(".yml") || path.ends_with(".yaml") { "" } else { ".yml" };
        if bundle.insert(format!("config/manifests/{path}{suffix}"), content).is_some() {
            return Err(refuse("has the name that another file gets; rename one"));
        }
        objects.extend(found);
    }
    if objects.is_empty() {
        return Err(Error::new(format!("{} holds neither manifests nor a Helm chart", from.display())));
    }
    let (schema, overlay) = values_for(&objects)?;
    bundle.extend([("config/schema.yml".into(), schema.into()), ("config/overlay.yml".into(), overlay.into())]);
    Ok(Start { bundle, step: ytt_step("config/"), left_out, ..Start::default() })
}

/// Takes out what a push would leave out. Under its new name and place, a push could no longer tell.
fn take_private(sources: &mut Files, from: &Path) -> Result<Vec<(String, &'static str)>> {
    let top = from.canonicalize().map_err(Error::io("read", from))?;
    let seen_by_git = published::seen_by_git(&top);
    let by_name = |path: &str| path.split('/').find_map(published::by_name);
    let is_seen = |path: &str| seen_by_git.contains(&top.join(path));
    // A folder that git ignores whole, such as a build's output, was named on purpose.
    let is_in_git = sources.keys().any(|path| by_name(path).is_none() && is_seen(path));
    let mut left_out = Vec::new();
    sources.retain(|path, _| {
        let why = by_name(path).or((is_in_git && !is_seen(path)).then_some("ignored by git"));
        let why = why.filter(|_| !path.starts_with(".imgpkg/"));
        left_out.extend(why.map(|why| (path.clone(), why)));
        why.is_none()
    });
    Ok(left_out)
}

fn sources(from: &Path) -> Result<Files> {
    if from.is_dir() {
        return files::read_folder(from);
    }
    let name = from.file_name().and_then(|name| name.to_str());
    let name = name.filter(|name| ytt_files::is_yaml_or_json(name) && !name.starts_with('.'));
    Ok([(name.unwrap_or("manifests.yml").to_owned(), files::read(from)?)].into())
}

/// The schema and the overlay: labels for every object, and `replicas` of each workload that sets it.
fn values_for(objects: &[Value]) -> Result<(String, String)> {
    let mut schema = include_str!("files/overlay-schema.yml").to_owned();
    let mut overlay = include_str!("files/overlay.yml").to_owned();
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        if let (Some(kind @ ("Deployment" | "StatefulSet")), Some(name)) =
            (object["kind"].as_str(), object["metadata"]["name"].as_str())
        {
            workloads.entry(name).or_default().push((kind, object["spec"]["replicas"].as_u64()));
        }
    }
    let mut heading = "replicas:\n";
    for (name, same_name) in workloads {
        let [(kind, Some(replicas))] = same_name[..] else { continue };
        let (key, description) = (scalar(name)?, json!(format!("Number of Pods of the {kind} {name}")));
        let _ = write!(
            schema,
            "{}  #@schema/desc {description}\n  #@schema/validation min=0\n  {key}: {replicas}\n",
            std::mem::take(&mut heading)
        );
        let _ = write!(
            overlay,
            "\n#@overlay/match by=overlay.subset({{\"kind\": \"{kind}\", \"metadata\": {{\"name\": {0}}}}})\n\
             ---\nspec:\n  replicas: #@ data.values.replicas[{0}]\n",
            json!(name)
        );
    }
    Ok((schema, overlay))
}
