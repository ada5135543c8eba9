//! InstallSet: one install in many namespaces or clusters, changed in stages.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::exactly_one_of;
use crate::{
    Approval, Available, GoDuration, HasStatus, InstallValues, LabelSelector, PackageInstallSpec, Sighting, Summary,
    Timestamp,
};

/// The stage of the targets that match no other.
pub const LAST_STAGE: &str = "rest";

fn count_or_percentage(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^(100|[1-9]?[0-9])%$"})
}

wire_structs! {
    /// What to install, where, and in which order.
    #[derive(CustomResource)]
    #[kube(
        group = "davit.dev", version = "v1alpha1", kind = "InstallSet", namespaced,
        status = "InstallSetStatus", derive = "Default", derive = "PartialEq",
        doc = "An InstallSet keeps a PackageInstall for each of many namespaces or clusters, and changes them in stages.",
        printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
        printcolumn(name = "Stage", type_ = "string", json_path = ".status.stage"),
        printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updated"),
        printcolumn(name = "Available", type_ = "integer", json_path = ".status.ready",
            description = "Targets whose install is Ready"),
        printcolumn(name = "Total", type_ = "integer", json_path = ".status.total"),
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.friendlyDescription"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    #[schemars(extend("required" = ["serviceAccountName", "targets", "template"]))]
    pub struct InstallSetSpec {
        /// Service account in this namespace that lists the targets, reads the values and writes the installs.
        pub service_account_name: String,
        /// Where the installs go.
        #[schemars(length(min = 1, max = 16))]
        pub targets: Vec<TargetGroup>,
        /// The PackageInstall of each target. Its Secrets and ConfigMaps of values are in this namespace. In inline
        /// values, $(target.name) and $(target.labels.KEY) stand for the target's name and labels.
        pub template: InstallTemplate,
        /// Further values for some targets. Every entry that matches counts, in order.
        #[schemars(length(max = 64))]
        pub overrides: Vec<ValuesOverride>,
        /// A target belongs to the first that matches it. The others form a last stage, named rest.
        #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
            "rule": "self.all(stage, stage.name != 'rest' && self.exists_one(other, other.name == stage.name))",
            "message": "each stage needs a name of its own, other than rest",
        }]))]
        pub stages: Vec<RolloutStage>,
        /// What follows a failure. Halt changes no further target until it is over. Rollback returns every changed
        /// target to the last revision that completed. Default: Halt.
        pub on_failure: Option<OnRolloutFailure>,
        /// Deletes the install of a target that no longer matches. Without it, the install stays and is reported.
        pub prune: bool,
        /// Writes no install, and starts no stage.
        pub paused: bool,
        /// Lets one stage with approval: Manual start, in one revision.
        pub approved: Option<StageApproval>,
        /// The status.rollout.revision.id to take back. Its targets return to the revision that completed before it.
        #[schemars(length(max = 64))]
        pub undo_revision: String,
    }

    /// Namespaces, or clusters. Set exactly one.
    #[schemars(extend("x-kubernetes-validations" = exactly_one_of(&["namespaces", "clusters"])))]
    pub struct TargetGroup {
        /// Namespaces of this cluster. Each gets an install with the set's name.
        pub namespaces: Option<TargetSelector>,
        /// Secrets in this namespace that hold a kubeconfig. Each gets an install here, named SET-CLUSTER.
        pub clusters: Option<TargetSelector>,
    }

    /// Chooses targets by their labels.
    pub struct TargetSelector {
        /// The labels of the namespaces, or of the Secrets.
        pub selector: LabelSelector,
    }

    /// A PackageInstall without a name.
    pub struct InstallTemplate {
        /// Its labels and annotations.
        pub metadata: Option<TemplateMetadata>,
        /// Its spec. The set selects one version from the range, under spec.upgrades, and pins it in each install.
        pub spec: PackageInstallSpec,
    }

    /// Labels and annotations.
    pub struct TemplateMetadata {
        /// Labels for each install.
        pub labels: BTreeMap<String, String>,
        /// Annotations for each install.
        pub annotations: BTreeMap<String, String>,
    }

    /// Further values for some targets.
    pub struct ValuesOverride {
        /// The labels of those targets.
        pub selector: LabelSelector,
        /// They come after the template's, and so win over them.
        pub values: Vec<InstallValues>,
    }

    /// Targets that change together.
    pub struct RolloutStage {
        /// Its name.
        #[serde_with(skip_apply)]
        #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
        pub name: String,
        /// The labels of its targets. Default: all that no earlier stage has.
        pub selector: Option<LabelSelector>,
        /// How long all its installs must have been Ready before the next stage starts. Default: 0s.
        pub soak: Option<GoDuration>,
        /// How many of its installs may be changing or failed at once: a number, or a percentage that is rounded down.
        /// At least 1. Default: 25%.
        #[schemars(schema_with = "count_or_percentage")]
        pub max_unavailable: Option<IntOrString>,
        /// How many unreachable clusters it may leave behind: a number, or a percentage that is rounded down. Default: 0.
        #[schemars(schema_with = "count_or_percentage")]
        pub tolerate_unreachable: Option<IntOrString>,
        /// Manual starts the stage only once spec.approved names it. Default: Automatic.
        pub approval: Option<Approval>,
    }

    /// Names a stage of one revision.
    #[schemars(extend("required" = ["revision", "stage"]))]
    pub struct StageApproval {
        /// The status.rollout.revision.id.
        pub revision: String,
        /// The name of the stage.
        pub stage: String,
    }

    /// How far the rollout is. It has no entry for each target.
    pub struct InstallSetStatus {
        #[serde(flatten)]
        pub summary: Summary,
        /// The version that the targets are being brought to.
        pub version: String,
        /// The stage that the rollout is at. Empty once it has ended.
        pub stage: String,
        #[serde(flatten)]
        pub counts: TargetCounts,
        /// Each stage, in order.
        pub stages: Vec<StageStatus>,
        /// The first ten targets that failed, cannot be written or cannot be reached.
        pub problems: Vec<TargetProblem>,
        /// Installs of this set whose target no longer matches.
        #[serde(default)]
        pub unmatched: i64,
        /// The first ten of them.
        pub unmatched_installs: Vec<String>,
        /// What the next step is decided from.
        pub rollout: Option<Rollout>,
        /// The newest versions on offer, and why the set does not take them.
        pub available: Option<Available>,
        /// When each version that waits for its minimum age was first seen.
        pub sightings: Vec<Sighting>,
    }

    /// Numbers of targets.
    pub struct TargetCounts {
        /// All targets.
        #[serde(default)]
        pub total: i64,
        /// Those whose install is as this revision wants it.
        #[serde(default)]
        pub updated: i64,
        /// Those whose install is Ready, at any revision.
        #[serde(default)]
        pub ready: i64,
        /// Those whose install failed, or cannot be written.
        #[serde(default)]
        pub failed: i64,
        /// Clusters that do not answer.
        #[serde(default)]
        pub unreachable: i64,
    }

    /// The targets of one stage.
    pub struct StageStatus {
        /// Its name.
        pub name: String,
        #[serde(flatten)]
        pub counts: TargetCounts,
    }

    /// What is wrong with one target.
    pub struct TargetProblem {
        /// Such as namespace shop, or cluster eu-1.
        pub target: String,
        /// Its install, as NAMESPACE/NAME.
        pub install: String,
        /// The cause, as one CamelCase word.
        pub reason: String,
        /// The cause, for people.
        pub message: String,
    }

    /// The state of a rollout.
    pub struct Rollout {
        /// Progressing, Complete, RollingBack or RolledBack.
        pub phase: RolloutPhase,
        /// The newest revision.
        pub revision: SetRevision,
        /// The last revision that reached every stage.
        pub completed: Option<SetRevision>,
        /// The one that did so before it.
        pub previous: Option<SetRevision>,
        /// The revision that each stage last passed, where that is newer than completed.
        pub passed: BTreeMap<String, SetRevision>,
        /// The last stage that has started.
        pub started_stage: String,
        /// Since when all installs of that stage have been Ready.
        pub soaking_since: Option<Timestamp>,
        /// Why the revision is taken back.
        pub cause: String,
    }

    /// A version, template, overrides and values, kept in the Secret SET-revision-ID.
    pub struct SetRevision {
        /// Its number, and the start of its checksum.
        pub id: String,
        /// The version that it pins.
        pub version: String,
        /// Salted digest of the Secret. Content that differs is never rolled out.
        pub checksum: String,
    }
}

