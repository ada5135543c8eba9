//! The PackageInstall of one target: what a revision wants it to be, and how the live one is doing.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::version::parse_loose;
use davit_api::{InstallSet, PackageInstall, PackageInstallSpec, Phase, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::plan::Health;
use super::snapshot::Snapshot;
use super::target::{Labels, Target, TargetKind};
use super::variables;
use crate::conditions::READY;
use crate::digest::digest;
use crate::install::DOWNGRADE_AT;
use crate::names::derived_name;
use crate::{Failure, Reason};

/// On each install, with the uid of its set. An owner reference cannot cross namespaces.
pub const SET_LABEL: &str = "davit.dev/install-set";
const RECORD: &str = "davit.dev/install-set-record";
const RELEASE_NAME: &str = "ext.packaging.carvel.dev/helm-template-name";
/// How long a failure that need not be the revision's fault must last before it is taken for that.
const GRACE_SECONDS: i64 = 60;

/// What a set last wrote to an install, kept in an annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Its namespace and name.
    pub set: (String, String),
    pub revision: String,
    digest: String,
    generation: i64,
    /// The template's keys, so that those which it drops are removed.
    labels: Vec<String>,
    annotations: Vec<String>,
    /// Its copies of values, newest first. The App may still be reading the one before.
    pub copies: Vec<String>,
}

impl Record {
    pub fn of(install: &PackageInstall) -> Option<Self> {
        serde_json::from_str(install.annotations().get(RECORD)?).ok()
    }

    /// Unlike the generation, it also changes with the template's annotations. Empty for an install of no set.
    pub fn digest_of(install: &PackageInstall) -> String {
        Self::of(install).map(|record| record.digest).unwrap_or_default()
    }
}

/// What one revision wants of one target.
pub struct Member {
    labels: Labels,
    annotations: Labels,
    spec: PackageInstallSpec,
    digest: String,
    /// The name of the Secret that holds its referenced values, and the files in it.
    copy: Option<(String, BTreeSet<String>)>,
}

/// Takes from `live` what is steered on one install, and is no part of a template.
pub(super) fn with_controls_of(mut spec: PackageInstallSpec, live: &PackageInstallSpec) -> PackageInstallSpec {
    (spec.paused, spec.canceled) = (live.paused, live.canceled);
    spec.change.approved_plan.clone_from(&live.change.approved_plan);
    spec.change.approved_by.clone_from(&live.change.approved_by);
    spec.change.rollback_from_run = live.change.rollback_from_run;
    spec
}

impl Member {
    pub fn new(set: &InstallSet, snapshot: &Snapshot, target: &Target) -> Result<Self, Failure> {
        let input = &snapshot.input;
        let (mut spec, metadata) = (input.template.spec.clone(), input.template.metadata.clone().unwrap_or_default());
        let (labels, mut annotations) = (metadata.labels, metadata.annotations);
        let overrides = input.overrides.iter().filter(|each| each.selector.matches(&target.labels));
        spec.values.extend(overrides.flat_map(|each| each.values.iter().cloned()));
        spec.values.iter_mut().flat_map(|it| &mut it.inline).try_for_each(|inline| variables::fill(inline, target))?;
        // A target gets no file that is meant only for others.
        let keys: BTreeSet<_> = spec.values.iter().flat_map(|it| &it.secret_ref).map(|it| it.key.clone()).collect();
        let copy = (!keys.is_empty()).then(|| {
            let suffix = format!("-values-{}", &digest(&(&snapshot.files_id, &keys))[..10]);
            let name = derived_name(&target.install(set).1, &suffix);
            spec.values.iter_mut().flat_map(|it| &mut it.secret_ref).for_each(|it| it.name.clone_from(&name));
            (name, keys)
        });
        if target.kind == TargetKind::Cluster {
            spec.service_account_name.clear();
            spec.cluster.get_or_insert_default().kubeconfig_secret_ref.get_or_insert_default().name =
                target.object.clone();
            // A chart's objects are then named alike in every cluster.
            if spec.chart.is_some() {
                annotations.entry(RELEASE_NAME.to_owned()).or_insert_with(|| set.name_any());
            }
        }
        let digest = digest(&(&labels, &annotations, &spec))[..16].to_owned();
        Ok(Self { labels, annotations, spec, digest, copy })
    }

    /// The name and data of the Secret that has to be beside the install.
    pub fn values_copy(&self, snapshot: &Snapshot) -> Option<(&str, BTreeMap<String, Vec<u8>>)> {
        let (name, keys) = self.copy.as_ref()?;
        let files = snapshot.input.files.iter().filter(|(key, _)| keys.contains(*key));
        Some((name, files.map(|(key, content)| (key.clone(), content.clone())).collect()))
    }

