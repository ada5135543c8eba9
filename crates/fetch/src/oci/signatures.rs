//! Finding an image's cosign signatures: under its `.sig` tag, among its referrers, and under the referrers tag.
//! A chart can also have a provenance file, as a layer.

use std::collections::HashSet;

use oci_client::manifest::{OciDescriptor, OciImageManifest, OciManifest};

use super::digest::Digest;
use super::distribution::{Referrer, blob_size};
use super::image::{image_manifest, only_archive};
use super::session::Session;
use crate::download::parse_checksum;
use crate::error::Cause;
use crate::signature::{Demand, MAX_PROVENANCE_BYTES, Signature};

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const SIGNATURE_ARTIFACT: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
const BUNDLE_PREFIX: &str = "application/vnd.dev.sigstore.bundle";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
/// What some registries and cosign's fallback index give as a bundle's type.
const EMPTY_ARTIFACT: &str = "application/vnd.oci.empty.v1+json";
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const MAX_SIGNATURE_BYTES: u64 = 256 << 10;
const MAX_DOWNLOADS: usize = 200;
const MAX_REASONS: usize = 3;

/// Stops as soon as every demand is met.
pub(super) async fn verify(session: &Session, digest: &Digest, demands: &[Demand]) -> Result<(), Cause> {
    let unmet = demands.iter().map(|demand| Unmet { demand: demand.clone(), reasons: Vec::new() }).collect();
    let mut search = Search { session, digest, unmet, found: 0, downloads: 0, denial: None };
    search.run().await?;
    let Some(Unmet { demand, reasons }) = search.unmet.first() else { return Ok(()) };
    let (origin, reasons) = (&demand.origin, String::from_iter(reasons.iter().map(|why| format!("; {why}"))));
    let signer = if demand.takes_keyless() { "a signer" } else { "a key" };
    Err(match (search.found, search.denial) {
        (0, Some(denial)) => denial,
        (0, None) => Cause::Unverified(format!("no signature found for {digest}; {origin} demands one")),
        (found, _) => {
            Cause::Unverified(format!("no signature of {digest} is by {signer} in {origin} ({found} checked){reasons}"))
        }
    })
}

#[derive(Clone)]
struct Unmet {
    demand: Demand,
    /// Why signatures did not do, as far as there is more to say than that the key is another.
    reasons: Vec<String>,
}

struct Search<'a> {
    session: &'a Session,
    digest: &'a Digest,
    unmet: Vec<Unmet>,
    found: usize,
    downloads: usize,
    denial: Option<Cause>,
}

