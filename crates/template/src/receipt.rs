//! What a chart's render read beside its spec and files. With that, a sync can tell that nothing changed, and start no
//! helm.

use davit_model::chart::{History, Lookup};
use serde::{Deserialize, Serialize};

use crate::helm::{FollowedApis, Reads};
use crate::input_digest::digest;
use crate::{Rendered, kbld};

/// It is stored, so a new field needs a default. It can hold names that came from a Secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Receipt {
    /// The digest of the steps, their values and the files.
    pub(crate) plan: String,
    pub(crate) images: Vec<kbld::Question>,
    pub(crate) apis: Option<FollowedApis>,
    /// Of objects that the App does not deploy.
    pub lookups: Vec<Lookup>,
    /// What the chart was told.
    pub history: History,
    pub log: String,
    pub values_problems: Vec<String>,
    pub reads_secrets: bool,
}

/// The part of a [`Receipt`] that a render has no other place for.
#[derive(Default)]
pub(crate) struct Basis {
    pub(crate) plan: [u8; 32],
    pub(crate) images: Vec<kbld::Question>,
    pub(crate) apis: Option<FollowedApis>,
    pub(crate) reads: Reads,
    pub(crate) history: History,
}

impl Basis {
    pub(crate) fn footprint(&self) -> usize {
        self.reads.footprint() + self.apis.as_ref().map_or(0, FollowedApis::footprint)
    }
}

impl Rendered {
    pub fn receipt(&self) -> Receipt {
        Receipt {
            plan: hex::encode(self.basis.plan),
            images: self.basis.images.clone(),
            apis: self.basis.apis.clone(),
            lookups: self.basis.reads.of_others(),
            history: self.basis.history,
            log: self.log().to_owned(),
            values_problems: self.values_problems().to_vec(),
            reads_secrets: self.reads_secrets(),
        }
    }
}

/// A chart's history and the cluster's capabilities are no part of it: under Helm, they start no upgrade.
pub(crate) fn input_digest(plan: [u8; 32], images: &kbld::Lookups, reads: &Vec<(Lookup, [u8; 32])>) -> String {
    let rest = (plan, images.resolved());
    hex::encode(if reads.is_empty() { digest(&rest) } else { digest(&(rest, reads)) })
}
