//! The controller's flags, as far as they decide what an App becomes.

use davit_model::defaults::Defaults;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Holds `kapp-controller-config`.
    pub system_namespace: String,
    /// Its Packages can be installed in every namespace.
    pub global_namespace: String,
    /// Before `kapp-controller-config` is laid over them.
    pub defaults: Defaults,
    pub fetch: davit_fetch::Settings,
    pub template: davit_template::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            system_namespace: "davit-system".into(),
            global_namespace: "kapp-controller-packaging-global".into(),
            defaults: Defaults::default(),
            fetch: davit_fetch::Settings::default(),
            template: davit_template::Settings::default(),
        }
    }
}
