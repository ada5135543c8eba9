//! What stands in the way of a move, found before anything changes.

use davit_api::{App, AppSpec, Package, PackageInstall, PackageMetadata, PackageRepository};
use davit_deploy::{Options, Scope};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::title::title;
use super::{Migration, host_keys, packages, plain_http};
use crate::error::Result;
use crate::rights::Right;
use crate::session::Session;
use crate::setup::first_container;

#[derive(Debug, PartialEq)]
pub struct Finding {
    /// Whether it should stop the move.
    pub blocks: bool,
    pub message: String,
}

/// Verb, group and resource, in every namespace.
const RIGHTS: [(&str, &str, &str); 7] = [
    ("create", "apiextensions.k8s.io", "customresourcedefinitions"),
    ("patch", "apiextensions.k8s.io", "customresourcedefinitions"),
    ("delete", "apiregistration.k8s.io", "apiservices"),
    ("patch", "apps", "deployments"),
    ("list", "", "pods"),
    ("*", "data.packaging.carvel.dev", "*"),
    ("create", "", "secrets"),
];

/// The value of one of kapp-controller's flags, given with one dash or two.
fn flag(deployment: &Deployment, name: &str) -> Option<String> {
    let container = first_container(deployment)?;
    let mut words = container.command.iter().chain(&container.args).flatten();
    while let Some(word) = words.next() {
        match word.strip_prefix('-').and_then(|word| word.trim_start_matches('-').strip_prefix(name)) {
            Some("") => return words.next().cloned(),
            Some(rest) if rest.starts_with('=') => return Some(rest[1..].to_owned()),
            _ => {}
        }
    }
    None
}

impl Session {
    pub(super) async fn check(&self, migration: &Migration) -> Result<Vec<Finding>> {
        let mut obstacles = Vec::new();
        for (verb, group, resource) in RIGHTS {
            if !self.may(&Right::in_cluster(verb, group, resource)).await? {
                obstacles.push(format!("you may not {verb} {resource} of group {group:?} in the whole cluster"));
            }
        }
        match &migration.deployment {
            None => obstacles
                .push("no Deployment kapp-controller was found; name it with --deployment, or stop it yourself".into()),
            Some(deployment) => {
                let ours = &self.setup().await?.settings.global_namespace;
                if let Some(theirs) =
                    flag(deployment, "packaging-global-namespace").filter(|it| !it.is_empty() && it != ours)
                {
                    obstacles.push(format!(
                        "kapp-controller's global namespace is {theirs} and davit's is {ours}; set DAVIT_PACKAGING_GLOBAL_NAMESPACE={theirs} on davit's Deployment"
                    ));
                }
                let label =
                    deployment.labels().get("kapp.k14s.io/app").map(|value| format!("kapp.k14s.io/app={value}"));
                let owns = |app: &&Value| {
                    label
                        .as_ref()
                        .is_some_and(|it| app["status"]["deploy"]["kapp"]["associatedResources"]["label"] == *it)
                };
                obstacles.extend(
                    migration.resources.iter().filter(owns).filter(|app| app["spec"]["paused"] != true).map(|app| {
                        format!("{} deploys kapp-controller, and would start it again; pause it first", title(app))
                    }),
                );
            }
        }
        let mut findings: Vec<_> = obstacles.into_iter().map(|message| Finding { blocks: true, message }).collect();
        let converted: Vec<_> = migration.stored.iter().map(packages::converted).collect();
        findings.extend(migration.resources.iter().chain(&converted).flat_map(examine));
        let config = self.config_after(migration).await?;
        findings.extend(self.missing_host_keys(migration, config.as_ref()).await?);
        let listed = host_keys::text(config.as_ref(), "plainHTTPRegistries");
        findings.extend(plain_http::unlisted_registries(migration.resources.iter().chain(&converted), &listed));
        Ok(findings)
    }
}

