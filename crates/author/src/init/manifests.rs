//! A new package from plain manifests. They are copied as they are, and an overlay applies the first values.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::{Start, YTT_STEP, scalar};
use crate::files::{self, Files};
use crate::{Error, Result, documents};

pub(super) fn read(from: &Path) -> Result<Start> {
    let sources = sources(from)?;
    let is_code = |line: &str| davit_yaml::without_bom(line).starts_with("#@");
    if sources.values().any(|content| String::from_utf8_lossy(content).lines().any(is_code)) {
        // These are ytt templates already, with their own values.
        let bundle = sources.into_iter().map(|(path, content)| (format!("config/{path}"), content)).collect();
        return Ok(Start { bundle, step: YTT_STEP, ..Start::default() });
    }
    let (mut bundle, mut objects) = (Files::new(), Vec::new());
    for (path, content) in sources {
        let place = if from.is_dir() { from.join(&path) } else { from.to_owned() };
        let refuse = |why: &str| Error::new(format!("{} {why}", place.display()));
        let Some((_, extension @ ("yml" | "yaml" | "json"))) = path.rsplit_once('.') else { continue };
        let found = documents::parse(&content).map_err(|error| error.within(place.display()))?;
        if path.ends_with("kustomization.yaml")
            || found.iter().any(|object| object["kind"] == "Kustomization" && object["spec"].is_null())
        {
            return Err(refuse("needs kustomize; pipe `kubectl kustomize` into `--from -`"));
        }
        if found.iter().any(|object| !object["apiVersion"].is_string() || !object["kind"].is_string()) {
            return Err(refuse("has a document with no apiVersion or kind, which is not a manifest"));
        }
        // ytt reads no .json file, and an overlay does not reach into a List.
        let has_list = davit_yaml::parse(&content, &Default::default())?.iter().any(|it| it.get("items").is_some());
        let content = if extension == "json" || has_list { documents::to_yaml(&found)?.into() } else { content };
        let suffix = if extension == "json" { ".yml" } else { "" };
        bundle.insert(format!("config/manifests/{path}{suffix}"), content);
        objects.extend(found);
    }
    if objects.is_empty() {
        return Err(Error::new(format!("{} holds neither manifests nor a Helm chart", from.display())));
    }
    let (schema, overlay) = values_for(&objects)?;
    bundle.extend([("config/schema.yml".into(), schema.into()), ("config/overlay.yml".into(), overlay.into())]);
    Ok(Start { bundle, step: YTT_STEP, ..Start::default() })
}

fn sources(from: &Path) -> Result<Files> {
    if from.is_dir() {
        let mut files = files::read_folder(from)?;
        files.retain(|path, _| !path.split('/').any(|part| part.starts_with('.')));
        return Ok(files);
    }
    let name = from.file_name().and_then(|name| name.to_str());
    let name = name.filter(|name| [".yml", ".yaml", ".json"].iter().any(|extension| name.ends_with(extension)));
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
