use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use foldhash::HashMap;

use crate::template::{Dialect, Template};

/// Parsed templates by content, bounded in size. Clones share one cache; it never holds a secret file.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    max_bytes: usize,
    next_source: AtomicU32,
    generations: Mutex<Generations>,
}

/// When `young` has half the room it becomes `old`, so what was not used since is dropped.
#[derive(Default)]
struct Generations {
    young: HashMap<Key, Arc<Template>>,
    young_bytes: usize,
    old: HashMap<Key, Arc<Template>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) path: String,
    pub(crate) content: Bytes,
    pub(crate) dialect: Dialect,
    pub(crate) limits: davit_yaml::Limits,
}

impl Cache {
    /// A cache that keeps about `max_bytes` of memory.
    pub fn new(max_bytes: usize) -> Self {
        Self(Arc::new(Shared { max_bytes, next_source: AtomicU32::new(1), generations: Mutex::default() }))
    }

    /// A number that names a file in nodes and frames, whichever render they turn up in.
    pub(crate) fn new_source(&self) -> u32 {
        self.0.next_source.fetch_add(1, Ordering::Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Template>> {
        if key.content.len() > self.0.max_bytes {
            return None;
        }
        let mut generations = self.lock();
        if let Some(template) = generations.young.get(key) {
            return Some(template.clone());
        }
        let (key, template) = generations.old.remove_entry(key)?;
        self.keep(&mut generations, key, &template);
        Some(template)
    }

    pub(crate) fn insert(&self, key: Key, template: &Arc<Template>) {
        if footprint(&key, template) <= self.0.max_bytes / 2 {
            // The content may be a slice of a much larger buffer.
            let key = Key { content: Bytes::copy_from_slice(&key.content), ..key };
            self.keep(&mut self.lock(), key, template);
        }
    }

    fn keep(&self, generations: &mut Generations, key: Key, template: &Arc<Template>) {
        let bytes = footprint(&key, template);
        if generations.young_bytes + bytes > self.0.max_bytes / 2 {
            generations.old = std::mem::take(&mut generations.young);
            generations.young_bytes = 0;
        }
        generations.young_bytes += bytes;
        generations.young.insert(key, template.clone());
    }
}

fn footprint(key: &Key, template: &Template) -> usize {
    key.path.len() + key.content.len() + template.bytes
}

/// Keeps about 16 MiB.
impl Default for Cache {
    fn default() -> Self {
        Self::new(16 << 20)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("max_bytes", &self.0.max_bytes).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{File, Input, Limits, render};

    fn render_file(cache: &Cache, file: File) {
        render(&Input { files: vec![file], ..Input::default() }, &Limits::default(), cache).unwrap();
    }

    #[test]
    fn a_file_is_parsed_once_unless_it_is_secret() {
        let cache = Cache::default();
        (0..3).for_each(|_| render_file(&cache, File::new("a.yml", "a: #@ 1\n")));
        render_file(&cache, File::new("b.yml", "b: 1\n").secret());
        assert_eq!(cache.lock().young.len(), 1);
        assert_eq!(cache.new_source(), 3);
    }

    #[test]
    fn it_stays_within_its_size() {
        let cache = Cache::new(20_000);
        (0..200).for_each(|number| render_file(&cache, File::new("a.yml", format!("a: {number}\n"))));
        let generations = cache.lock();
        let kept = generations.young.iter().chain(&generations.old);
        assert!((10_000..=20_000).contains(&kept.map(|(key, template)| footprint(key, template)).sum::<usize>()));
    }
}
