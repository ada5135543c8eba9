//! The fetch steps of an App.

use std::collections::BTreeMap;

use crate::wire::exactly_one_of;

wire_structs! {
    /// One source of files. Set exactly one kind.
    #[schemars(extend("x-kubernetes-validations" =
        exactly_one_of(&["inline", "image", "imgpkgBundle", "http", "git", "helmChart"])))]
    pub struct FetchStep {
        /// Files given in the resource itself, or in Secrets and ConfigMaps.
        pub inline: Option<Inline>,
        /// The files of an OCI image.
        pub image: Option<ImageSource>,
        /// The files of an imgpkg bundle, with its images lock pointed at relocated images.
        pub imgpkg_bundle: Option<BundleSource>,
        /// An archive or a single file from a URL.
        pub http: Option<HttpSource>,
        /// A checkout of a git repository.
        pub git: Option<GitSource>,
        /// A chart from a Helm repository.
        pub helm_chart: Option<HelmChartSource>,
        /// Directory that receives the files. With several steps it defaults to the step's index, from 0.
        pub path: String,
    }

    /// Files given in the resource itself, or in Secrets and ConfigMaps.
    pub struct Inline {
        /// Maps each file name, which may contain slashes, to its content.
        pub paths: BTreeMap<String, String>,
        /// Secrets and ConfigMaps whose keys become files. Later entries overwrite earlier ones.
        pub paths_from: Vec<InlineSource>,
    }

    /// A Secret or ConfigMap whose keys become files.
    pub struct InlineSource {
        /// A Secret in the App's namespace.
        pub secret_ref: Option<InlineRef>,
        /// A ConfigMap in the App's namespace.
        pub config_map_ref: Option<InlineRef>,
    }

    /// Names a Secret or ConfigMap, and where its files go.
    pub struct InlineRef {
        /// Name of the object.
        pub name: String,
        /// The only key to use. Default: all keys.
        pub key: String,
        /// Directory that receives the files. Default: the top directory.
        pub directory_path: String,
    }

    /// Names an object in the same namespace.
    pub struct LocalRef {
        /// Name of the object.
        pub name: String,
    }

    /// The files of an OCI image.
    pub struct ImageSource {
        /// Image reference, by tag or digest.
        pub url: String,
        /// Picks the highest matching tag. The reference then carries no tag.
        pub tag_selection: Option<TagSelection>,
        /// Secret with registry credentials. Default: anonymous.
        pub secret_ref: Option<LocalRef>,
        /// Keeps only this directory of the image.
        pub sub_path: String,
        /// Refuses the image unless it is signed by one of these signers.
        pub verify: Option<Verify>,
    }

    /// The files of an imgpkg bundle.
    pub struct BundleSource {
        /// Bundle reference, by tag or digest.
        pub image: String,
        /// Picks the highest matching tag. The reference then carries no tag.
        pub tag_selection: Option<TagSelection>,
        /// Secret with registry credentials. Default: anonymous.
        pub secret_ref: Option<LocalRef>,
        /// Refuses the bundle unless it is signed by one of these signers.
        pub verify: Option<Verify>,
    }

    /// Demands a signature by any one of these keys and identities.
    pub struct Verify {
        /// Secret whose values are public keys: cosign's in PEM form, or PGP keys for a chart's provenance file.
        pub secret_ref: Option<LocalRef>,
        /// Who may have signed with cosign and no key.
        #[schemars(length(max = 32))]
        pub keyless: Vec<KeylessIdentity>,
        /// Secret whose key trusted_root.json has the authorities and logs that keyless believes.
        /// Default: the controller's, which is Sigstore's public one.
        pub trusted_root_secret_ref: Option<LocalRef>,
    }

    /// Whom a signing certificate must name. Set issuer or issuerPattern, and subject or subjectPattern.
    pub struct KeylessIdentity {
        /// The OIDC issuer, such as https://token.actions.githubusercontent.com.
        pub issuer: String,
        /// A regular expression that must match the whole issuer.
        pub issuer_pattern: String,
        /// The signer's email address or URI, such as that of a workflow.
        pub subject: String,
        /// A regular expression that must match the whole subject.
        pub subject_pattern: String,
    }

    /// An archive or a single file from a URL.
    pub struct HttpSource {
        /// Address of a zip, tgz or tar archive, or of any other single file.
        pub url: String,
        /// Expected SHA-256 of the download, in hex.
        pub sha256: String,
        /// Secret with the keys username and password, or with the key token.
        pub secret_ref: Option<LocalRef>,
        /// Keeps only this directory of the archive.
        pub sub_path: String,
    }

    /// A checkout of a git repository.
    pub struct GitSource {
        /// HTTP(S) or SSH address of the repository.
        pub url: String,
        /// Tag, commit, or branch written as origin/NAME. Wins over refSelection.
        #[serde(rename = "ref")]
        pub reference: String,
        /// Picks the highest matching tag.
        pub ref_selection: Option<TagSelection>,
        /// Secret with ssh-privatekey and ssh-knownhosts, or with username and password.
        pub secret_ref: Option<LocalRef>,
        /// Keeps only this directory of the checkout.
        pub sub_path: String,
        /// Leaves Git LFS pointers as they are.
        pub lfs_skip_smudge: bool,
        /// Sends credentials without waiting for the server to ask.
        #[serde(rename = "forceHTTPBasicAuth")]
        pub force_http_basic_auth: bool,
        /// Number of commits to fetch; 0 fetches all. Default: 1.
        pub depth: Option<i64>,
    }

    /// A chart from a Helm repository.
    pub struct HelmChartSource {
        /// Name of the chart.
        pub name: String,
        /// Version of the chart, or a range such as ^1.2. Default: the latest.
        pub version: String,
        /// The sha256:HEX that this version must have: that of its archive, or of its manifest in a registry. Once it is
        /// cached, a sync asks the repository nothing.
        pub digest: String,
        /// Where the chart is published.
        pub repository: Option<HelmRepository>,
        /// Refuses the chart unless it is signed by one of these signers.
        pub verify: Option<Verify>,
    }

    /// Where a chart is published.
    pub struct HelmRepository {
        /// Address of an index repository, or an oci:// address.
        pub url: String,
        /// Secret with the keys username and password.
        pub secret_ref: Option<LocalRef>,
    }

    /// How to pick a tag.
    pub struct TagSelection {
        /// Reads tags as semantic versions and picks the highest match.
        pub semver: Option<VersionSelection>,
    }

    /// Picks the highest version that fits.
    pub struct VersionSelection {
        /// A version such as 1.2.3, or a range such as ">=1.0.0 <2.0.0", 1.x or ^1.2. Empty matches every version.
        pub constraints: String,
        /// Allows prereleases: all of them if empty, else those with a listed identifier.
        pub prereleases: Option<Prereleases>,
    }

    /// Which prereleases are allowed.
    pub struct Prereleases {
        /// Non-numeric parts, such as rc or beta, of which a prerelease must have one. Default: any.
        pub identifiers: Vec<String>,
    }
}

