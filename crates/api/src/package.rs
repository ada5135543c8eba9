//! Package and PackageMetadata: what authors publish.

use kube::CustomResource;

use crate::wire::any_object;
use crate::{AppSpec, Dependency};

wire_structs! {
    /// One version of a package.
    #[derive(CustomResource)]
    #[kube(
        group = "data.packaging.carvel.dev", version = "v1alpha1", kind = "Package", namespaced, shortname = "pkg",
        selectable = ".spec.refName", selectable = ".spec.version", derive = "Default", derive = "PartialEq",
        doc = "A Package is one installable version of a package. Those in the global namespace serve every namespace.",
        printcolumn(name = "PackageMetadata Name", type_ = "string", json_path = ".spec.refName"),
        printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct PackageSpec {
        /// The package's name, shared by all its versions and its PackageMetadata, such as web.example.com.
        #[serde_with(skip_apply)]
        #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
            "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?){2,}$')",
            "message": "must be a lower-case DNS name of three or more parts, such as web.example.com",
        }]))]
        pub ref_name: String,
        /// A semantic version with no leading v, such as 1.2.3 or 1.2.3-rc.1+build.4.
        #[serde_with(skip_apply)]
        #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
            "rule": format!("self.matches('{}')", version_pattern()),
            "message": "must be a semantic version with no leading v, such as 1.2.3",
        }]))]
        pub version: String,
        /// The App that an install of this version gets.
        pub template: Option<AppTemplate>,
        /// Packages that must be installed first.
        #[schemars(length(max = 100))]
        pub dependencies: Vec<Dependency>,
        /// The values that this version takes, with their defaults.
        pub values_schema: Option<ValuesSchema>,
        /// The Kubernetes versions that this version runs on.
        pub kubernetes_version_selection: Option<PlatformSelection>,
        /// The kapp-controller versions whose API this version needs.
        pub kapp_controller_version_selection: Option<PlatformSelection>,
        /// The versions that can upgrade straight to this one, such as ">=1.4.0". An install on another goes by way of
        /// one of them. Default: any.
        #[schemars(length(max = 1024))]
        pub upgrades_from: String,
        /// Why this version must not be newly selected. Installs that run it keep running, and say so.
        #[schemars(length(max = 1024))]
        pub withdrawn: String,
        /// Licenses that apply.
        pub licenses: Vec<String>,
        /// When this version was released.
        #[schemars(extend("format" = "date-time"))]
        pub released_at: Option<String>,
        /// What changed in this version.
        pub release_notes: String,
        /// The resources that an install needs, in words.
        pub capacity_requirements_description: String,
        /// The software that this version contains.
        pub included_software: Vec<IncludedSoftware>,
    }

    /// The App that an install gets.
    pub struct AppTemplate {
        /// The App's spec. The install decides its account, cluster, namespace, pause, deletion, managed-by label,
        /// dependsOn, run template and its drift, failure, approval and validation policies, whatever is set here.
        pub spec: Option<AppSpec>,
    }

    /// The values that a version takes.
    pub struct ValuesSchema {
        /// An OpenAPI v3 schema of the values.
        #[serde(rename = "openAPIv3")]
        #[schemars(schema_with = "any_object")]
        pub open_api_v3: Option<crate::OpenApiSchema>,
    }

    /// The versions of a platform that a Package accepts.
    pub struct PlatformSelection {
        /// A version range, such as ">=1.30.0". The platform's prerelease and build parts are ignored.
        pub constraints: String,
    }

    /// A piece of software inside a package.
    pub struct IncludedSoftware {
        /// Its name.
        pub display_name: String,
        /// Its version.
        pub version: String,
        /// What it does.
        pub description: String,
    }

    /// What all versions of a package share, for display.
    #[derive(CustomResource)]
    #[kube(
        group = "data.packaging.carvel.dev", version = "v1alpha1", kind = "PackageMetadata", namespaced,
        plural = "packagemetadatas", shortname = "pkgm", derive = "Default", derive = "PartialEq",
        doc = "A PackageMetadata describes the Packages whose spec.refName is its name.",
        printcolumn(name = "Display Name", type_ = "string", json_path = ".spec.displayName"),
        printcolumn(name = "Categories", type_ = "string", json_path = ".spec.categories"),
        printcolumn(name = "Short Description", type_ = "string", json_path = ".spec.shortDescription"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct PackageMetadataSpec {
        /// The package's name, for people.
        pub display_name: String,
        /// What the package does, in a line.
        pub short_description: String,
        /// What the package does, in full.
        pub long_description: String,
        /// An SVG icon, in base64.
        #[serde(rename = "iconSVGBase64")]
        pub icon_svg_base64: String,
        /// Who publishes the package.
        pub provider_name: String,
        /// Who maintains the package.
        pub maintainers: Vec<Maintainer>,
        /// Categories under which catalogues list the package.
        pub categories: Vec<String>,
        /// How to get support.
        pub support_description: String,
    }

    /// Someone who maintains a package.
    pub struct Maintainer {
        /// Name of the person or team.
        pub name: String,
    }
}

fn version_pattern() -> String {
    // Nineteen digits always fit the 64 bits that a version number is parsed into.
    let number = "(0|[1-9][0-9]{0,18})";
    let prerelease = "(0|[1-9][0-9]*|[0-9]*[a-zA-Z-][0-9a-zA-Z-]*)";
    let build = "[0-9a-zA-Z-]+";
    format!("^{number}[.]{number}[.]{number}(-{prerelease}([.]{prerelease})*)?([+]{build}([.]{build})*)?$")
}