fn examine(object: &Value) -> Vec<Finding> {
    let kind = object["kind"].as_str().unwrap_or_default();
    let problems = match kind {
        "App" => read::<App>(object, |app| options_problem(&app.spec)),
        "PackageInstall" => read::<PackageInstall>(object, |_| None),
        "PackageRepository" => read::<PackageRepository>(object, |_| None),
        "Package" => read::<Package>(object, |package| {
            package
                .spec
                .version
                .parse::<davit_api::version::Version>()
                .err()
                .map(|error| format!("spec.version: {error}"))
        }),
        _ => read::<PackageMetadata>(object, |_| None),
    };
    let finding = |blocks, text| Finding { blocks, message: format!("{}: {text}", title(object)) };
    // A Package that nothing installs does no harm, and one that is installed shows in its App.
    let blocks = |problem: &String| kind != "Package" || !problem.starts_with(UNSERVED);
    let mut findings: Vec<_> = problems.into_iter().map(|problem| finding(blocks(&problem), problem)).collect();
    let warning = match object["status"]["conditions"][0]["type"].as_str().filter(|_| kind != "PackageInstall") {
        Some("Reconciling" | "Deleting") => Some("a run is under way, which davit will start again"),
        Some("ReconcileFailed" | "DeleteFailed") => Some("it is failing already"),
        _ => None,
    };
    findings.extend(warning.map(|warning| finding(false, warning.to_owned())));
    findings
}

const UNSERVED: &str = "davit does not serve";

fn read<K: DeserializeOwned + Serialize>(object: &Value, problem: impl Fn(&K) -> Option<String>) -> Vec<String> {
    let Ok(typed) = serde_json::from_value::<K>(json!({"metadata": {}, "spec": object["spec"]})) else {
        return vec!["its spec has a value that davit cannot read".to_owned()];
    };
    let lost = lost_fields("spec", &object["spec"], &json!(typed)["spec"]).into_iter();
    lost.map(|path| format!("{UNSERVED} {path}")).chain(problem(&typed)).collect()
}

fn options_problem(spec: &AppSpec) -> Option<String> {
    let kapp = spec.deploy.first()?.kapp.as_ref()?;
    let problem =
        [Scope::Deploy, Scope::Delete, Scope::Inspect].into_iter().find_map(|it| Options::parse(it, kapp, &[]).err());
    problem.map(|error| error.to_string())
}

/// These are left out when empty. Any other `{}` can select something, as a step's kind does.
const MAPS: [&str; 3] = [".inline.paths", ".labels", ".annotations"];

/// The paths in `given` that say something, and that `kept` lacks.
fn lost_fields(path: &str, given: &Value, kept: &Value) -> Vec<String> {
    match given {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::Object(fields) if fields.is_empty() && MAPS.iter().any(|name| path.ends_with(*name)) => Vec::new(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(at, item)| lost_fields(&format!("{path}[{at}]"), item, &kept[at]))
            .collect(),
        _ if kept.is_null() => vec![path.to_owned()],
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| lost_fields(&format!("{path}.{key}"), field, &kept[key])).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_davit_would_drop_or_refuse_blocks_the_move() {
        let template = json!([{"ytt": {"paths": [], "strict": false}}, {"unheardOf": {}}]);
        let spec = json!({"template": template, "deploy": [{"kapp": {"rawOptions": ["--nope=1"]}}]});
        let findings = examine(&json!({"kind": "App", "metadata": {"namespace": "a", "name": "b"}, "spec": spec}));
        assert_eq!(
            findings[0],
            Finding { blocks: true, message: "App a/b: davit does not serve spec.template[1].unheardOf".into() }
        );
        assert!(findings.len() == 2 && findings[1].blocks && findings[1].message.contains("--nope"), "{findings:?}");
    }

    #[test]
    fn an_empty_map_that_davit_knows_is_not_lost() {
        let spec = json!({"fetch": [{"inline": {"paths": {}}}], "template": [{"ytt": {"inline": {"paths": {}}}}]});
        let findings = examine(&json!({"kind": "App", "spec": spec}));
        assert!(findings.is_empty(), "{findings:?}");
    }
}
