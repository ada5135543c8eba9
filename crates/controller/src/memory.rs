//! Finds the container's memory limit, and divides it.

use std::path::Path;

use davit_fetch::memory::Pool;

use crate::Settings;

/// The limit in `config/`. It is assumed where there is none.
const USUAL_LIMIT: usize = 2 << 30;
/// Version 1 of cgroups writes "no limit" as a number near 2^63.
const NO_LIMIT: usize = usize::MAX / 4;

impl Settings {
    /// Gives fetching and rendering three quarters of the limit. The rest is for the stores and for deploying.
    ///
    /// Fetched content is held while its render waits for memory. Each has a pool of its own, so that the content of
    /// renders that wait can never keep them all from running.
    pub(crate) fn with_memory_budget(mut self) -> Self {
        let read = |path: &Path| std::fs::read_to_string(path).ok();
        let limit = self.memory_limit.or_else(|| cgroup_limit(read)).unwrap_or_else(|| self.assumed_limit());
        let budget = limit / 4 * 3;
        let caches = [
            &mut self.pipeline.fetch.cache_bytes,
            &mut self.pipeline.template.cache_bytes,
            &mut self.pipeline.template.template_cache_bytes,
        ];
        let wanted: usize = caches.iter().map(|bytes| **bytes).sum();
        let cached = wanted.min(budget / 4);
        for bytes in caches.into_iter().filter(|_| cached < wanted) {
            *bytes = (*bytes as u128 * cached as u128 / wanted as u128) as usize;
        }
        let each = (budget - cached) / 2;
        (self.pipeline.fetch.memory, self.pipeline.template.memory) = (Pool::new(each), Pool::new(each));
        self.memory_limit = Some(limit);
        self
    }

    /// Grows with the limits on one input, so that whoever raises those gets what they asked for.
    fn assumed_limit(&self) -> usize {
        let usual = Self::default();
        let sizes = |it: &Self| {
            let fetched = it.pipeline.fetch.max_download_bytes.saturating_add(it.pipeline.fetch.max_unpacked_bytes);
            [
                usize::try_from(fetched).unwrap_or(usize::MAX),
                it.pipeline.template.limits.memory_bytes,
                it.pipeline.fetch.cache_bytes,
            ]
        };
        let factors = sizes(self).into_iter().zip(sizes(&usual)).map(|(set, usual)| set.div_ceil(usual));
        USUAL_LIMIT.saturating_mul(factors.fold(1, usize::max)).min(NO_LIMIT)
    }
}

/// The lowest limit of this process's cgroup and those above it. In a container, its own may be mounted at the root.
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let files = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        Some(Path::new(group.trim_start_matches('/')).ancestors().map(move |it| Path::new(root).join(it).join(file)))
    });
    files.flatten().filter_map(|file| read(&file)?.trim().parse().ok()).filter(|limit| *limit < NO_LIMIT).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_in(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
        cgroup_limit(|path| match path.strip_prefix("/sys/fs/cgroup") {
            Ok(path) => files.iter().find(|(name, _)| path == Path::new(name)).map(|(_, text)| format!("{text}\n")),
            Err(_) => Some(groups.to_owned()),
        })
    }

    #[test]
    fn the_limit_is_found_in_both_versions_of_cgroups() {
        assert_eq!(limit_in("0::/\n", &[("memory.max", "512")]), Some(512));
        assert_eq!(limit_in("0::/\n", &[("memory.max", "max")]), None);
        assert_eq!(limit_in("0::/pod/c\n", &[("pod/c/memory.max", "max"), ("pod/memory.max", "256")]), Some(256));
        let old = "5:cpu:/x\n4:memory:/kubepods/a:b\n0::/\n";
        assert_eq!(limit_in(old, &[("memory/memory.limit_in_bytes", "128")]), Some(128));
        assert_eq!(limit_in(old, &[("memory/memory.limit_in_bytes", "9223372036854771712")]), None);
    }

    #[test]
    fn caches_and_pools_stay_within_the_budget() {
        for limit in [64 << 20, 300 << 20, USUAL_LIMIT, 64 << 30] {
            let davit_pipeline::Settings { fetch, template, .. } =
                Settings { memory_limit: Some(limit), ..Settings::default() }.with_memory_budget().pipeline;
            let caches = fetch.cache_bytes + template.cache_bytes + template.template_cache_bytes;
            let all = caches + fetch.memory.capacity() + template.memory.capacity();
            assert!((limit / 4 * 3 - 8..=limit / 4 * 3).contains(&all), "{limit}");
        }
    }

    #[test]
    fn the_largest_inputs_fit_the_limit_of_the_shipped_deployment() {
        assert!(include_str!("../../../config/deployment.yaml").contains("limits: {memory: 2Gi}"));
        let davit_pipeline::Settings { fetch, template, .. } =
            Settings { memory_limit: Some(2 << 30), ..Settings::default() }.with_memory_budget().pipeline;
        // An earlier step's content, then a download and what it unpacks to.
        assert!(fetch.memory.largest_share() as u64 >= 2 * (fetch.max_download_bytes + fetch.max_unpacked_bytes));
        // A step's input, and its own work.
        assert!(template.memory.largest_share() >= 2 * template.limits.memory_bytes);
    }
}
