//! PackageRepository: a source of Packages.

use kube::CustomResource;

use crate::wire::exactly_one_of;
use crate::{BundleSource, FetchStep, GitSource, GoDuration, HttpSource, ImageSource, Inline, RunStatus};

wire_structs! {
    /// Where the Packages come from.
    #[derive(CustomResource)]
    #[kube(
        group = "packaging.carvel.dev", version = "v1alpha1", kind = "PackageRepository", namespaced,
        plural = "packagerepositories", shortname = "pkgr", category = "carvel", status = "RunStatus",
        derive = "Default", derive = "PartialEq",
        doc = "A PackageRepository keeps the Packages and PackageMetadata of a source present in its namespace.",
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.friendlyDescription"),
    )]
    pub struct PackageRepositorySpec {
        /// The source. Its content needs a directory named packages. Set exactly one kind.
        #[serde_with(skip_apply)]
        pub fetch: RepositorySource,
        /// The REGISTRY/REPOSITORY that davit package copy took this repository to. Its Packages then take their charts,
        /// and the images that those name, from there. Default: from where the Packages say.
        pub copied_to: String,
        /// The service account whose workload identity logs in to a cloud's registry. Nothing else is done as it.
        pub service_account_name: String,
        /// Starts no new sync. Deletion still happens.
        pub paused: bool,
        /// Time between syncs, such as 30s or 1h. Raised to the controller's minimum, 30s, if lower. Default: 10m.
        pub sync_period: Option<GoDuration>,
    }

    /// The source of a repository.
    #[schemars(extend("x-kubernetes-validations" =
        exactly_one_of(&["inline", "image", "imgpkgBundle", "http", "git"])))]
    pub struct RepositorySource {
        /// Files given in the resource itself, or in Secrets and ConfigMaps.
        pub inline: Option<Inline>,
        /// The files of an OCI image.
        pub image: Option<ImageSource>,
        /// The files of an imgpkg bundle. Its images lock decides which bundles the Packages name.
        pub imgpkg_bundle: Option<BundleSource>,
        /// An archive from a URL.
        pub http: Option<HttpSource>,
        /// A checkout of a git repository.
        pub git: Option<GitSource>,
    }
}

impl From<RepositorySource> for FetchStep {
    fn from(RepositorySource { inline, image, imgpkg_bundle, http, git }: RepositorySource) -> Self {
        Self { inline, image, imgpkg_bundle, http, git, ..Self::default() }
    }
}