    /// What admission made of the set's own write counts as written, or the two would take turns for ever.
    pub fn is_written_to(&self, live: &PackageInstall, record: &Record) -> bool {
        let is_unedited = live.metadata.generation <= Some(record.generation);
        record.digest == self.digest && (is_unedited || with_controls_of(self.spec.clone(), &live.spec) == live.spec)
    }

    /// `install` is the live one, or a new one with a name. `last_run` is given where the way leads back.
    pub fn write_to(&self, install: &mut PackageInstall, set: &InstallSet, revision: &str, last_run: Option<u32>) {
        let is_own = install.labels().get(SET_LABEL) == set.metadata.uid.as_ref();
        let earlier = Record::of(install).unwrap_or_default();
        let mut spec = with_controls_of(self.spec.clone(), &install.spec);
        spec.change.rollback_from_run = last_run.or(spec.change.rollback_from_run);
        let generation =
            install.metadata.generation.map_or(1, |generation| generation + i64::from(spec != install.spec));
        let pinned = |spec: &PackageInstallSpec| parse_loose(&spec.version_selection()?.constraints);
        let goes_back = is_own && pinned(&spec) < pinned(&install.spec);
        let was_going_back = is_own
            && earlier.generation > 0
            && install.annotations().get(DOWNGRADE_AT) == Some(&earlier.generation.to_string());

        install.labels_mut().retain(|key, _| !earlier.labels.contains(key));
        install.labels_mut().extend(self.labels.clone());
        install.labels_mut().insert(SET_LABEL.to_owned(), set.uid().unwrap_or_default());
        let status = install.status.as_ref();
        let is_below_last = pinned(&spec) < status.and_then(|status| parse_loose(&status.last_attempted_version));
        let annotations = install.annotations_mut();
        annotations.retain(|key, _| !earlier.annotations.contains(key));
        annotations.extend(self.annotations.clone());
        // The set has applied the guard against downgrades itself. An install that it adopts keeps its own.
        if goes_back || (was_going_back && is_below_last) {
            annotations.insert(DOWNGRADE_AT.to_owned(), generation.to_string());
        }
        let mut copies = Vec::from_iter(self.copy.as_ref().map(|(name, _)| name.clone()));
        copies.extend(earlier.copies.into_iter().find(|name| !copies.contains(name)));
        let record = Record {
            set: (set.namespace().unwrap_or_default(), set.name_any()),
            revision: revision.to_owned(),
            digest: self.digest.clone(),
            generation,
            labels: self.labels.keys().cloned().collect(),
            annotations: self.annotations.keys().cloned().collect(),
            copies,
        };
        annotations.insert(RECORD.to_owned(), serde_json::to_string(&record).unwrap_or_default());
        install.spec = spec;
    }
}

/// Only a status of the install's present generation, and of the set's last write, counts.
pub fn health_of(install: &PackageInstall, kind: TargetKind) -> Health {
    let status = install.status.as_ref().filter(|it| it.summary.observed_generation == install.metadata.generation);
    let status = status.filter(|it| it.observed_set_digest == Record::digest_of(install));
    let Some((status, ready)) = status.and_then(|status| Some((status, status.summary.condition(READY)?))) else {
        return Health::Changing;
    };
    let since = ready.last_transition_time.as_ref().map_or(0, Timestamp::unix_seconds);
    match (status.summary.phase(), Reason::named(&ready.reason)) {
        // A change that waits for a window leaves the install Ready, and has proved nothing.
        (Some(Phase::ReconcileSucceeded), _)
            if status.pending_plan.is_none() && status.running_version == status.version =>
        {
            Health::Ready { since }
        }
        (_, Some(Reason::ClusterUnavailable)) if kind == TargetKind::Cluster => Health::Unreachable,
        (Some(Phase::ReconcileFailed), reason) => {
            let may_pass = reason.is_some_and(|it| !it.needs_person() && it != Reason::RollingBack);
            Health::Failed { certain_at: if may_pass { since + GRACE_SECONDS } else { 0 } }
        }
        _ => Health::Changing,
    }
}

#[cfg(test)]
mod tests {
    use davit_api::{Content, Inputs, PackageInstallStatus, Reference};
    use serde_json::{Value, json};

    use super::*;
    use crate::conditions::{Conditions, SyncState};
    use crate::rollout::Input;

    fn set() -> InstallSet {
        let values = json!([{"secretRef": {"name": "all"}}, {"inline": {"host": "$(target.name).example"}}]);
        let template = json!({"serviceAccountName": "a", "packageRef": {"refName": "p"}, "values": values});
        let overrides =
            json!([{"selector": {"matchLabels": {"region": "eu"}}, "values": [{"secretRef": {"name": "eu"}}]}]);
        let spec =
            json!({"template": {"metadata": {"labels": {"team": "x"}}, "spec": template}, "overrides": overrides});
        serde_json::from_value(json!({"metadata": {"name": "web", "namespace": "fleet", "uid": "u"}, "spec": spec}))
            .unwrap()
    }

