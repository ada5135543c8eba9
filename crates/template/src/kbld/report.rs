//! What the step says about images, any of which may have come from a Secret.

use std::collections::BTreeMap;

use davit_fetch::{ErrorKind as FetchErrorKind, Reference};

use super::config::Config;
use super::resolve::{Failure, Resolution};
use crate::chain::StepData;
use crate::{Error, ErrorKind};

const MAX_LOGGED_IMAGES: usize = 64;
const MAX_IMAGE_BYTES: usize = 700;

/// Text that is no image reference could be a Secret's value in any encoding, so with Secrets about it is not shown.
fn is_withheld(image: &str, config: &Config, state: &StepData) -> bool {
    let replacement = config.overrides.find(image).map(|chosen| chosen.new_image.as_str());
    let is_reference = |text: &str| text.is_empty() || text.parse::<Reference>().is_ok();
    state.secrecy.is_tainted()
        && [Some(image), replacement].into_iter().flatten().any(|text| {
            (!is_reference(text) || state.secrecy.exposes(text)) && !crate::secrecy::is_public(text, &state.files)
        })
}

pub(super) fn log(images: &BTreeMap<String, Resolution>, dropped: usize, config: &Config, state: &StepData) -> String {
    let mut lines = Vec::new();
    if dropped > 0 {
        lines.push(format!("warning: dropped {dropped} annotations whose values are not strings"));
    }
    lines.extend(images.iter().take(MAX_LOGGED_IMAGES).map(|(image, resolution)| {
        if is_withheld(image, config, state) {
            "resolve | final: (an image set by a Secret)".to_owned()
        } else {
            format!("resolve | final: {} -> {}", shown(image), shown(&resolution.url))
        }
    }));
    if images.len() > MAX_LOGGED_IMAGES {
        lines.push(format!("resolve | and {} more", images.len() - MAX_LOGGED_IMAGES));
    }
    lines.join("\n")
}

pub(super) fn failure(image: &str, failure: &Failure, config: &Config, state: &StepData) -> Error {
    let withheld = is_withheld(image, config, state);
    let subject =
        if withheld { "an image that a Secret may have set".to_owned() } else { format!("\"{}\"", shown(image)) };
    let (kind, cause) = match failure {
        Failure::NeedsBuild => {
            (ErrorKind::Invalid, "a source is configured for it, and building is disabled".to_owned())
        }
        Failure::TagWithSelection => {
            (ErrorKind::Invalid, "with tagSelection, newImage must have no tag or digest".to_owned())
        }
        Failure::Malformed(_) if withheld => (ErrorKind::Invalid, "not a valid image reference".to_owned()),
        Failure::Malformed(error) => (ErrorKind::Invalid, error.cause()),
        Failure::Registry(error) if withheld => (ErrorKind::Registry, vague_cause(error.kind()).to_owned()),
        Failure::Registry(error) => (ErrorKind::Registry, error.cause()),
    };
    let replacement = config.overrides.find(image).filter(|_| !withheld);
    let replaced = replacement.map(|chosen| format!(" as \"{}\"", shown(&chosen.new_image))).unwrap_or_default();
    let hint = match failure {
        Failure::Registry(_) => {
            "\nhint: an image that is in no lock and has no digest is looked up with the App's pull secrets; \
             a bundle's kbld step usually lists \"-\" and .imgpkg/images.yml in its paths"
        }
        Failure::Malformed(_) => {
            "\nhint: every string under a key named image counts; a search rule with updateStrategy none exempts one"
        }
        _ => "",
    };
    Error::new(kind, format!("cannot resolve {subject}{replaced}: {cause}{hint}"))
}

/// Names neither host nor tag.
fn vague_cause(kind: FetchErrorKind) -> &'static str {
    match kind {
        FetchErrorKind::NotFound => "its registry does not have it",
        FetchErrorKind::Denied => "its registry denied access",
        FetchErrorKind::Unavailable => "its registry is unavailable",
        _ => "the look-up was refused or its answer was invalid",
    }
}

fn shown(image: &str) -> String {
    let image = davit_fetch::without_login(image);
    image[..image.floor_char_boundary(MAX_IMAGE_BYTES)].escape_debug().to_string()
}
