use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use quick_cache::Weighter;

use crate::template::{Dialect, Template};

/// Parsed templates by content, bounded in size. Clones share one cache; it never holds a secret file.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    max_bytes: usize,
    next_source: AtomicU32,
    /// `None` if nothing is kept. Making one reads the CPU limits, which a short run would notice.
    templates: Option<quick_cache::sync::Cache<Key, Arc<Template>, Footprint>>,
}

#[derive(Clone)]
struct Footprint;

impl Weighter<Key, Arc<Template>> for Footprint {
    fn weight(&self, key: &Key, template: &Arc<Template>) -> u64 {
        footprint(key, template) as u64
    }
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
        // An estimate of one entry gives one shard, which has room for a large template.
        let templates =
            (max_bytes > 0).then(|| quick_cache::sync::Cache::with_weighter(1, max_bytes as u64, Footprint));
        Self(Arc::new(Shared { max_bytes, next_source: AtomicU32::new(1), templates }))
    }

    /// A number that names a file in nodes and frames, whichever render they turn up in.
    pub(crate) fn new_source(&self) -> u32 {
        self.0.next_source.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Template>> {
        if key.content.len() > self.0.max_bytes { None } else { self.0.templates.as_ref()?.get(key) }
    }

    pub(crate) fn insert(&self, key: Key, template: &Arc<Template>) {
        if let Some(templates) = &self.0.templates
            && footprint(&key, template) <= self.0.max_bytes / 2
        {
            // The content may be a slice of a much larger buffer.
            let key = Key { content: Bytes::copy_from_slice(&key.content), ..key };
            templates.insert(key, template.clone());
        }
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
        assert_eq!(cache.0.templates.as_ref().unwrap().len(), 1);
        assert_eq!(cache.new_source(), 3);
    }

    #[test]
    fn it_stays_within_its_size() {
        let cache = Cache::new(20_000);
        (0..200).for_each(|number| render_file(&cache, File::new("a.yml", format!("a: {number}\n"))));
        let kept = cache.0.templates.as_ref().unwrap().iter();
        assert!((10_000..=20_000).contains(&kept.map(|(key, template)| footprint(&key, &template)).sum::<usize>()));
    }
}
