//! How much memory this process can allocate without triggering the OOM killer.
//!
//! Reserving pages does not fail when memory is exhausted: it invokes the OOM killer. So check
//! first.

use procfs::ProcessCGroup;
use procfs::process::Process;
use std::fs::read_to_string;
use std::path::Path;
use std::sync::LazyLock;

/// Below this size, the check takes longer than the allocation.
pub const MIN_CHECKED_BYTES: usize = 1 << 20;

/// Larger than any machine's memory, and small enough that sums do not overflow.
const UNLIMITED_BYTES: u64 = 1 << 56;

/// The files of one version of control groups.
struct CgroupHierarchy {
    /// `None` for version 2, whose entry lists no controller.
    controller: Option<&'static str>,
    root: &'static str,
    limit_file: &'static str,
    usage_file: &'static str,
    /// The lines of `memory.stat` that count pages which the kernel can reclaim.
    cache_keys: [&'static str; 2],
}

const HIERARCHIES: [CgroupHierarchy; 2] = [
    CgroupHierarchy {
        controller: None,
        root: "/sys/fs/cgroup",
        limit_file: "memory.max",
        usage_file: "memory.current",
        cache_keys: ["active_file", "inactive_file"],
    },
    CgroupHierarchy {
        controller: Some("memory"),
        root: "/sys/fs/cgroup/memory",
        limit_file: "memory.limit_in_bytes",
        usage_file: "memory.usage_in_bytes",
        cache_keys: ["total_active_file", "total_inactive_file"],
    },
];

/// Fails with the available byte count if `requested_bytes` exceeds it.
pub fn check_available(requested_bytes: usize) -> Result<(), u64> {
    if requested_bytes < MIN_CHECKED_BYTES {
        return Ok(());
    }
    let cgroups = Process::myself().and_then(|process| process.cgroups());
    let cgroups = cgroups.map(|cgroups| cgroups.0).unwrap_or_default();
    let cgroup_available_bytes =
        HIERARCHIES.iter().filter_map(|hierarchy| hierarchy.read_available_bytes(&cgroups));
    let available = cgroup_available_bytes
        .chain(read_system_available_bytes())
        .min()
        .unwrap_or(UNLIMITED_BYTES);
    if requested_bytes as u64 <= available { Ok(()) } else { Err(available) }
}

/// Whether the kernel refuses pages beyond its commit limit (`vm.overcommit_memory=2`).
pub fn is_overcommit_disabled() -> bool {
    static IS_DISABLED: LazyLock<bool> = LazyLock::new(|| {
        read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.trim() == "2")
    });
    *IS_DISABLED
}

/// The number after `key` in a file of `key value` lines.
fn parse_field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == key).and(words.next())?.parse().ok()
    })
}

/// Not `procfs::Meminfo`, which fails if a sandbox omits any of the fields that it requires.
fn read_system_available_bytes() -> Option<u64> {
    let text = read_to_string("/proc/meminfo").ok()?;
    Some((parse_field(&text, "MemAvailable:")? + parse_field(&text, "SwapFree:")?) * 1024)
}

impl CgroupHierarchy {
    /// The minimum over this process's cgroup and its ancestors. A container sees only some of
    /// them.
    fn read_available_bytes(&self, cgroups: &[ProcessCGroup]) -> Option<u64> {
        let cgroup = cgroups.iter().find(|cgroup| match self.controller {
            Some(expected) => cgroup.controllers.iter().any(|name| name == expected),
            None => cgroup.controllers.is_empty(),
        })?;
        let directories = Path::new(cgroup.pathname.trim_start_matches('/')).ancestors();
        directories
            .filter_map(|directory| {
                self.read_cgroup_available_bytes(&Path::new(self.root).join(directory))
            })
            .min()
    }

    fn read_cgroup_available_bytes(&self, directory: &Path) -> Option<u64> {
        let read = |name| read_to_string(directory.join(name)).ok();
        let read_number = |name| read(name)?.trim().parse::<u64>().ok();
        let limit = read_number(self.limit_file).filter(|&limit| limit < UNLIMITED_BYTES)?;
        let stat = read("memory.stat")?;
        let cache: u64 = self.cache_keys.iter().filter_map(|key| parse_field(&stat, key)).sum();
        Some((limit + cache).saturating_sub(read_number(self.usage_file)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use procfs::{FromRead, ProcessCGroups};

    #[test]
    fn lowest_cgroup_limit_applies_and_page_cache_counts_as_available() {
        let root = tempfile::tempdir().unwrap();
        let cgroups = [("", "max", "0"), ("job", "1000", "700"), ("job/step", "5000", "600")];
        for (name, limit, usage) in cgroups {
            let directory = root.path().join(name);
            std::fs::create_dir_all(&directory).unwrap();
            std::fs::write(directory.join("memory.max"), format!("{limit}\n")).unwrap();
            std::fs::write(directory.join("memory.current"), usage).unwrap();
            std::fs::write(directory.join("memory.stat"), "inactive_file 20\nactive_file 3\n")
                .unwrap();
        }
        let root = root.path().to_str().unwrap().to_owned().leak();
        let hierarchy = CgroupHierarchy { root, ..HIERARCHIES[0] };
        let read_available_bytes = |text: &str| {
            hierarchy.read_available_bytes(&ProcessCGroups::from_read(text.as_bytes()).unwrap().0)
        };
        assert_eq!(read_available_bytes("4:memory:/other\n0::/job/step\n"), Some(323));
        assert_eq!(read_available_bytes("0::/\n"), None);
    }
}
