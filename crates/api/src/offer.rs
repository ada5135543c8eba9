//! InstallOffer: what other namespaces may know of an install that is offered to them.

use kube::CustomResource;

wire_structs! {
    /// What the install runs, and who may rely on it.
    #[derive(CustomResource)]
    #[kube(
        group = "davit.dev", version = "v1alpha1", kind = "InstallOffer", namespaced,
        derive = "Default", derive = "PartialEq",
        doc = "An InstallOffer shows every user that the PackageInstall of the same name has spec.offerTo. The controller writes it, and never reads it.",
        printcolumn(name = "Package", type_ = "string", json_path = ".spec.refName"),
        printcolumn(name = "Version", type_ = "string", json_path = ".spec.runningVersion"),
        printcolumn(name = "To", type_ = "string", json_path = ".spec.namespaces"),
        printcolumn(name = "Usable", type_ = "boolean", json_path = ".spec.usable"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct InstallOfferSpec {
        /// The package that is installed. Empty for a chart.
        pub ref_name: String,
        /// The namespaces that may rely on it; * stands for all.
        pub namespaces: Vec<String>,
        /// The version of the last successful deploy.
        pub running_version: String,
        /// The version that the install selects.
        pub version: String,
        /// Whether it meets a dependency now: it is neither installing, changing nor unhealthy.
        pub usable: bool,
    }
}
