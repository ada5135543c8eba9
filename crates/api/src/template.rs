//! The template steps of an App.

use crate::wire::{any_object, exactly_one_of};
use crate::{Inline, LocalRef};

wire_structs! {
    /// One step that turns files into objects. Set exactly one kind.
    #[schemars(extend("x-kubernetes-validations" =
        exactly_one_of(&["ytt", "kbld", "helmTemplate", "sops", "cue", "kustomize", "relocate", "jsonnet"])))]
    pub struct TemplateStep {
        /// Renders ytt templates and overlays.
        pub ytt: Option<YttStep>,
        /// Replaces image references with digests, from a lock or a registry.
        pub kbld: Option<KbldStep>,
        /// Renders a Helm chart.
        pub helm_template: Option<HelmTemplateStep>,
        /// Decrypts files named *.sops.yml or *.sops.yaml.
        pub sops: Option<SopsStep>,
        /// Exports a CUE package.
        pub cue: Option<CueStep>,
        /// Builds a kustomization, or patches the previous step's output.
        pub kustomize: Option<KustomizeStep>,
        /// Gives the images in the previous step's output the names that davit package copy gave them.
        pub relocate: Option<RelocateStep>,
        /// Reserved. A run that uses it fails.
        pub jsonnet: Option<ReservedStep>,
    }

    /// Renames images to their copies.
    pub struct RelocateStep {
        /// The REGISTRY/REPOSITORY that they were copied to. An image becomes REGISTRY/REPOSITORY/HOST/PATH, with
        /// its tag and digest, unless it is in that registry already.
        pub to: String,
    }

    /// Reserved.
    pub struct ReservedStep {}

    /// Renders ytt templates and overlays.
    pub struct YttStep {
        /// Files and directories to read, where "-" is the previous step's output.
        /// Default: all fetched files in the first step, else the previous step's output.
        pub paths: Vec<String>,
        /// More files, read after paths, so that their overlays apply last.
        pub inline: Option<Inline>,
        /// Data values as plain YAML. Later entries override earlier ones.
        pub values_from: Vec<ValuesSource>,
        /// Permits plain # comments in templates.
        pub ignore_unknown_comments: bool,
        /// Accepts only the strict subset of YAML.
        pub strict: bool,
        /// File marks, each written as PATH:KEY=VALUE.
        pub file_marks: Vec<String>,
    }

    /// Replaces image references with digests.
    pub struct KbldStep {
        /// Files and directories to read, where "-" is the previous step's output.
        /// A bundle usually lists "-" and .imgpkg/images.yml.
        pub paths: Vec<String>,
        /// Registry Secrets for looking up tags, beside those of the fetch steps. Each must name its hosts.
        pub secret_refs: Vec<LocalRef>,
    }

    /// Renders a Helm chart.
    pub struct HelmTemplateStep {
        /// Release name. Default: the App's name.
        pub name: String,
        /// Release namespace. Default: the App's namespace.
        pub namespace: String,
        /// Directory of the chart. Default: the top directory.
        pub path: String,
        /// Values files. Later entries override earlier ones.
        pub values_from: Vec<ValuesSource>,
        /// If present, tells the chart the cluster's version.
        pub kubernetes_version: Option<VersionOverride>,
        /// If present, tells the chart the cluster's API versions.
        #[serde(rename = "kubernetesAPIs")]
        pub kubernetes_apis: Option<ApisOverride>,
    }

    /// Decrypts files, with the private keys given here, or else by a key service as the App's service account.
    pub struct SopsStep {
        /// Decrypts with PGP keys.
        pub pgp: Option<SopsKeys>,
        /// Decrypts with age keys.
        pub age: Option<SopsKeys>,
        /// Files and directories to search. Default: all fetched files.
        pub paths: Vec<String>,
    }

    /// Private keys for decryption.
    pub struct SopsKeys {
        /// Secret whose values are private keys.
        pub private_keys_secret_ref: Option<LocalRef>,
    }

    /// Exports a CUE package.
    pub struct CueStep {
        /// Files or packages to export. Default: the top directory.
        pub paths: Vec<String>,
        /// Data files that are unified with the package.
        pub values_from: Vec<ValuesSource>,
        /// The path at which the values are placed.
        pub input_expression: String,
        /// The expression to export. Default: everything.
        pub output_expression: String,
    }

    /// Builds a kustomization, or patches the previous step's output.
    pub struct KustomizeStep {
        /// A fetched directory with a kustomization, which gets the previous step's output as one more resource; or "-"
        /// for that output alone. Default: "-" if there are patches and a previous step, else the top directory.
        pub path: String,
        /// Applied to the result, in order.
        #[schemars(length(max = 256))]
        pub patches: Vec<KustomizePatch>,
    }

    /// A patch, as in a kustomization.
    #[schemars(extend("required" = ["patch"]))]
    pub struct KustomizePatch {
        /// A strategic merge patch, or a list of JSON Patch operations, as YAML or JSON.
        pub patch: String,
        /// The objects to patch. Default: the one that a strategic merge patch names.
        pub target: Option<PatchTarget>,
    }

    /// Selects the objects that match all that is given. All but the selectors are regular expressions.
    pub struct PatchTarget {
        /// API group, such as apps.
        pub group: String,
        /// API version, such as v1.
        pub version: String,
        /// Kind, such as Deployment.
        pub kind: String,
        /// Name of the object.
        pub name: String,
        /// Namespace, as the manifest has it.
        pub namespace: String,
        /// A selector on labels, such as tier=web.
        pub label_selector: String,
        /// A selector on annotations, written as one on labels.
        pub annotation_selector: String,
    }

    /// One source of values.
    pub struct ValuesSource {
        /// A Secret in the App's namespace. Each key is a values file, applied in key order.
        pub secret_ref: Option<KeyRef>,
        /// A ConfigMap in the App's namespace. Each key is a values file, applied in key order.
        pub config_map_ref: Option<KeyRef>,
        /// Values written in place. Whoever may read the App can read them.
        #[schemars(schema_with = "any_object")]
        pub inline: Option<serde_json::Value>,
        /// A fetched file, or "-" for the previous step's output.
        pub path: String,
        /// Values taken from the App's metadata and from the cluster.
        #[serde(rename = "downwardAPI")]
        pub downward_api: Option<DownwardApi>,
    }

    /// Names a Secret or ConfigMap in the same namespace.
    pub struct KeyRef {
        /// Name of the object.
        pub name: String,
        /// The only key to use. Default: all keys.
        pub key: String,
    }

    /// Values taken from the App's metadata and from the cluster.
    pub struct DownwardApi {
        /// One value each.
        pub items: Vec<DownwardItem>,
    }

    /// One value taken from the App's metadata or from the cluster.
    pub struct DownwardItem {
        /// Name of the value. Dots nest, and \. is a literal dot.
        pub name: String,
        /// Path into the App's metadata, such as metadata.namespace or metadata.labels['team'].
        pub field_path: String,
        /// The target cluster's version.
        pub kubernetes_version: Option<VersionOverride>,
        /// The kapp-controller version whose API the controller serves.
        pub kapp_controller_version: Option<VersionOverride>,
        /// The cluster's API versions, each as GROUP/VERSION.
        #[serde(rename = "kubernetesAPIs")]
        pub kubernetes_apis: Option<ApisOverride>,
    }

    /// A version that is looked up unless given.
    pub struct VersionOverride {
        /// Used in place of the real version.
        pub version: String,
    }

    /// API versions that are looked up unless given.
    pub struct ApisOverride {
        /// Used in place of the real list.
        pub group_versions: Vec<String>,
    }
}

impl TemplateStep {
    /// `None` for a kind of step that takes no values.
    pub fn values_from(&self) -> Option<&[ValuesSource]> {
        match self {
            Self { ytt: Some(step), .. } => Some(&step.values_from),
            Self { helm_template: Some(step), .. } => Some(&step.values_from),
            Self { cue: Some(step), .. } => Some(&step.values_from),
            _ => None,
        }
    }
}
