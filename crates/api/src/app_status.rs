//! The status of an App or a PackageRepository.

use crate::{Dependency, HookCount, HookEvent, HookProgress, PendingPlan, Rollback, Summary, TestRun, Timestamp};

wire_structs! {
    /// What the last run did.
    pub struct RunStatus {
        #[serde(flatten)]
        pub summary: Summary,
        /// Successful runs since the last failure.
        pub consecutive_reconcile_successes: Option<i64>,
        /// Failed runs since the last success.
        pub consecutive_reconcile_failures: Option<i64>,
        /// The last fetch.
        pub fetch: Option<StepStatus>,
        /// The last render. Its output is never shown here.
        pub template: Option<StepStatus>,
        /// The last deploy or deletion.
        pub deploy: Option<DeployStatus>,
        /// Digest of the spec that the conditions describe, leaving out paused and canceled.
        pub spec_digest: String,
    }

    /// What the App's last run did.
    pub struct AppStatus {
        #[serde(flatten)]
        pub run: RunStatus,
        /// The deployed objects, if spec.deploy asks for them.
        pub inspect: Option<StepStatus>,
        /// Never set.
        pub managed_app_name: String,
        /// The Package version of the last successful deploy, if a PackageInstall made the App.
        pub package_version: String,
        /// The render in force, from which drift is repaired.
        pub render: Option<StoredRender>,
        /// The last render that was deployed successfully, while another is in force.
        pub last_good_render: Option<StoredRender>,
        /// Whether a rollback ever found the last good render gone. A later change is still no first install.
        pub lost_good_render: bool,
        /// The render of pendingPlan.
        pub pending_render: Option<StoredRender>,
        /// The change that awaits approval, or its window.
        pub pending_plan: Option<PendingPlan>,
        /// The failed upgrade that was undone, until the input changes.
        pub rollback: Option<Rollback>,
        /// How far the chart's hooks have got, while a change or the deletion is under way.
        pub hooks: Option<HookProgress>,
        /// The last run of the chart's tests that someone asked for.
        pub test: Option<TestRun>,
        /// Whether a render of this App has ever read a Secret or a sops file. Unless it is false, this status shows no
        /// value of a deployed object.
        pub reads_secrets: Option<bool>,
        /// Whether the objects are those of the last good render, and were ready when they were last looked at. If
        /// so, the App meets a dependency even while a change waits or is refused.
        pub healthy: Option<bool>,
        /// The newest AppRun, which may have expired.
        pub last_run: String,
        /// The versions and values of recent runs, oldest first. They outlast the AppRuns, for davit rollback.
        pub revisions: Vec<Revision>,
        /// Tells which key the keyed digests here were made with.
        pub digest_key_id: String,
        /// The cluster that holds the App's objects.
        pub destination: Option<Destination>,
        /// What kapp-controller last deployed. It renders without the schema's defaults, as it did then.
        pub taken_over: Option<TakenOver>,
        /// What the last sync left, if a sync that finds the same has nothing to render or plan.
        pub settled: Option<Settled>,
    }

    /// What a sync that ended well left.
    pub struct Settled {
        /// Digest of the spec, the settings, the fetched files and the versions of the Secrets and ConfigMaps.
        pub input: String,
        /// Digest of what the watches showed of the deployed objects.
        pub objects: String,
        /// Whether the fetch steps' Secrets were all unfilled placeholders, which need no reading.
        pub is_anonymous: bool,
    }

    /// A version and values that one run, or several in a row, were for.
    pub struct Revision {
        /// The number of the first of those runs. Values that change no object share it with the revision before.
        #[serde(default)]
        pub run: u32,
        /// The number of the last of them.
        #[serde(default)]
        pub last_run: u32,
        /// The Package version.
        pub package_version: String,
        /// Keyed digest of its sources, steps and values.
        pub digest: String,
        /// Keyed digest of the objects that it last deployed successfully.
        pub render_digest: String,
        /// Whether it has been deployed successfully.
        pub succeeded: bool,
        /// The Secrets that hold a copy of its values, in order. None if it had no values.
        pub secrets: Vec<String>,
        /// A chart's render, once it has succeeded. Going back deploys that, since a chart never renders the same twice.
        pub render: Option<StoredRender>,
    }

    /// The cluster that holds an App's objects. Empty for the controller's own.
    pub struct Destination {
        /// The Secret whose kubeconfig led there.
        pub secret: String,
        /// Digest of its API server's address.
        pub address: String,
        /// The namespace there that holds the App's state.
        pub namespace: String,
    }

    /// The version and values with which davit took an App over from kapp-controller.
    pub struct TakenOver {
        /// The Package version.
        pub package_version: String,
        /// Keyed digest of the consumer's values, once they have been read.
        pub values_digest: String,
    }

    /// One revision of a release that Helm made.
    pub struct HelmRevision {
        /// The name of the release.
        pub name: String,
        /// Helm's number for the revision.
        #[serde(default)]
        pub revision: i64,
    }

    /// The result of one step.
    pub struct StepStatus {
        /// What was fetched, or what the deploy planned, in one line.
        pub summary: String,
        /// What the step reported.
        pub stdout: String,
        /// The step's error in full, or its warnings.
        pub stderr: String,
        /// 0 on success, 1 on failure, -1 if the step was stopped.
        pub exit_code: Option<i64>,
        /// The step's error in one line.
        pub error: String,
        /// When the step started.
        pub started_at: Option<Timestamp>,
        /// When the step last reported.
        pub updated_at: Option<Timestamp>,
    }

    /// The result of a deploy or deletion.
    pub struct DeployStatus {
        #[serde(flatten)]
        pub step: StepStatus,
        /// Whether the step has ended.
        pub finished: Option<bool>,
        /// How to find the deployed objects.
        pub kapp: Option<KappStatus>,
    }

    /// How to find the deployed objects.
    pub struct KappStatus {
        /// The label, namespaces and kinds of the deployed objects.
        pub associated_resources: Option<AssociatedResources>,
    }

    /// The label, namespaces and kinds of the deployed objects.
    pub struct AssociatedResources {
        /// The label on every deployed object, as kapp.k14s.io/app=ID.
        pub label: String,
        /// Namespaces that hold deployed objects; (cluster) stands for cluster-scoped ones.
        pub namespaces: Vec<String>,
        /// Kinds of the deployed objects.
        pub group_kinds: Vec<GroupKind>,
    }

    /// A kind of object.
    pub struct GroupKind {
        /// API group, empty for the core group.
        #[serde_with(skip_apply)]
        pub group: String,
        /// Name of the kind.
        #[serde_with(skip_apply)]
        pub kind: String,
    }

    /// Rendered objects, kept in Secrets that the App owns.
    pub struct StoredRender {
        /// Keyed digest of the objects and of the settings that they are deployed with.
        pub digest: String,
        /// Keyed digest of all that it was rendered from. It stays the same where a template gives random output.
        pub input_digest: String,
        /// Digest of the spec that it was rendered for, leaving out paused, canceled and approvedPlan.
        pub spec_digest: String,
        /// The Package version that it was rendered from.
        pub package_version: String,
        /// Digest of the resource versions of the Secrets and ConfigMaps that it was last checked against.
        pub input_versions: String,
        /// The kubeconfig Secret and namespace that it is for, where the status has no destination.
        pub cluster: String,
        /// The packages that it needs.
        pub dependencies: Vec<Dependency>,
        /// How many hooks it has for each event.
        pub hooks: Vec<HookCount>,
        /// Whether its Secrets also hold a chart's notes.
        pub has_notes: bool,
        /// What each fetch step resolved to.
        pub sources: Vec<String>,
        /// Digest of its pinned sources, template steps and deploy options, leaving out the consumer's values.
        pub package_digest: String,
        /// Keyed digest of the consumer's values.
        pub values_digest: String,
        /// The digest of its entry in status.revisions.
        pub revision_digest: String,
        /// If a rollback restored it, the spec that gives it, as JSON. Newer values are rendered with that.
        pub restored_spec: String,
        /// The revision of the chart's release, as Helm would count it. Unset if the App has no chart.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub revision: i64,
        /// Whether the chart was rendered as an upgrade, and not as an install.
        pub is_upgrade: bool,
        /// What the chart's render looked up, encrypted. A sync checks that, and starts no helm if nothing changed.
        pub receipt: String,
        /// The Helm release that it is an upgrade of.
        pub adopts: Option<HelmRevision>,
        /// Whether a deploy of this render has succeeded.
        pub applied: bool,
        /// Whether none has, and the last one failed.
        pub failed: bool,
        /// Keyed digest of the stored bytes. Content that differs is never deployed.
        pub checksum: String,
        /// The Secrets that hold it, in order.
        pub secrets: Vec<String>,
    }
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

impl StoredRender {
    /// False for a render that was just made, or whose Secrets were lost.
    pub fn is_stored(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn hook_count(&self, event: HookEvent) -> u32 {
        self.hooks.iter().find(|it| it.event == event).map_or(0, |it| it.count)
    }

    pub fn is_restored(&self) -> bool {
        !self.restored_spec.is_empty()
    }
}
