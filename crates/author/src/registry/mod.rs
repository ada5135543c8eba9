//! Reading and writing manifests and blobs, byte for byte.

mod blob;
mod built;
mod chart;
mod logins;
mod manifest;
mod repository;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use davit_fetch::{Fetcher, Reference};

pub(crate) use self::blob::{Blob, OnBytes};
pub(crate) use self::built::{BUNDLE_LABEL, Built};
pub(crate) use self::chart::{CHART_CONFIG, PROVENANCE};
pub use self::logins::docker_logins;
pub(crate) use self::manifest::{Descriptor, Manifest, OCI_INDEX, digest_of, digest_tag};
pub(crate) use self::repository::Repository;
use crate::{Error, Result};

/// One client for each repository, so that its token is got once.
pub(crate) struct Repositories {
    fetcher: Fetcher,
    clients: RefCell<HashMap<(String, bool), Rc<Repository>>>,
}

impl Repositories {
    pub(crate) fn new(fetcher: Fetcher) -> Self {
        Self { fetcher, clients: RefCell::default() }
    }

    pub(crate) fn readable(&self, name: &str) -> Result<Rc<Repository>> {
        self.client(name, false)
    }

    pub(crate) fn writable(&self, name: &str) -> Result<Rc<Repository>> {
        self.client(name, true)
    }

    fn client(&self, name: &str, may_push: bool) -> Result<Rc<Repository>> {
        let (key, mut clients) = ((name.to_owned(), may_push), self.clients.borrow_mut());
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = Repository::new(name, self.fetcher.repository(&name.parse()?, may_push)?);
        Ok(clients.entry(key).or_insert(client.into()).clone())
    }
}

/// A reference whose registry is spelled out, so that a slip such as a file's name never goes to Docker Hub.
pub(crate) fn explicit(text: &str) -> Result<Reference> {
    let reference = text.parse()?;
    match text.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => Ok(reference),
        _ => Err(Error::new(format!("{text:?} is not REGISTRY/REPOSITORY, such as registry.example.com/web"))),
    }
}

pub(crate) fn destination(text: &str) -> Result<Reference> {
    let refuse = || Error::new(format!("the destination {text} cannot have a digest"));
    Some(explicit(text)?).filter(|reference| reference.digest().is_none()).ok_or_else(refuse)
}
