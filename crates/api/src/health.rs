//! When objects of a kind count as ready.

wire_structs! {
    /// CEL expressions that say when objects of a kind are ready. The object's top-level fields are the variables. The
    /// first that is true of inProgress, failed and current decides; if none is, the wait goes on.
    pub struct HealthCheck {
        /// The kind's API version. Only the group counts.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1, max = 320))]
        pub api_version: String,
        /// The kind.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1, max = 63))]
        pub kind: String,
        /// True while the object is on its way.
        #[schemars(length(max = 4096))]
        pub in_progress: String,
        /// True if it has failed, which fails the run.
        #[schemars(length(max = 4096))]
        pub failed: String,
        /// True once it is ready.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1, max = 4096))]
        pub current: String,
    }
}