impl Search<'_> {
    async fn run(&mut self) -> Result<(), Cause> {
        if self.unmet.iter().any(|it| it.demand.takes_provenance()) {
            self.check_provenance().await?;
        }
        if !self.unmet.iter().any(|it| it.demand.takes_cosign()) {
            return Ok(());
        }
        let (session, tag) = (self.session, self.digest.referrers_tag());
        if let Some(manifest) = self.if_readable(session.document(&format!("{tag}.sig")).await)? {
            self.check_layers(manifest).await?;
        }
        let mut seen = HashSet::new();
        if !self.unmet.is_empty() {
            let referrers = self.if_readable(session.referrers(self.digest).await)?;
            self.check_referrers(referrers.unwrap_or_default(), &mut seen).await?;
        }
        // Also where the API exists: the signature may be older than it, or have been copied from elsewhere.
        if !self.unmet.is_empty() {
            let referrers = self.if_readable(session.referrers_by_tag(&tag).await)?;
            self.check_referrers(referrers.unwrap_or_default(), &mut seen).await?;
        }
        Ok(())
    }

    async fn check_referrers(&mut self, referrers: Vec<Referrer>, seen: &mut HashSet<Digest>) -> Result<(), Cause> {
        for referrer in referrers.into_iter().filter(may_be_signature) {
            let Ok(digest) = Digest::parse(&referrer.digest) else { continue };
            if !self.unmet.is_empty() && seen.insert(digest.clone()) {
                self.count_download()?;
                let manifest = self.session.manifest(&digest).await;
                if let Some(OciManifest::Image(manifest)) = self.if_readable(manifest)? {
                    self.check_layers(manifest).await?;
                }
            }
        }
        Ok(())
    }

    async fn check_layers(&mut self, manifest: OciImageManifest) -> Result<(), Cause> {
        // The newest is last, and is the likeliest to be by a key in use.
        for layer in manifest.layers.into_iter().rev() {
            if !self.unmet.is_empty()
                && let Some(signature) = self.read_signature(&layer).await?
            {
                self.offer(move |demand| demand.check(&signature)).await?;
            }
        }
        Ok(())
    }

    /// `helm push` uploads the `.prov` file that lies beside the archive.
    async fn check_provenance(&mut self) -> Result<(), Cause> {
        let layers = image_manifest(self.session, self.digest).await?.layers;
        let file = layers.iter().find(|layer| layer.media_type == PROVENANCE_LAYER);
        let file = file.filter(|layer| blob_size(layer).is_ok_and(|size| size <= MAX_PROVENANCE_BYTES));
        let Some((archive, file)) = only_archive(&layers).zip(file) else { return Ok(()) };
        let Some(checksum) = parse_checksum(&archive.digest) else { return Ok(()) };
        let file = self.session.blob("provenance file", file).await;
        let Some(file) = self.if_readable(file)? else { return Ok(()) };
        let explain = |why| Some(format!("the provenance file {why}"));
        self.offer(move |demand| demand.check_provenance(&file, &checksum).map_err(explain)).await
    }

    /// Drops the demands that one signature meets.
    async fn offer(
        &mut self,
        check: impl Fn(&Demand) -> Result<(), Option<String>> + Send + 'static,
    ) -> Result<(), Cause> {
        self.found += 1;
        let mut unmet = self.unmet.clone();
        self.unmet = crate::off_thread(move || {
            unmet.retain_mut(|Unmet { demand, reasons }| {
                let Err(why) = check(demand) else { return false };
                let why = why.filter(|why| reasons.len() < MAX_REASONS && !reasons.contains(why));
                reasons.extend(why);
                true
            });
            Ok(unmet)
        })
        .await?;
        Ok(())
    }

    async fn read_signature(&mut self, layer: &OciDescriptor) -> Result<Option<Signature>, Cause> {
        let annotation = layer.annotations.as_ref().and_then(|all| Some((all.get(SIGNATURE_ANNOTATION)?, all)));
        let detached = annotation.filter(|_| layer.media_type == SIMPLE_SIGNING);
        let is_small = blob_size(layer).is_ok_and(|size| size <= MAX_SIGNATURE_BYTES);
        if !is_small || !(detached.is_some() || layer.media_type.starts_with(BUNDLE_PREFIX)) {
            return Ok(None);
        }
        self.count_download()?;
        let blob = self.session.blob("signature", layer).await;
        Ok(self.if_readable(blob)?.and_then(|blob| match detached {
            Some((signature, all)) => Signature::from_simple_signing(blob, signature, all, self.digest.as_str()),
            None => Signature::from_bundle(&blob, self.digest.as_str()),
        }))
    }

    fn count_download(&mut self) -> Result<(), Cause> {
        self.downloads += 1;
        let too_many = || format!("the signatures of {} exceed the limit of {MAX_DOWNLOADS} downloads", self.digest);
        if self.downloads > MAX_DOWNLOADS { Err(Cause::Unverified(too_many())) } else { Ok(()) }
    }

    /// One missing or broken signature must not hide a good one. An outage is reported as such.
    fn if_readable<T>(&mut self, result: Result<T, Cause>) -> Result<Option<T>, Cause> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Cause::NotFound(_) | Cause::Malformed(_) | Cause::DigestMismatch { .. }) => Ok(None),
            Err(denial @ Cause::Denied(_)) => {
                self.denial = Some(denial);
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }
}

fn may_be_signature(referrer: &Referrer) -> bool {
    let kind = referrer.artifact_type.as_deref().unwrap_or_default();
    let predicate = referrer.annotations.as_ref().and_then(|annotations| annotations.get(PREDICATE_ANNOTATION));
    (matches!(kind, "" | EMPTY_ARTIFACT | SIGNATURE_ARTIFACT) || kind.starts_with(BUNDLE_PREFIX))
        && predicate.is_none_or(|predicate| predicate == Signature::PREDICATE)
}
