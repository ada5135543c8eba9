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
    pub(crate) async fn pull_files(&self, reference: &str) -> Result<Files> {
        self.doing(format!("Fetching {reference}"));
        let spec: AppSpec = documents::typed(json!({"fetch": [{"imgpkgBundle": {"image": reference}}]}))?;
        let fetched = self.pipeline(false)?.fetch(&spec, &Inputs::default()).await?;
        Ok(fetched.tree().files_under("").map(|(path, file)| (path.to_owned(), file.content().clone())).collect())
    }

    pub(crate) async fn pull(&self, reference: &str) -> Result<Pulled> {
        let (files, root) = (self.pull_files(reference).await?, Path::new(reference));
        if !repository::is_one(&files) {
            let repository = registry::explicit(reference)?.repository();
            let name = repository.rsplit('/').next().unwrap_or_default();
            return Ok(Pulled::Bundle(Folder::of_files(name, files, root)?.into()));
        }
        let listed = self.list_repository(root, Published { files, keys: Vec::new() }).await?;
        Ok(Pulled::Repository(listed.contents(root, |document, file| self.classify(document, file))?.packages))
    }
}
