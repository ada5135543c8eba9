//! Where an image came from, as the annotation records it.

use serde::{Deserialize, Serialize};

/// Fields that kbld does not know are dropped, as it drops them.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    git: Option<Git>,
    #[serde(skip_serializing_if = "Option::is_none")]
    local: Option<Local>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved: Option<Resolved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tagged: Option<Tagged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preresolved: Option<Preresolved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    platform_selected: Option<PlatformSelected>,
}

macro_rules! origin_kinds {
    ($($item:item)*) => {$(
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
        #[serde(default)]
        $item
    )*};
}

origin_kinds! {
    struct Git {
        #[serde(rename = "remoteURL")]
        remote_url: String,
        sha: String,
        dirty: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tags: Vec<String>,
    }

    struct Local {
        path: String,
    }

    struct Resolved {
        url: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        tag: String,
    }

    struct Tagged {
        tags: Option<Vec<String>>,
    }

    struct Preresolved {
        url: String,
    }

    struct PlatformSelected {
        #[serde(skip_serializing_if = "String::is_empty")]
        index: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        os: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        architecture: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        variant: String,
    }
}

impl Origin {
    pub(super) fn preresolved(url: String) -> Self {
        Self { preresolved: Some(Preresolved { url }), ..Self::default() }
    }

    pub(super) fn is_preresolved_to(&self, url: &str) -> bool {
        self.preresolved.as_ref().is_some_and(|preresolved| preresolved.url == url)
    }

    pub(super) fn resolved(url: String, tag: String) -> Self {
        Self { resolved: Some(Resolved { url, tag }), ..Self::default() }
    }

    pub(super) fn platform_selected(index: String, platform: &davit_fetch::Platform) -> Self {
        let davit_fetch::Platform { os, architecture, variant, .. } = platform.clone();
        Self { platform_selected: Some(PlatformSelected { index, os, architecture, variant }), ..Self::default() }
    }
}
