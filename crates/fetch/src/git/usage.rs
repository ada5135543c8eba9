//! What one step has used of its limits, over its repository, submodules and LFS files.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Cause;
use crate::settings::Settings;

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
}

impl Usage {
    pub(super) fn new(settings: &Settings) -> Self {
        let meter = |limit, exceeded| Meter { used: AtomicU64::new(0), limit, exceeded };
        let size = |what, limit| meter(limit, Cause::TooLarge { what, limit });
        Self {
            downloaded: size("download", settings.max_download_bytes),
            inflated: size("unpacked content", settings.max_unpacked_bytes),
            file_bytes: size("unpacked content", settings.max_unpacked_bytes),
            entries: meter(settings.max_files as u64, Cause::TooManyFiles(settings.max_files)),
        }
    }
}

impl Meter {
    pub(super) fn charge(&self, amount: usize) -> Result<(), Cause> {
        let add = |used: u64| used.checked_add(amount as u64).filter(|sum| *sum <= self.limit);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map(drop).map_err(|_| self.exceeded.clone())
    }
}
