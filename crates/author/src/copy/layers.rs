//! Where layers come from, and moving many of them.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::archive::layer_name;
use super::item::Item;
use crate::registry::{Blob, Descriptor, OnBytes};
use crate::{Author, Error, Event, Result};

/// Each takes its size in `TMPDIR` while it moves.
pub(super) const PARALLEL_LAYERS: usize = 4;
const RETRIES: usize = 2;

pub(super) enum Layers {
    /// But for those that the copy made, which are here by their digest.
    Registry(HashMap<String, Blob>),
    /// By the name of their entry.
    Tar(HashMap<String, Blob>),
}

impl Layers {
    /// Checked against its digest.
    pub(super) async fn get(
        &self,
        author: &Author,
        repository: &str,
        layer: &Descriptor,
        on_bytes: OnBytes<'_>,
    ) -> Result<Blob> {
        let entries = match self {
            Self::Tar(entries) => entries,
            Self::Registry(made) => {
                if let Some(blob) = made.get(&layer.digest) {
                    return Ok(blob.clone());
                }
                let repository = author.repositories.readable(repository)?;
                return with_retries(|| repository.download(layer, on_bytes)).await;
            }
        };
        let missing = || Error::new(format!("the tar file lacks the layer {}; is it cut short?", layer.digest));
        let blob = entries.get(&layer_name(&layer.digest)).ok_or_else(missing)?;
        blob.verify(layer).map(|()| blob.clone())
    }
}

/// Each layer that may be passed on, once, in order of digest, with a repository that has it.
pub(super) fn distinct(items: &[Item]) -> Vec<(&str, &Descriptor)> {
    let artifacts = items.iter().flat_map(Item::artifacts);
    let all = artifacts.flat_map(|it| it.manifest.layers.iter().map(|layer| (&layer.digest, (&*it.repository, layer))));
    BTreeMap::from_iter(all.filter(|(_, (_, layer))| !layer.is_foreign())).into_values().collect()
}

/// A long copy should outlast one dropped connection.
pub(super) async fn with_retries<T, F: Future<Output = Result<T>>>(attempt: impl FnMut() -> F) -> Result<T> {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(RETRIES);
    attempt.retry(pauses).when(|error: &Error| error.is_transient).await
}

/// Adds up the progress of transfers that run at once.
pub(super) struct Meter<'a> {
    author: &'a Author,
    moved: Cell<u64>,
    total: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(author: &'a Author, layers: &[(&str, &Descriptor)]) -> Self {
        Self { author, moved: Cell::new(0), total: layers.iter().fold(0, |sum, (_, it)| it.size.saturating_add(sum)) }
    }

    /// For one layer. It never goes back, so a retry counts nothing twice.
    pub(super) fn gauge(&self) -> impl Fn(u64) {
        let highest = Cell::new(0);
        move |bytes| {
            let gained = bytes.saturating_sub(highest.replace(bytes.max(highest.get())));
            self.moved.set(self.moved.get().saturating_add(gained));
            (self.author.report)(Event::Moved { bytes: self.moved.get(), of: self.total });
        }
    }
}