/// What follows a failure in a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnRolloutFailure {
    Halt,
    Rollback,
}

/// Which way a rollout goes, and whether it has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutPhase {
    #[default]
    Progressing,
    Complete,
    RollingBack,
    RolledBack,
}

impl Rollout {
    /// The revision that the targets are being brought to.
    pub fn goal(&self) -> &SetRevision {
        let is_taken_back = matches!(self.phase, RolloutPhase::RollingBack | RolloutPhase::RolledBack);
        self.completed.as_ref().filter(|_| is_taken_back).unwrap_or(&self.revision)
    }

    /// The revision that an undo would return to.
    pub fn way_back(&self) -> Option<&SetRevision> {
        match self.phase {
            RolloutPhase::Progressing => self.completed.as_ref(),
            RolloutPhase::Complete => self.previous.as_ref(),
            RolloutPhase::RollingBack | RolloutPhase::RolledBack => None,
        }
    }

    /// All that it names, some more than once.
    pub fn revisions(&self) -> impl Iterator<Item = &SetRevision> {
        [&self.revision].into_iter().chain(&self.completed).chain(&self.previous).chain(self.passed.values())
    }
}

impl HasStatus for InstallSet {
    type Status = InstallSetStatus;

    fn status(&self) -> Option<&InstallSetStatus> {
        self.status.as_ref()
    }

    fn summary(status: &InstallSetStatus) -> &Summary {
        &status.summary
    }
}
