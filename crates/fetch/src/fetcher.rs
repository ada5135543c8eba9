//! Runs an App's fetch steps.

use std::sync::Arc;

use davit_api::{FetchStep, Inputs, Verify, VersionSelection};

use crate::error::{Cause, Error};
use crate::lock_config::{self, Resolved};
use crate::oci::{Flavor, Platform, Reference, Registries, Source};
use crate::settings::Settings;
use crate::shared::Shared;
use crate::signature::Demand;
use crate::tree::Tree;
use crate::{inline_files, layout};

const MAX_STEPS: usize = 100;

/// Fetches for all Apps. Clones share connections and the cache.
#[derive(Clone)]
pub struct Fetcher {
    shared: Arc<Shared>,
    controller_demand: Result<Option<Demand>, Cause>,
    registries: Arc<Registries>,
}

/// The result of all of an App's fetch steps. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Fetched {
    tree: Tree,
    lock_config: Arc<str>,
}

impl Fetched {
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// `sha256:<hex>` of the content, Secret files included.
    pub fn digest(&self) -> &str {
        self.tree.digest()
    }

    /// What each step resolved to, for `status.fetch.stdout`.
    pub fn lock_config(&self) -> &str {
        &self.lock_config
    }
}

/// Files that are already at hand, such as an author's folder.
impl From<Tree> for Fetched {
    fn from(tree: Tree) -> Self {
        Self { tree, lock_config: Arc::default() }
    }
}

impl Fetcher {
    /// Fails if a CA certificate or a proxy URL is malformed.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let controller_demand = Demand::of_controller(&settings.cosign_public_keys);
        let shared = Arc::new(Shared::new(settings).map_err(|cause| Error::new("fetch settings", cause))?);
        Ok(Self { registries: Arc::new(Registries::new(shared.clone())), shared, controller_demand })
    }

    /// Runs the steps in order. Dropping the future cancels it without harm to others that share its downloads.
    pub async fn fetch(&self, steps: &[FetchStep], inputs: &Inputs) -> Result<Fetched, Error> {
        self.fetch_verified(steps, &[], inputs).await
    }

    /// As [`fetch`](Self::fetch), and every step must also meet each of `demands`.
    pub async fn fetch_verified(
        &self,
        steps: &[FetchStep],
        demands: &[Verify],
        inputs: &Inputs,
    ) -> Result<Fetched, Error> {
        let overall = |cause| Error::new("fetch", cause);
        if steps.is_empty() || steps.len() > MAX_STEPS {
            return Err(overall(Cause::Invalid(format!("at least one step is needed, and at most {MAX_STEPS}"))));
        }
        let directories = layout::directories(steps).map_err(overall)?;
        let demands = self.common_demands(steps, demands, inputs).map_err(overall)?;
        let (mut contents, mut resolved, mut bytes, mut entries) = (Vec::new(), Vec::new(), 0, 0);
        for step in steps {
            let (content, record) = self.fetch_step(step, &demands, inputs).await?;
            (bytes, entries) = (bytes + content.content_bytes(), entries + content.entry_count());
            self.check_totals(bytes, entries).map_err(overall)?;
            contents.push(content);
            resolved.push(record);
        }
        let lock_config = lock_config::text(&directories, resolved).map_err(overall)?.into();
        Ok(Fetched { tree: layout::join(steps, &directories, &contents), lock_config })
    }

    /// The digest that `image` has now, asked anonymously.
    pub async fn resolve_digest(&self, image: &Reference) -> Result<String, Error> {
        self.registries.resolve_digest(image).await
    }

    /// If `image` is an index, the digest of its one manifest for `platform`. Asked anonymously.
    pub async fn select_platform(&self, image: &Reference, platform: &Platform) -> Result<Option<String>, Error> {
        self.registries.select_platform(image, platform).await
    }

    /// The highest tag in `image`'s repository that fits `selection`, asked anonymously.
    pub async fn select_tag(&self, image: &Reference, selection: &VersionSelection) -> Result<String, Error> {
        self.registries.select_tag(image, selection).await
    }

    /// The demands on every step. A step that could never meet them is refused before anything is requested.
    fn common_demands(&self, steps: &[FetchStep], asked: &[Verify], inputs: &Inputs) -> Result<Vec<Demand>, Cause> {
        let mut demands = Vec::from_iter(self.controller_demand.clone()?);
        for verify in asked {
            demands.push(Demand::of(verify, inputs)?);
        }
        let unsignable = steps.iter().position(|step| step.image.is_none() && step.imgpkg_bundle.is_none());
        match demands.first().zip(unsignable) {
            Some((Demand { origin, .. }, index)) => Err(Cause::Unverified(format!(
                "step {index} cannot be verified, and {origin} demands a signature; only image and imgpkgBundle can be signed"
            ))),
            None => Ok(demands),
        }
    }

    async fn fetch_step(
        &self,
        step: &FetchStep,
        common: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Tree, Resolved), Error> {
        let own = step.verify().map(|verify| Demand::of(verify, inputs)).transpose();
        let own = own.map_err(|cause| Error::new("fetch", cause))?;
        let demands = &Vec::from_iter(common.iter().cloned().chain(own));
        let FetchStep { inline, image, imgpkg_bundle, http, git, helm_chart, path: _ } = step;
        let unsupported = |kind| Err(Error::new(kind, Cause::Unsupported));
        let secret = step.secret_ref().map(|secret| secret.name.as_str());
        match (inline, image, imgpkg_bundle, http, git, helm_chart) {
            (Some(inline), None, None, None, None, None) => {
                Ok((inline_files(inline, inputs)?, Resolved::new("inline", [])))
            }
            (None, Some(image), None, None, None, None) => {
                let selection = image.tag_selection.as_ref();
                let source = Source { flavor: Flavor::Image, reference: &image.url, selection, secret, demands };
                let pulled = self.registries.pull(&source, inputs).await?;
                let tree = layout::narrow(pulled.tree, &image.sub_path).map_err(|cause| source.error(cause))?;
                Ok((tree, Resolved::new("image", [("tag", pulled.tag), ("url", Some(pulled.pinned))])))
            }
            (None, None, Some(bundle), None, None, None) => {
                let selection = bundle.tag_selection.as_ref();
                let source = Source { flavor: Flavor::Bundle, reference: &bundle.image, selection, secret, demands };
                let pulled = self.registries.pull(&source, inputs).await?;
                Ok((pulled.tree, Resolved::new("imgpkgBundle", [("image", Some(pulled.pinned)), ("tag", pulled.tag)])))
            }
            (None, None, None, Some(_), None, None) => unsupported("http"),
            (None, None, None, None, Some(_), None) => unsupported("git"),
            (None, None, None, None, None, Some(_)) => unsupported("helmChart"),
            _ => Err(Error::new("fetch", Cause::Invalid("each step needs exactly one source".into()))),
        }
    }

    fn check_totals(&self, bytes: usize, entries: usize) -> Result<(), Cause> {
        if bytes as u64 > self.shared.settings.max_unpacked_bytes {
            return Err(Cause::TooLarge { what: "unpacked content", limit: self.shared.settings.max_unpacked_bytes });
        }
        if entries > self.shared.settings.max_files {
            Err(Cause::TooManyFiles(self.shared.settings.max_files))
        } else {
            Ok(())
        }
    }
}
