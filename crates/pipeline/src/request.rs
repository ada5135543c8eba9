//! What one render is asked for with.

use std::sync::Arc;

use davit_api::{App, Inputs, TakenOver};
use davit_model::digest::DigestKey;
use davit_model::install::package_version;
use davit_model::takeover;

use crate::ChartRequest;

pub struct RenderRequest {
    pub app: Arc<App>,
    /// The content of all that the App's spec refers to.
    pub inputs: Inputs,
    pub key: DigestKey,
    pub taken_over: Option<TakenOver>,
    /// An App that has a chart needs it.
    pub chart: Option<ChartRequest>,
    /// These two go into the render's record as they are.
    pub spec_digest: String,
    pub input_versions: String,
}

impl RenderRequest {
    pub(crate) fn values_digest(&self) -> String {
        davit_model::digest::values_digest(&self.app.spec, &self.inputs, &self.key)
    }

    /// Whether the values go without their schema's defaults, as under kapp-controller.
    pub fn withholds_defaults(&self) -> bool {
        let withholds = |it| takeover::withholds_defaults(it, package_version(&self.app), &self.values_digest());
        self.taken_over.as_ref().is_some_and(withholds)
    }
}
