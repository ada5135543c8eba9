//! The digests that a status holds. They are stored, so each must come out the same in every release.

use davit_api::{AppSpec, AppStatus, InlineRef, Inputs, KeyRef, Reference};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::{Digest, Sha256};

const KEYED: &str = "hmac-sha256:";

/// The SHA-256 of a value's compact JSON, in hex. Anyone can test a guess against it, so it is not for secrets.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

/// A secret of one App. It keeps a reader of the status from testing guesses of a password against a digest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DigestKey(pub [u8; 32]);

impl DigestKey {
    /// Keys a plain digest. One that is keyed already, or empty, stays as it is.
    pub fn keyed(&self, plain: &str) -> String {
        match Hmac::<Sha256>::new_from_slice(&self.0) {
            _ if plain.is_empty() || is_keyed(plain) => plain.to_owned(),
            Ok(mac) => format!("{KEYED}{}", hex::encode(mac.chain_update(plain).finalize().into_bytes())),
            // HMAC takes a key of any length.
            Err(_) => String::new(),
        }
    }

    /// Tells this key from another, and gives nothing of it away.
    pub fn id(&self) -> String {
        self.keyed("id").chars().skip(KEYED.len()).take(12).collect()
    }

    /// Keys the plain digests that release 0.1.0 stored. A pending plan keeps its name, which people may have copied.
    pub fn migrate(&self, status: &mut AppStatus) {
        for digest in render_digests(status) {
            *digest = self.keyed(digest);
        }
        for render in [&mut status.render, &mut status.last_good_render, &mut status.pending_render] {
            render.iter_mut().for_each(|render| render.checksum = self.keyed(&render.checksum));
        }
    }
}

impl std::fmt::Debug for DigestKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("DigestKey")
    }
}

fn is_keyed(digest: &str) -> bool {
    digest.starts_with(KEYED)
}

/// Each place where a status names a render or its input.
pub fn render_digests(status: &mut AppStatus) -> impl Iterator<Item = &mut String> {
    let renders = [&mut status.render, &mut status.last_good_render, &mut status.pending_render];
    let held = renders.into_iter().flatten().flat_map(|render| [&mut render.digest, &mut render.input_digest]);
    held.chain(status.rollback.iter_mut().flat_map(|it| [&mut it.render_digest, &mut it.input_digest]))
}

/// Identifies what a spec asks for. Pausing and resuming leave it the same.
pub fn spec_digest(spec: &AppSpec) -> String {
    digest(&AppSpec { paused: false, canceled: false, ..spec.clone() })[..32].to_owned()
}

/// Identifies what a spec asks for, whether or not it is approved yet.
pub fn request_digest(spec: &AppSpec) -> String {
    let mut spec = AppSpec { paused: false, canceled: false, ..spec.clone() };
    spec.change.approved_plan.clear();
    spec.change.approved_by = None;
    digest(&spec)[..32].to_owned()
}

/// Of the resource versions of an App's Secrets and ConfigMaps.
pub fn versions_digest(versions: &[u64]) -> String {
    digest(&versions)[..16].to_owned()
}

