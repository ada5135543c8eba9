//! Accounts for everything in the namespace: each object is wanted by the fleet, or is a leak.

use std::collections::BTreeSet;

use crate::fleet::{Fleet, is_versioned};
use crate::harness::*;
use crate::package::{BAD_VERSION, Deployed, LABEL, name_of};
use crate::witness::claimed_version;

/// The objects of one kind that nothing has accounted for yet.
struct Unclaimed(&'static str, Vec<Value>);

impl Unclaimed {
    fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.1.extract_if(.., |object| wanted(object)).collect()
    }

    fn take_named(&mut self, name: &str) -> Result<Value, String> {
        self.take(|object| name_of(object) == name).pop().ok_or_else(|| format!("{}/{name} is missing", self.0))
    }
}

struct Census {
    installs: Unclaimed,
    apps: Unclaimed,
    runs: Unclaimed,
    config_maps: Unclaimed,
    secrets: Unclaimed,
    deployments: Unclaimed,
}

/// Every way in which the cluster differs from what the fleet asked for.
pub fn discrepancies(fleet: &Fleet) -> Vec<String> {
    let list =
        |root, plural| Unclaimed(plural, cluster().list(&format!("{root}/namespaces/{}/{plural}", fleet.namespace)));
    let mut census = Census {
        installs: list("/apis/packaging.carvel.dev/v1alpha1", "packageinstalls"),
        apps: list("/apis/kappctrl.k14s.io/v1alpha1", "apps"),
        runs: list("/apis/davit.dev/v1alpha1", "appruns"),
        config_maps: list("/api/v1", "configmaps"),
        secrets: list("/api/v1", "secrets"),
        deployments: list("/apis/apps/v1", "deployments"),
    };
    let mut problems = Vec::new();
    for (name, version) in fleet.wanted() {
        problems.extend(census.account_for(name, version).err().map(|problem| format!("{name}: {problem}")));
    }
    for (name, uid) in &fleet.bystanders {
        if !census.config_maps.take_named(name).is_ok_and(|live| live["metadata"]["uid"] == *uid) {
            problems.push(format!("the bystander {name} was deleted"));
        }
    }
    census.config_maps.take(|object| name_of(object) == "kube-root-ca.crt");
    census.secrets.take(|secret| secret["metadata"]["ownerReferences"][0]["kind"] == "PackageRepository");
    let Census { installs, apps, runs, config_maps, secrets, deployments } = census;
    for Unclaimed(plural, left) in [installs, apps, runs, config_maps, secrets, deployments] {
        problems
            .extend(left.iter().map(|object| format!("leaked: {plural}/{} {}", name_of(object), description(object))));
    }
    problems
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
}

impl Census {
    fn account_for(&mut self, name: &str, version: &str) -> Result<(), String> {
        let (install, app) = (self.installs.take_named(name)?, self.apps.take_named(name)?);
        let is_labelled = |object: &Value| object["metadata"]["labels"][LABEL] == name;
        let deployed = Deployed {
            config_maps: self.config_maps.take(is_labelled),
            deployments: self.deployments.take(is_labelled),
        };
        let runs = self.runs.take(|run| is_owned_by(run, &app));
        self.secrets.take(|secret| is_owned_by(secret, &install) || runs.iter().any(|run| is_owned_by(secret, run)));
        self.secrets.take_named(&format!("{name}-values"))?;
        self.config_maps.take_named(&format!("{name}.app"))?;
        let renders =
            ["render", "lastGoodRender", "pendingRender"].map(|slot| app["status"][slot]["secrets"].as_array());
        let revisions = app["status"]["revisions"].as_array().into_iter().flatten().map(|it| it["secrets"].as_array());
        for secret in
            renders.into_iter().chain(revisions).flatten().flatten().filter_map(Value::as_str).collect::<BTreeSet<_>>()
        {
            self.secrets.take_named(secret)?;
        }

        let is_as_asked = (phase(&install) == "ReconcileSucceeded") == (version != BAD_VERSION);
        let running = claimed_version(&install).filter(|_| is_as_asked);
        let running = running.ok_or_else(|| format!("wants {version}, and says {:?}", description(&install)))?;
        deployed.compare(name, running, is_versioned(name))?;
        if deployed.config_map(name, "prey").is_none_or(|prey| prey["data"]["value"] != "intact") {
            return Err("drift is not repaired".to_owned());
        }
        if let Some(drifted) = condition(&install, "Drifted").filter(|it| it["reason"] == "RepairFailed") {
            return Err(format!("has no drift, and says {}", drifted["message"]));
        }
        match runs.iter().find(|run| run["status"]["result"].is_null()) {
            Some(run) => Err(format!("AppRun {} never ended", name_of(run))),
            None => Ok(()),
        }
    }
}
