//! The in-memory file tree that every source produces.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Bound;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::cache::lock;
use crate::memory::{self, NoRoom, Share};
use crate::path::prefix_of;

/// What a file or directory costs beside its path and content.
pub(crate) const ENTRY_BYTES: usize = 192;

/// One file's content. Cheap to clone.
#[derive(Clone)]
pub struct File {
    content: Bytes,
    hash: [u8; 32],
    secret: bool,
}

impl File {
    pub fn new(content: impl Into<Bytes>) -> Self {
        let content = content.into();
        Self { hash: Sha256::digest(&content).into(), content, secret: false }
    }

    /// A file that came from a Secret, so that no message may quote it.
    pub fn secret(content: impl Into<Bytes>) -> Self {
        Self { secret: true, ..Self::new(content) }
    }

    pub fn content(&self) -> &Bytes {
        &self.content
    }

    pub fn sha256(&self) -> &[u8; 32] {
        &self.hash
    }

    pub fn is_secret(&self) -> bool {
        self.secret
    }
}

/// Feeds the SHA-256 of the content, so the cost does not grow with the file.
impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hash, self.secret).hash(state);
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({} bytes)", self.content.len())
    }
}

/// A directory is `None`, under its path plus `/`. It needs an entry only to exist while empty.
type Entries = BTreeMap<String, Option<File>>;

/// Files by [clean path](crate::clean_path). Immutable and cheap to clone.
#[derive(Clone, Debug)]
pub struct Tree {
    frozen: Arc<Frozen>,
    /// They keep a fetched tree in the memory budget until its last clone is dropped. The cache's copy has none.
    _shares: Arc<[Arc<Share>]>,
}

#[derive(Debug)]
struct Frozen {
    entries: Entries,
    digest: String,
    content_bytes: usize,
    share: Mutex<Weak<Share>>,
}

impl Tree {
    pub fn file(&self, path: &str) -> Option<&File> {
        self.frozen.entries.get(path)?.as_ref()
    }

    pub fn is_directory(&self, path: &str) -> bool {
        path.is_empty() || below(&self.frozen.entries, path).next().is_some()
    }

    /// The files at any depth below `directory` (`""` for all), sorted, each with its path from there.
    pub fn files_under<'a>(&'a self, directory: &str) -> impl Iterator<Item = (&'a str, &'a File)> + use<'a> {
        self.entries_under(directory).filter_map(|(path, file)| Some((path, file?)))
    }

    /// The same, and as `None` the directories that have an entry.
    pub(crate) fn entries_under<'a>(
        &'a self,
        directory: &str,
    ) -> impl Iterator<Item = (&'a str, Option<&'a File>)> + use<'a> {
        let skip = prefix_of(directory).len();
        below(&self.frozen.entries, directory).map(move |(path, file)| (&path[skip..], file.as_ref()))
    }

    /// `sha256:<hex>` over every path, content and secret mark.
    pub fn digest(&self) -> &str {
        &self.frozen.digest
    }

    pub(crate) fn content_bytes(&self) -> usize {
        self.frozen.content_bytes
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.frozen.entries.len()
    }

    /// Ends the step that gave this tree, and returns the share that covers it. All who use one tree have one share.
    pub(crate) fn share(&self) -> Result<Option<Arc<Share>>, NoRoom> {
        let mut known = lock(&self.frozen.share);
        if let Some(share) = known.upgrade() {
            return memory::keep_only(0).map(|_| Some(share));
        }
        Ok(memory::keep_only(self.footprint())?.map(Arc::new).inspect(|share| *known = Arc::downgrade(share)))
    }

    pub(crate) fn holding(self, shares: Vec<Arc<Share>>) -> Self {
        Self { _shares: shares.into(), ..self }
    }

    /// Roughly the memory that the tree holds.
    pub(crate) fn footprint(&self) -> usize {
        self.frozen.content_bytes + self.frozen.entries.keys().map(|path| path.len() + ENTRY_BYTES).sum::<usize>()
    }
}

impl Hash for Tree {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

fn below<'a>(entries: &'a Entries, directory: &str) -> impl Iterator<Item = (&'a String, &'a Option<File>)> + use<'a> {
    let prefix = prefix_of(directory);
    let from_prefix = entries.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from_prefix.take_while(move |(path, _)| path.starts_with(&prefix))
}

/// Builds a [`Tree`] from clean paths. A later entry replaces whatever is in its way.
#[derive(Default)]
pub struct TreeBuilder {
    entries: Entries,
}

impl TreeBuilder {
    pub fn add_file(&mut self, path: String, file: File) {
        self.remove(&path);
        self.remove_files_above(&path);
        self.entries.insert(path, Some(file));
    }

    pub(crate) fn add_directory(&mut self, path: &str) {
        if !path.is_empty() {
            let marker = prefix_of(path);
            self.remove_files_above(&marker);
            self.entries.insert(marker, None);
        }
    }

    /// Copies what `source` has below `from` to below `to`.
    pub(crate) fn graft(&mut self, source: &Tree, from: &str, to: &str) {
        let (skip, prefix) = (prefix_of(from).len(), prefix_of(to));
        self.add_directory(to);
        let moved = below(&source.frozen.entries, from).filter(|(path, _)| path.len() > skip);
        self.entries.extend(moved.map(|(path, file)| (format!("{prefix}{}", &path[skip..]), file.clone())));
    }

    /// Whether a file at `path` would replace a directory, or a file that stands where it needs a directory.
    pub(crate) fn conflicts_with(&self, path: &str) -> bool {
        below(&self.entries, path).next().is_some()
            || path.match_indices('/').any(|(end, _)| self.entries.contains_key(&path[..end]))
    }

    /// Removes a file, or a directory with all below it.
    pub(crate) fn remove(&mut self, path: &str) {
        self.entries.remove(path);
        let doomed: Vec<String> = below(&self.entries, path).map(|(path, _)| path.clone()).collect();
        for path in doomed {
            self.entries.remove(&path);
        }
    }

    fn remove_files_above(&mut self, path: &str) {
        for (end, _) in path.match_indices('/') {
            self.entries.remove(&path[..end]);
        }
    }

    pub fn build(self) -> Tree {
        let mut hasher = Sha256::new();
        let mut content_bytes = 0;
        for (path, file) in &self.entries {
            hasher.update((path.len() as u64).to_le_bytes());
            hasher.update(path);
            if let Some(file) = file {
                hasher.update([u8::from(file.secret)]);
                hasher.update(file.hash);
                content_bytes += file.content.len();
            }
        }
        let digest = format!("sha256:{}", hex::encode(hasher.finalize()));
        let frozen = Arc::new(Frozen { entries: self.entries, digest, content_bytes, share: Mutex::default() });
        Tree { frozen, _shares: Arc::default() }
    }
}
