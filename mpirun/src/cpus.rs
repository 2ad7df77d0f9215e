//! The CPUs that this process may use.

use crate::failure::{Context, Failure};
use ferry_config::{Environment, Settings, quoted};
use ferry_sys::cpu_topology::{CpuList, Topology, get_allowed_cpus};

/// How many CPUs can be busy at once, given the cpuset and any cgroup quota.
pub fn count_usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Equal for processes that may use the same CPUs of the same running kernel.
pub fn get_cpuset_id() -> Result<String, Failure> {
    let boot = procfs::sys::kernel::random::boot_id().map_err(std::io::Error::other);
    Ok(format!("{} {:?}", boot.cannot("read the boot id in /proc")?.trim(), get_allowed_cpus()))
}

/// This host's own, unless the environment of this process has a substitute.
pub fn read_topology() -> Result<Topology, Failure> {
    Ok(read_substitute_topology(&Environment::from_process())?.unwrap_or_else(Topology::read))
}

pub fn read_substitute_topology(environment: &Environment) -> Result<Option<Topology>, Failure> {
    let parse = |text: &str| {
        Topology::parse_synthetic(text).map_err(|error| {
            Failure::usage(format!("FERRY_TOPOLOGY={} is not valid: {error}", quoted(text)))
        })
    };
    let settings = Settings::read(environment).map_err(Failure::usage)?;
    settings.topology.0.as_deref().map(parse).transpose()
}

/// A substitute topology may have CPUs that this process lacks. Returns whether a rank had one.
pub fn unbind_from_missing_cpus(rank_cpus: &mut [Option<CpuList>]) -> bool {
    let allowed = get_allowed_cpus();
    let is_missing = |list: &mut CpuList| list.iter().any(|it| allowed.binary_search(&it).is_err());
    rank_cpus.iter_mut().filter_map(|cpus| cpus.take_if(is_missing)).count() > 0
}
