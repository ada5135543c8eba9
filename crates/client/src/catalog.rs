//! The Packages that a namespace can install: its own, and the global ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use davit_api::version::parse_tag;
use davit_api::{Package, PackageMetadata, PackageMetadataSpec};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Serialize;

use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{Session, checked};

const EXCLUDE_GLOBAL: &str = "kapp-controller.carvel.dev/exclude-global-packages";

pub struct Catalog {
    /// By name.
    pub listings: Vec<Listing>,
    /// The global namespace, if the user may not list its Packages. Installs can use them all the same.
    pub unreadable: Option<String>,
    /// Packages with a name like the one that was asked for in vain.
    similar: Vec<String>,
    /// Nearest first.
    pub namespaces: Vec<String>,
}

/// One package.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub name: String,
    #[serde(flatten)]
    pub metadata: PackageMetadataSpec,
    /// Newest first, and never empty.
    pub versions: Vec<Offered>,
}

#[derive(Serialize)]
pub struct Offered {
    pub namespace: String,
    pub version: String,
    #[serde(skip)]
    pub package: Arc<Package>,
}

impl Listing {
    /// The newest release, or else the newest prerelease.
    pub fn latest(&self) -> Option<&Offered> {
        let is_release = |offered: &&Offered| parse_tag(&offered.version).is_some_and(|version| version.pre.is_empty());
        self.versions.iter().find(is_release).or(self.versions.first())
    }
}

impl Catalog {
    pub(crate) fn packages(&self) -> Vec<Arc<Package>> {
        self.listings.iter().flat_map(|listing| &listing.versions).map(|offered| offered.package.clone()).collect()
    }

    /// Adds Packages that are about to be applied, in place of those with the same version.
    pub(crate) fn add(&mut self, packages: &[Arc<Package>]) {
        let mut all: Vec<_> = packages.iter().chain(&self.packages()).map(|it| Package::clone(it)).collect();
        let mut seen = HashSet::new();
        all.retain(|it| seen.insert((it.namespace(), it.spec.ref_name.clone(), it.spec.version.clone())));
        // Those of the global namespace count, even for a user who may not list the others there.
        self.namespaces.extend(self.unreadable.clone());
        self.listings = listings(all, Vec::new());
    }

    pub fn listing(&self, name: &str) -> Result<&Listing> {
        self.listings.iter().find(|listing| listing.name == name).ok_or_else(|| {
            let advice = match &self.unreadable {
                _ if !self.similar.is_empty() => format!("did you mean {}?", self.similar.join(" or ")),
                Some(global) => format!("you may not list the Packages in {global}"),
                None => "`davit package list` shows what there is".to_owned(),
            };
            Error::new(format!("package {name} not found in namespace {}; {advice}", self.namespaces.join(" or ")))
        })
    }
}

impl Session {
    /// All packages, or just the one called `name`.
    pub async fn catalog(&self, name: Option<&str>) -> Result<Catalog> {
        let (mut packages, mut metadata) = self.offered_in(Some(&self.namespace), name).await?;
        let (mut namespaces, mut unreadable) = (vec![self.namespace.clone()], None);
        let global = &self.setup().await?.settings.global_namespace;
        let home = Api::<Namespace>::all(self.client.clone()).get(&self.namespace).await;
        let home = home.to(format!("read Namespace {}", self.namespace)).unless(&[403, 404])?;
        if *global != self.namespace && home.is_none_or(|home| !home.annotations().contains_key(EXCLUDE_GLOBAL)) {
            match self.offered_in(Some(global), name).await.unless(&[403])? {
                Some(further) => {
                    packages.extend(further.0);
                    metadata.extend(further.1);
                    namespaces.push(global.clone());
                }
                None => unreadable = Some(global.clone()),
            }
        }
        let mut seen = HashSet::new();
        packages.retain(|package| seen.insert((package.spec.ref_name.clone(), package.spec.version.clone())));
        let mut similar = Vec::new();
        if let Some(word) = name.filter(|_| packages.is_empty()).and_then(|name| name.split('.').next()) {
            let names = Box::pin(self.catalog(None)).await?.listings.into_iter().map(|listing| listing.name);
            similar.extend(names.filter(|name| name.starts_with(word)).take(3));
        }
        Ok(Catalog { listings: listings(packages, metadata), unreadable, similar, namespaces })
    }

    /// The packages of each namespace, none hiding another. `None` if the user may not list them.
    pub async fn catalog_of_cluster(&self) -> Result<Option<Vec<Listing>>> {
        let Some((packages, metadata)) = self.offered_in(None, None).await.unless(&[403])? else { return Ok(None) };
        let mut namespaces = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        packages.into_iter().for_each(|it| namespaces.entry(it.namespace()).or_default().0.push(it));
        metadata.into_iter().for_each(|it| namespaces.entry(it.namespace()).or_default().1.push(it));
        Ok(Some(namespaces.into_values().flat_map(|(packages, metadata)| listings(packages, metadata)).collect()))
    }

    async fn offered_in(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<(Vec<Package>, Vec<PackageMetadata>)> {
        let name = name.map(checked).transpose()?;
        let only =
            |field| ListParams { field_selector: name.map(|name| format!("{field}={name}")), ..ListParams::default() };
        let (packages, metadata) =
            futures::join!(self.list(namespace, only("spec.refName")), self.list(namespace, only("metadata.name")));
        Ok((packages?, metadata.unless(&[403])?.unwrap_or_default()))
    }
}

/// Of metadata with one name, the first counts.
fn listings(packages: Vec<Package>, metadata: Vec<PackageMetadata>) -> Vec<Listing> {
    let mut metadata: BTreeMap<_, _> = metadata.into_iter().rev().map(|it| (it.name_any(), it.spec)).collect();
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for package in packages {
        let (namespace, version) = (package.namespace().unwrap_or_default(), package.spec.version.clone());
        versions.entry(package.spec.ref_name.clone()).or_default().push(Offered {
            namespace,
            version,
            package: package.into(),
        });
    }
    let listing = |(name, mut versions): (String, Vec<Offered>)| {
        versions.sort_by_cached_key(|offered| Reverse(parse_tag(&offered.version)));
        let metadata =
            PackageMetadataSpec { icon_svg_base64: String::new(), ..metadata.remove(&name).unwrap_or_default() };
        Listing { name, metadata, versions }
    };
    versions.into_iter().map(listing).collect()
}