    fn snapshot(set: &InstallSet, version: &str) -> Snapshot {
        let mut inputs = Inputs::default();
        for name in ["all", "eu"] {
            let data = [("v.yml".to_owned(), name.into())].into();
            inputs.insert(Reference::Secret(name.into()), Content { data, ..Content::default() });
        }
        Snapshot::new(Input::new(&set.spec, version, &inputs).unwrap(), [7; 32], None)
    }

    fn target(kind: TargetKind, region: &str) -> Target {
        Target {
            kind,
            name: "shop".into(),
            object: "shop-kubeconfig".into(),
            labels: [("region".into(), region.into())].into(),
        }
    }

    #[test]
    fn a_target_gets_its_own_values_and_no_others() {
        let (set, snapshot) = (set(), snapshot(&set(), "1.0.0"));
        let member = |kind, region| Member::new(&set, &snapshot, &target(kind, region)).unwrap();
        let (eu, us) = (member(TargetKind::Cluster, "eu"), member(TargetKind::Namespace, "us"));
        assert_eq!([&eu, &us].map(|member| member.values_copy(&snapshot).unwrap().1.len()), [2, 1]);
        let spec = json!(eu.spec);
        assert_eq!(
            (&spec["values"][1]["inline"]["host"], &spec["serviceAccountName"]),
            (&json!("shop.example"), &Value::Null)
        );
        assert_eq!(spec["cluster"]["kubeconfigSecretRef"]["name"], "shop-kubeconfig");
    }

    #[test]
    fn a_snapshot_reads_back_only_as_it_was_written() {
        let snapshot = snapshot(&set(), "1.0.0");
        let (mut data, revision) = snapshot.write(3);
        assert!(Snapshot::read(data.clone(), &revision).unwrap().input == snapshot.input);
        data.values_mut().next().unwrap().push(b' ');
        assert!(Snapshot::read(data, &revision).is_none());
    }

    #[test]
    fn a_status_from_before_a_change_of_annotations_does_not_count() {
        let (mut set, target) = (set(), target(TargetKind::Namespace, "us"));
        let write = |set: &InstallSet, install: &mut PackageInstall| {
            Member::new(set, &snapshot(set, "1.0.0"), &target).unwrap().write_to(install, set, "1-a", None);
        };
        let report = |install: &mut PackageInstall| {
            let ready = Conditions::from(SyncState::Succeeded(String::new()));
            let summary = ready.summary(install.metadata.generation, &Default::default(), &Timestamp::now());
            let observed_set_digest = Record::digest_of(install);
            install.status = Some(PackageInstallStatus { summary, observed_set_digest, ..Default::default() });
        };
        let mut install = PackageInstall::new("web", Default::default());
        install.metadata.generation = Some(1);
        write(&set, &mut install);
        report(&mut install);
        assert!(matches!(health_of(&install, target.kind), Health::Ready { .. }));

        let spec = install.spec.clone();
        set.spec.template.metadata.as_mut().unwrap().annotations.insert(RELEASE_NAME.into(), "other".into());
        write(&set, &mut install);
        assert!(install.spec == spec);
        assert_eq!(health_of(&install, target.kind), Health::Changing);
        report(&mut install);
        assert!(matches!(health_of(&install, target.kind), Health::Ready { .. }));
    }

    #[test]
    fn a_write_keeps_what_is_not_the_templates_and_an_edit_is_noticed() {
        let (mut set, target) = (set(), target(TargetKind::Namespace, "us"));
        let mut install = PackageInstall::new("web", Default::default());
        install.labels_mut().insert("theirs".into(), "1".into());
        let first = Member::new(&set, &snapshot(&set, "2.0.0"), &target).unwrap();
        first.write_to(&mut install, &set, "1-a", None);
        (install.metadata.generation, install.spec.paused) = (Some(2), true);
        assert!(first.is_written_to(&install, &Record::of(&install).unwrap()));
        install.spec.noop_delete = true;
        assert!(!first.is_written_to(&install, &Record::of(&install).unwrap()));

        set.spec.template.metadata = None;
        Member::new(&set, &snapshot(&set, "1.0.0"), &target).unwrap().write_to(&mut install, &set, "2-b", None);
        assert_eq!(Vec::from_iter(install.labels().keys()), [SET_LABEL, "theirs"]);
        assert!(install.spec.paused && !install.spec.noop_delete && install.annotations()[DOWNGRADE_AT] == "3");
    }
}
