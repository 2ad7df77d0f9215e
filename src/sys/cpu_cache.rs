//! The size and sharing of the last-level cache.

use super::cpu_topology::Resource;
use std::sync::LazyLock;

/// One L3 cache. A processor may have several.
#[derive(Clone, Copy)]
pub struct LastLevelCache {
    pub bytes: usize,
    pub core_count: usize,
}

/// The size in [`get_last_level_cache`], without reading the topology.
pub fn get_last_level_cache_bytes() -> Option<usize> {
    // Not `sysconf`, which adds up all the caches of a package with several.
    static BYTES: LazyLock<Option<usize>> = LazyLock::new(|| {
        let size =
            std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
        Some(size.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
    });
    *BYTES
}

/// That of CPU 0, so that all ranks of a node see the same. `None` if sysfs has no entry.
pub fn get_last_level_cache() -> Option<LastLevelCache> {
    static CACHE: LazyLock<Option<LastLevelCache>> = LazyLock::new(|| {
        let count_cpus = |resource: Resource| Some(resource.get_sharing_cpus(0)?.len());
        Some(LastLevelCache {
            bytes: get_last_level_cache_bytes()?,
            core_count: count_cpus(Resource::L3Cache)?.div_ceil(count_cpus(Resource::Core)?),
        })
    });
    *CACHE
}
