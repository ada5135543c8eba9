//! What one step has used of its limits, over its repository, submodules and LFS files.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Cause;
use crate::memory;
use crate::settings::Settings;
use crate::tree::ENTRY_BYTES;

pub(super) struct Usage {
    pub(super) downloaded: Meter,
    /// Objects and deltas, whether or not they end up as files.
    pub(super) inflated: Meter,
    /// One object can be any number of files.
    pub(super) file_bytes: Meter,
    pub(super) entries: Meter,
}

pub(super) struct Meter {
    used: AtomicU64,
    limit: u64,
    exceeded: Cause,
    /// The bytes of memory that each unit takes.
    weight: usize,
}

impl Usage {
    pub(super) fn new(settings: &Settings) -> Self {
        let meter = |limit, exceeded, weight| Meter { used: AtomicU64::new(0), limit, exceeded, weight };
        let size = |what, limit, weight| meter(limit, Cause::TooLarge { what, limit }, weight);
        Self {
            downloaded: size("download", settings.max_download_bytes, 1),
            inflated: size("unpacked content", settings.max_unpacked_bytes, 1),
            file_bytes: size("unpacked content", settings.max_unpacked_bytes, 0),
            entries: meter(settings.max_files as u64, Cause::TooManyFiles(settings.max_files), ENTRY_BYTES),
        }
    }
}

impl Meter {
    /// Counts against the limit alone, for bytes that are charged to the memory budget as they are read.
    pub(super) fn count(&self, amount: usize) -> Result<(), Cause> {
        let add = |used: u64| used.checked_add(amount as u64).filter(|sum| *sum <= self.limit);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map(drop).map_err(|_| self.exceeded.clone())
    }

    pub(super) fn charge(&self, amount: usize) -> Result<(), Cause> {
        self.count(amount)?;
        Ok(memory::charge(amount * self.weight)?)
    }
}
