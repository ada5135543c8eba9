//! Reading a published bundle or repository.

use std::path::Path;

use davit_api::{AppSpec, Inputs, Package};
use serde_json::json;

use crate::files::Files;
use crate::folder::Folder;
use crate::published::Published;
use crate::{Author, Result, documents, registry, repository};

pub(crate) enum Pulled {
    Bundle(Box<Folder>),
    Repository(Vec<Package>),
}

/// `source` as a registry reference, if it is one and no file has that name. It needs a tag or a digest, so that a
/// mistyped path never goes to the network.
pub(crate) fn reference(source: &Path) -> Option<&str> {
    let text = source.to_str().filter(|_| source.symlink_metadata().is_err())?;
    registry::explicit(text).ok().filter(|it| it.tag().is_some() || it.digest().is_some()).map(|_| text)
}

impl Author {
    pub(crate) async fn pull(&self, reference: &str) -> Result<Pulled> {
        self.doing(format!("Fetching {reference}"));
        let spec: AppSpec = documents::typed(json!({"fetch": [{"imgpkgBundle": {"image": reference}}]}))?;
        let fetched = self.pipeline(false)?.fetch(&spec, &Inputs::default()).await?;
        let files = fetched.tree().files_under("").map(|(path, file)| (path.to_owned(), file.content().clone()));
        let (files, root) = (Files::from_iter(files), Path::new(reference));
        if !fetched.tree().is_directory(repository::DIRECTORY) || fetched.tree().is_directory("config") {
            let repository = registry::explicit(reference)?.repository();
            let name = repository.rsplit('/').next().unwrap_or_default();
            return Ok(Pulled::Bundle(Folder::of_files(name, files, root)?.into()));
        }
        let listed = self.list_repository(root, Published { files, keys: Vec::new() }).await?;
        Ok(Pulled::Repository(listed.contents(root, |document, file| self.classify(document, file))?.packages))
    }
}