/// Covers the content of the consumer's values and of fetched Secrets. Their names and order are left out, since the two
/// controllers may write those into the App differently. Empty while a Secret or ConfigMap is missing.
pub fn values_digest(spec: &AppSpec, inputs: &Inputs, key: &DigestKey) -> String {
    let (mut files, mut contents) = (Vec::new(), Vec::new());
    for step in &spec.template {
        for source in step.values_from().unwrap_or_default() {
            let named = |kind: fn(String) -> Reference| move |it: &KeyRef| (kind(it.name.clone()), it.key.clone());
            files.extend(source.secret_ref.iter().map(named(Reference::Secret)));
            files.extend(source.config_map_ref.iter().map(named(Reference::ConfigMap)));
            contents.extend(source.inline.iter().map(digest));
        }
        for source in step.ytt.iter().flat_map(|ytt| &ytt.inline).flat_map(|inline| &inline.paths_from) {
            let named = |kind: fn(String) -> Reference| move |it: &InlineRef| (kind(it.name.clone()), it.key.clone());
            files.extend(source.secret_ref.iter().map(named(Reference::Secret)));
            files.extend(source.config_map_ref.iter().map(named(Reference::ConfigMap)));
        }
    }
    let fetched = spec.fetch.iter().flat_map(|step| &step.inline).flat_map(|inline| &inline.paths_from);
    let secrets = fetched.flat_map(|source| &source.secret_ref);
    files.extend(secrets.map(|it| (Reference::Secret(it.name.clone()), it.key.clone())));
    for (reference, entry) in files {
        let Ok(entries) = inputs.entries(&reference, &entry) else { return String::new() };
        contents.extend(entries.iter().map(|(_, content)| digest(&hex::encode(content))));
    }
    contents.sort_unstable();
    key.keyed(&digest(&contents))
}

#[cfg(test)]
mod tests {
    use davit_api::{Content, PendingPlan, Rollback, StoredRender};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_keyed_digest_is_hmac_sha256_of_the_plain_one() {
        // From `printf sha256:abc | openssl dgst -sha256 -mac HMAC -macopt hexkey:0707...07`.
        let expected = "hmac-sha256:4c9d39a2b121440f2b6f9f9394fa5181a286b2a132983cb9b61682bea4453fdc";
        assert_eq!(DigestKey([7; 32]).keyed("sha256:abc"), expected);
        assert_ne!(DigestKey([8; 32]).keyed("sha256:abc"), expected);
    }

    #[test]
    fn a_migration_leaves_no_plain_digest_but_the_plans_name_and_can_be_repeated() {
        let plain = || "plain".to_owned();
        let render = StoredRender { digest: plain(), input_digest: plain(), checksum: plain(), ..Default::default() };
        let mut status = AppStatus {
            render: Some(render.clone()),
            last_good_render: Some(render.clone()),
            pending_render: Some(render),
            pending_plan: Some(PendingPlan { digest: plain(), ..Default::default() }),
            rollback: Some(Rollback { render_digest: plain(), input_digest: plain(), ..Default::default() }),
            ..AppStatus::default()
        };
        DigestKey([1; 32]).migrate(&mut status);
        let once = status.clone();
        DigestKey([1; 32]).migrate(&mut status);
        assert_eq!(status, once);
        assert_eq!(serde_json::to_string(&status).unwrap().matches("plain").count(), 1);
        assert_eq!(status.pending_plan.unwrap().digest, "plain");
    }

    fn of(ytt: Value) -> String {
        let mut inputs = Inputs::default();
        for (name, text) in [("a", "x: 1"), ("copy", "x: 1"), ("b", "x: 2")] {
            let data = [("values.yml".to_owned(), text.into())].into();
            inputs.insert(Reference::Secret(name.into()), Content { data, ..Content::default() });
        }
        let spec = serde_json::from_value(json!({"template": [{"ytt": ytt}]})).unwrap();
        values_digest(&spec, &inputs, &DigestKey([0; 32]))
    }

    #[test]
    fn only_the_content_of_the_consumers_values_counts() {
        let secret = |name: &str| json!({"secretRef": {"name": name}});
        let first = of(json!({"valuesFrom": [secret("a")]}));
        assert_eq!(of(json!({"valuesFrom": [secret("copy"), {"path": "own.yml"}]})), first);
        assert_eq!(of(json!({"inline": {"pathsFrom": [secret("a")]}})), first);
        assert_ne!(of(json!({"valuesFrom": [secret("b")]})), first);
        assert_ne!(of(json!({"valuesFrom": [secret("a"), {"inline": {"y": 1}}]})), first);
        assert_eq!(of(json!({"valuesFrom": [secret("missing")]})), "");
    }
}
