pub mod gpg;
pub mod images;
pub mod mock;
pub mod programs;
pub mod repository;
pub mod sigstore;
pub mod web;

use davit_api::{Content, FetchStep, Inputs, Reference};
use davit_fetch::{Error, Fetched, Fetcher, Settings};
use serde_json::{Value, json};

pub fn fetcher() -> Fetcher {
    fetcher_with(|_| ())
}

pub fn fetcher_with(change: impl FnOnce(&mut Settings)) -> Fetcher {
    let mut settings = Settings::default();
    change(&mut settings);
    Fetcher::new(settings).unwrap()
}

pub async fn fetch(fetcher: &Fetcher, steps: Value, inputs: &Inputs) -> Result<Fetched, Error> {
    let steps: Vec<FetchStep> = serde_json::from_value(steps).unwrap();
    fetcher.fetch(&steps, inputs).await
}

pub async fn image(fetcher: &Fetcher, url: &str) -> Result<Fetched, Error> {
    fetch(fetcher, json!([{"image": {"url": url}}]), &Inputs::default()).await
}

pub async fn bundle(fetcher: &Fetcher, url: &str) -> Result<Fetched, Error> {
    fetch(fetcher, json!([{"imgpkgBundle": {"image": url}}]), &Inputs::default()).await
}

/// Fetches with a Secret named `pull` that holds `data`.
pub async fn private_image(fetcher: &Fetcher, url: &str, data: &[(&str, &str)]) -> Result<Fetched, Error> {
    let mut inputs = Inputs::default();
    inputs.insert(Reference::Secret("pull".into()), content(data));
    fetch(fetcher, json!([{"image": {"url": url, "secretRef": {"name": "pull"}}}]), &inputs).await
}

/// Fetches one step, with a Secret named `login` that holds `data` unless that is empty.
pub async fn step(fetcher: &Fetcher, kind: &str, mut source: Value, data: &[(&str, &str)]) -> Result<Fetched, Error> {
    let mut inputs = Inputs::default();
    if !data.is_empty() {
        inputs.insert(Reference::Secret("login".into()), content(data));
        let holder = if kind == "helmChart" { &mut source["repository"] } else { &mut source };
        holder["secretRef"] = json!({"name": "login"});
    }
    fetch(fetcher, json!([{kind: source}]), &inputs).await
}

pub fn content(data: &[(&str, &str)]) -> Content {
    let data = data.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
    Content { data, ..Content::default() }
}

/// Each file as `path=content`.
pub fn files(fetched: &Fetched) -> Vec<String> {
    fetched.tree().files_under("").map(|(path, _)| format!("{path}={}", text(fetched, path))).collect()
}

pub fn text<'a>(fetched: &'a Fetched, path: &str) -> &'a str {
    str::from_utf8(fetched.tree().file(path).unwrap().content()).unwrap()
}

#[track_caller]
pub fn assert_fails(result: Result<Fetched, Error>, expected: &str) -> Error {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(expected) && !message.contains('\n'), "expected {expected:?} in {message:?}");
    error
}