impl Verify {
    /// The Secrets that it names.
    pub fn secret_refs(&self) -> impl Iterator<Item = &LocalRef> {
        self.secret_ref.iter().chain(&self.trusted_root_secret_ref)
    }
}

impl FetchStep {
    /// The signature that this step itself demands.
    pub fn verify(&self) -> Option<&Verify> {
        let of_image = self.image.as_ref().and_then(|source| source.verify.as_ref());
        let of_bundle = || self.imgpkg_bundle.as_ref()?.verify.as_ref();
        of_image.or_else(of_bundle).or_else(|| self.helm_chart.as_ref()?.verify.as_ref())
    }

    /// The Secret that holds this step's credentials.
    pub fn secret_ref(&self) -> Option<&LocalRef> {
        let repository = self.helm_chart.as_ref().and_then(|chart| chart.repository.as_ref());
        let slots = [
            self.image.as_ref().map(|source| &source.secret_ref),
            self.imgpkg_bundle.as_ref().map(|source| &source.secret_ref),
            self.http.as_ref().map(|source| &source.secret_ref),
            self.git.as_ref().map(|source| &source.secret_ref),
            repository.map(|source| &source.secret_ref),
        ];
        slots.into_iter().flatten().next()?.as_ref()
    }

    /// Where this step names its credentials, if its kind takes any.
    pub fn secret_ref_slot(&mut self) -> Option<&mut Option<LocalRef>> {
        let repository = self.helm_chart.as_mut().and_then(|chart| chart.repository.as_mut());
        let slots = [
            self.image.as_mut().map(|source| &mut source.secret_ref),
            self.imgpkg_bundle.as_mut().map(|source| &mut source.secret_ref),
            self.http.as_mut().map(|source| &mut source.secret_ref),
            self.git.as_mut().map(|source| &mut source.secret_ref),
            repository.map(|source| &mut source.secret_ref),
        ];
        slots.into_iter().flatten().next()
    }
}
