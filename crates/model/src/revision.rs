//! The versions and values that an App has had. They are what `davit rollback` goes back to.

use std::collections::BTreeMap;

use davit_api::{App, AppSpec, InlineRef, Inputs, InstallValues, KeyRef, Reference, Revision, StoredRender};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::digest::{DigestKey, digest};

/// As many as Helm keeps.
const SUCCESSES_KEPT: usize = 10;
/// They have their own limit, so that no string of failures pushes the way back out.
const FAILURES_KEPT: usize = 5;

pub type Files = BTreeMap<String, ByteString>;

/// Where one template step gets some of the consumer's values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub step: u32,
    /// A ytt step reads it as templates, and not as plain values.
    pub is_overlay: bool,
    /// It names no steps.
    pub entry: InstallValues,
}

/// A source with what it held. This is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Given {
    pub source: Source,
    /// `None` if its Secret, ConfigMap or key was missing. Empty for inline values.
    pub files: Option<Files>,
}

impl Source {
    /// With the only key that is used, if one is named.
    pub fn reference(&self) -> Option<(Reference, &str)> {
        match &self.entry {
            InstallValues { secret_ref: Some(it), .. } => Some((Reference::Secret(it.name.clone()), &it.key)),
            InstallValues { config_map_ref: Some(it), .. } => Some((Reference::ConfigMap(it.name.clone()), &it.key)),
            _ => None,
        }
    }

    fn entries<'a>(&self, inputs: &'a Inputs) -> Option<Vec<(&'a str, &'a [u8])>> {
        self.reference().map_or(Some(Vec::new()), |(reference, key)| inputs.entries(&reference, key).ok())
    }

    pub fn read(self, inputs: &Inputs) -> Given {
        let file = |(name, content): (&str, &[u8])| (name.to_owned(), ByteString(content.to_vec()));
        Given { files: self.entries(inputs).map(|entries| entries.into_iter().map(file).collect()), source: self }
    }
}

impl Given {
    /// Whether it has the same effect as `other`, whatever holds it.
    pub fn is_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.source, &other.source);
        (ours.step, ours.is_overlay, &ours.entry.inline, &self.files)
            == (theirs.step, theirs.is_overlay, &theirs.entry.inline, &other.files)
    }
}

/// By step, and in the order in which they apply.
pub fn sources(spec: &AppSpec) -> Vec<Source> {
    let mut found = Vec::new();
    for (step, template) in (0..).zip(&spec.template) {
        let named = |it: &InlineRef| KeyRef { name: it.name.clone(), key: it.key.clone() };
        for overlay in template.ytt.iter().flat_map(|ytt| &ytt.inline).flat_map(|inline| &inline.paths_from) {
            let [secret_ref, config_map_ref] =
                [&overlay.secret_ref, &overlay.config_map_ref].map(|it| it.as_ref().map(named));
            let entry = InstallValues { secret_ref, config_map_ref, ..InstallValues::default() };
            found.push(Source { step, is_overlay: true, entry });
        }
        let values = template.values_from().unwrap_or_default().iter();
        for it in values.filter(|it| it.path.is_empty() && it.downward_api.is_none()).cloned() {
            let (secret_ref, config_map_ref, inline) = (it.secret_ref, it.config_map_ref, it.inline);
            let entry = InstallValues { secret_ref, config_map_ref, inline, template_steps: Vec::new() };
            found.push(Source { step, is_overlay: false, entry });
        }
    }
    found
}

/// Covers all that the consumer decides about `render`, apart from the names of Secrets and ConfigMaps. Two renders with
/// the same digest can differ only by chance, or by what the cluster holds.
pub fn digest_of(app: &App, inputs: &Inputs, render: &StoredRender, key: &DigestKey) -> String {
    let content = |source: Source| {
        let file = |(name, content): (&str, &[u8])| (name.to_owned(), hex::encode(Sha256::digest(content)));
        let files: Option<Vec<_>> = source.entries(inputs).map(|entries| entries.into_iter().map(file).collect());
        (source.step, source.is_overlay, source.entry.inline, files)
    };
    let values: Vec<_> = sources(&app.spec).into_iter().map(content).collect();
    let steps = &app.spec.template;
    let overlays = steps.iter().flat_map(|step| &step.ytt).flat_map(|ytt| &ytt.inline).flat_map(|it| &it.paths_from);
    let overlays = overlays.flat_map(|it| it.secret_ref.iter().chain(&it.config_map_ref));
    let directories: Vec<_> = overlays.map(|it| &it.directory_path).collect();
    let downward = steps.iter().flat_map(|step| step.values_from().unwrap_or_default()).flat_map(|it| &it.downward_api);
    let is_read = |map| downward.clone().flat_map(|it| &it.items).any(|item| item.field_path.contains(map));
    let metadata = [("labels", &app.metadata.labels), ("annotations", &app.metadata.annotations)]
        .map(|(name, map)| map.as_ref().filter(|_| is_read(name)));
    let schema = app.spec.values_schema.iter().flat_map(|it| &it.open_api_v3).map(|it| it.as_str()).next();
    let StoredRender { package_version, package_digest, sources, values_digest, .. } = render;
    let input = (package_version, package_digest, sources, values_digest, values, directories, metadata, schema);
    let remote_namespace = app.spec.cluster.as_ref().map(|cluster| &cluster.namespace);
    // A status holds up to fifteen of these, so they are short.
    digest(&key.keyed(&digest(&(input, remote_namespace))))[..24].to_owned()
}

