//! What each fetch step resolved to.

use davit_api::FetchStep;
use davit_fetch::Fetched;
use davit_model::digest::DigestKey;
use serde_json::Value;

/// For each step, its kind and the fields of the lock that pin it.
fn locks(fetched: &Fetched) -> Vec<(String, Value)> {
    let documents = davit_yaml::parse(fetched.lock_config().as_bytes(), &Default::default()).unwrap_or_default();
    let lock = documents.first().and_then(|lock| lock.to_json().ok()).unwrap_or_default();
    let source = |directory: &Value| {
        let (kind, pins) = directory["contents"][0].as_object()?.iter().find(|(key, _)| *key != "path")?;
        Some((kind.clone(), pins.clone()))
    };
    lock["directories"].as_array().into_iter().flatten().filter_map(source).collect()
}

/// One line for each step, such as `image url=example.com/web@sha256:...`.
pub fn sources(fetched: &Fetched, key: &DigestKey) -> Vec<String> {
    let line = |(kind, pins): (String, Value)| {
        let pins = pins.as_object().into_iter().flatten().filter(|(key, _)| *key != "commitTitle");
        let pins: String = pins.filter_map(|(key, text)| Some(format!(" {key}={}", text.as_str()?))).collect();
        if !pins.is_empty() {
            format!("{kind}{pins}")
        } else if fetched.tree().files_under("").any(|(_, file)| file.is_secret()) {
            format!("{kind} content={}", key.keyed(fetched.digest()))
        } else {
            format!("{kind} content={}", fetched.digest())
        }
    };
    locks(fetched).into_iter().map(line).collect()
}

/// Makes the steps fetch the same again, wherever a tag, a branch or a range may lead by then.
pub(crate) fn pin(steps: &mut [FetchStep], fetched: &Fetched) {
    for (step, (_, pins)) in steps.iter_mut().zip(locks(fetched)) {
        let pin = |field: &str| pins[field].as_str().unwrap_or_default().to_owned();
        match step {
            FetchStep { image: Some(image), .. } => (image.url, image.tag_selection) = (pin("url"), None),
            FetchStep { imgpkg_bundle: Some(bundle), .. } => {
                (bundle.image, bundle.tag_selection) = (pin("image"), None)
            }
            FetchStep { git: Some(git), .. } => (git.reference, git.ref_selection) = (pin("sha"), None),
            FetchStep { helm_chart: Some(chart), .. } => chart.version = pin("version"),
            _ => {}
        }
    }
}
