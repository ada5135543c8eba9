//! Cache keys that do not collide even on purpose, since tenants share the caches.

use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

/// The SHA-256 of all that `value` hashes.
pub fn fingerprint(value: impl Hash) -> [u8; 32] {
    let mut hasher = Sha256Hasher(Sha256::new());
    value.hash(&mut hasher);
    hasher.0.finalize().into()
}

struct Sha256Hasher(Sha256);

impl Hasher for Sha256Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes.len().to_le_bytes());
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finalize().iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
    }
}