/// The number that ends a run's name, or 0.
pub fn run_number(run_name: &str) -> u32 {
    run_name.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or_default()
}

pub fn last_success(revisions: &[Revision]) -> Option<&Revision> {
    revisions.iter().rfind(|revision| revision.succeeded)
}

pub fn of_run(revisions: &[Revision], run: u32) -> Option<&Revision> {
    revisions.iter().find(|revision| (revision.run..=revision.last_run).contains(&run))
}

/// The digests, of input and of objects, that the App may go back to with no approval. There are none unless a rollback
/// was asked for since the last success, and only the controller writes the status that they come from.
pub fn ways_back(app: &App) -> Vec<(String, String)> {
    let revisions = app.status.as_ref().map_or(&[][..], |status| &status.revisions);
    let is_asked = last_success(revisions).is_some_and(|last| app.spec.change.rollback_from_run == Some(last.run));
    revisions
        .iter()
        .filter(|it| is_asked && it.succeeded && !it.digest.is_empty())
        .map(|it| (it.digest.clone(), it.render_digest.clone()))
        .collect()
}

/// Drops the oldest revisions beyond the limits.
pub fn trim(revisions: &mut Vec<Revision>) {
    for (succeeded, limit) in [(true, SUCCESSES_KEPT), (false, FAILURES_KEPT)] {
        let surplus = revisions.iter().filter(|it| it.succeeded == succeeded).count().saturating_sub(limit);
        revisions.extract_if(.., |it| it.succeeded == succeeded).take(surplus).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use davit_api::Content;
    use serde_json::{Value, json};

    use super::*;

    fn digest_with(values: Value, metadata: Value) -> String {
        let mut inputs = Inputs::default();
        for (name, text) in [("a", "x: 1"), ("copy", "x: 1"), ("b", "x: 2")] {
            let data = [("values.yml".to_owned(), text.into())].into();
            inputs.insert(Reference::Secret(name.into()), Content { data, ..Content::default() });
        }
        let app = json!({"metadata": metadata, "spec": {"template": [{"ytt": {"valuesFrom": values}}]}});
        digest_of(&serde_json::from_value(app).unwrap(), &inputs, &StoredRender::default(), &DigestKey([0; 32]))
    }

    #[test]
    fn content_and_order_count_and_names_do_not() {
        let of = |names: [&str; 2]| digest_with(json!(names.map(|it| json!({"secretRef": {"name": it}}))), json!({}));
        assert_eq!(of(["a", "b"]), of(["copy", "b"]));
        assert_ne!(of(["a", "b"]), of(["b", "a"]));
        assert_ne!(of(["a", "b"]), of(["a", "missing"]));
    }

    #[test]
    fn metadata_counts_where_a_template_reads_it() {
        let downward = json!([{"downwardAPI": {"items": [{"name": "a", "fieldPath": "metadata.labels['a']"}]}}]);
        let of = |values: &Value, label: &str| digest_with(values.clone(), json!({"labels": {"a": label}}));
        assert_ne!(of(&downward, "1"), of(&downward, "2"));
        assert_eq!(of(&json!([]), "1"), of(&json!([]), "2"));
    }

    #[test]
    fn the_namespace_in_another_cluster_counts() {
        let of = |namespace: &str| {
            let app = json!({"metadata": {}, "spec": {"cluster": {"namespace": namespace}}});
            let app: App = serde_json::from_value(app).unwrap();
            digest_of(&app, &Inputs::default(), &StoredRender::default(), &DigestKey([0; 32]))
        };
        assert_ne!(of("a"), of("b"));
    }

    fn revision(run: u32, succeeded: bool) -> Revision {
        let (digest, secrets) = (format!("d{run}"), vec![format!("s{}", run / 2)]);
        Revision {
            run,
            last_run: run,
            digest,
            render_digest: format!("r{run}"),
            succeeded,
            secrets,
            ..Revision::default()
        }
    }

    #[test]
    fn a_request_to_go_back_holds_until_the_next_success_and_for_successes_alone() {
        let revisions = [revision(1, true), revision(2, true), revision(3, false)];
        let ways = |asked: Option<u32>| {
            let app = json!({"metadata": {}, "spec": {"rollbackFromRun": asked}, "status": {"revisions": revisions}});
            ways_back(&serde_json::from_value(app).unwrap())
        };
        assert_eq!(json!(ways(Some(2))), json!([["d1", "r1"], ["d2", "r2"]]));
        assert!([None, Some(1), Some(3)].into_iter().all(|asked| ways(asked).is_empty()));
    }

    #[test]
    fn failures_never_push_a_success_out() {
        let mut revisions: Vec<_> = (0..9).map(|run| revision(run, run == 0)).collect();
        trim(&mut revisions);
        assert_eq!(Vec::from_iter(revisions.iter().map(|it| it.run)), [0, 4, 5, 6, 7, 8]);
        let mut revisions: Vec<_> = (0..12).map(|run| revision(run, true)).collect();
        trim(&mut revisions);
        assert_eq!((revisions.len(), revisions[0].run), (10, 2));
    }
}
