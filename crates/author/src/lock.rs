//! A bundle's `.imgpkg/images.yml`.

use std::collections::BTreeMap;

use bytes::Bytes;
use davit_fetch::Reference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result, documents};

pub(crate) const PATH: &str = ".imgpkg/images.yml";
const ID: &str = "kbld.carvel.dev/id";
const ORIGINS: &str = "kbld.carvel.dev/origins";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Entry {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    pub(crate) image: String,
}

impl Entry {
    /// `origins` is a list in kbld's notation.
    pub(crate) fn new(id: &str, image: &str, origins: &Value) -> Result<Self> {
        let mut annotations = BTreeMap::from([(ID.to_owned(), id.to_owned())]);
        if origins.as_array().is_some_and(|origins| !origins.is_empty()) {
            annotations.insert(ORIGINS.to_owned(), documents::to_yaml(std::slice::from_ref(origins))?);
        }
        Ok(Self { annotations, image: image.to_owned() })
    }

    /// The text in the templates that it stands for.
    pub(crate) fn id(&self) -> Option<&str> {
        self.annotations.get(ID).map(String::as_str)
    }

    /// Whether a push could not have made it, and so must not replace or drop it.
    pub(crate) fn is_hand_written(&self) -> bool {
        let place =
            |text: &str| text.parse::<Reference>().ok().map(|it| (it.repository(), it.digest().map(str::to_owned)));
        !self.annotations.contains_key(ORIGINS) && self.id().is_none_or(|id| place(id) != place(&self.image))
    }
}

pub(crate) fn parse(content: &[u8]) -> Result<Vec<Entry>> {
    #[derive(Deserialize)]
    struct Lock {
        #[serde(default)]
        images: Vec<Entry>,
    }
    let read = || {
        let document = documents::parse(content)?.into_iter().find(|document| document["kind"] == "ImagesLock");
        let lock: Lock = documents::typed(document.ok_or_else(|| Error::new("it is not an ImagesLock"))?)?;
        let is_pinned = |entry: &&Entry| entry.image.parse::<Reference>().is_ok_and(|it| it.digest().is_some());
        match lock.images.iter().find(|entry| !is_pinned(entry)) {
            Some(entry) => Err(Error::new(format!(
                "{:?} is not an image reference with a digest",
                davit_fetch::without_login(&entry.image)
            ))),
            None => Ok(lock.images),
        }
    };
    read().map_err(|error| error.within(PATH))
}

pub(crate) fn text(entries: &[Entry]) -> Result<Bytes> {
    let lock = json!({"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": entries});
    Ok(format!("---\n{}", documents::to_yaml(&[lock])?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_moves_a_pinned_image_is_the_authors() {
        let pinned = |repository: &str| format!("{repository}@sha256:{}", "a".repeat(64));
        let is_hand_written = |id: &str, image| Entry::new(id, &pinned(image), &Value::Null).unwrap().is_hand_written();
        assert!(is_hand_written("web", "a.example/web"));
        assert!(is_hand_written(&pinned("a.example/web"), "mirror.example/web"));
        assert!(!is_hand_written(&pinned("a.example/web:1"), "a.example/web"));
    }
}
