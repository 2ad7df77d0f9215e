//! The CPU topology, and this thread's binding within it.

mod cpu_list;
mod model;
mod synthetic;

pub use cpu_list::CpuList;
pub use model::Topology;
pub use synthetic::SyntheticError;

use super::affinity;
use rustix::thread::sched_getaffinity;

/// A kind of hardware that CPUs share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    Core,
    HardwareThread,
}

impl Resource {
    /// Largest first.
    pub const ALL: [Self; 6] = [
        Self::Package,
        Self::NumaNode,
        Self::L3Cache,
        Self::L2Cache,
        Self::Core,
        Self::HardwareThread,
    ];

    /// The id of the single instance of this resource that this thread is bound to, if any.
    pub fn get_bound_instance(self) -> Option<u32> {
        let allowed = get_allowed_cpus();
        let sharing_cpus = self.get_sharing_cpus(*allowed.first()?)?;
        allowed.iter().all(|cpu| sharing_cpus.contains(cpu)).then(|| sharing_cpus[0] as u32)
    }

    /// The CPUs that share this resource with `cpu`, in ascending order. `None` if sysfs has no
    /// entry.
    pub fn get_sharing_cpus(self, cpu: usize) -> Option<Vec<usize>> {
        match self {
            Self::HardwareThread => Some(vec![cpu]),
            _ => read_cpu_list(cpu, &self.find_list_file(cpu)?),
        }
    }

    /// The file in the directory of `cpu` that lists the CPUs which share this resource with it.
    fn find_list_file(self, cpu: usize) -> Option<String> {
        let find_cache_file = |cache_level| {
            let level =
                |index| Some((index, read_file(cpu, &format!("cache/index{index}/level"))?));
            let (index, _) =
                (0..).map_while(level).find(|(_, level)| level.trim() == cache_level)?;
            Some(format!("cache/index{index}/shared_cpu_list"))
        };
        // These are the older names of the topology files, which every kernel has.
        match self {
            Self::Package => Some("topology/core_siblings_list".into()),
            Self::NumaNode => std::fs::read_dir(format_directory(cpu)).ok()?.find_map(|entry| {
                let name = entry.ok()?.file_name();
                Some(format!("node{}/cpulist", name.to_str()?.strip_prefix("node")?))
            }),
            Self::L3Cache => find_cache_file("3"),
            Self::L2Cache => find_cache_file("2"),
            Self::Core => Some("topology/thread_siblings_list".into()),
            Self::HardwareThread => None,
        }
    }
}

/// In ascending order. Empty if the machine has more CPUs than fit in a `CpuSet`.
pub fn get_allowed_cpus() -> Vec<usize> {
    affinity::iter_cpus(&sched_getaffinity(None).unwrap_or_default()).collect()
}

fn format_directory(cpu: usize) -> String {
    format!("/sys/devices/system/cpu/cpu{cpu}")
}

fn read_file(cpu: usize, file: &str) -> Option<String> {
    std::fs::read_to_string(format!("{}/{file}", format_directory(cpu))).ok()
}

fn read_cpu_list(cpu: usize, file: &str) -> Option<Vec<usize>> {
    Some(CpuList::parse(&read_file(cpu, file)?)?.iter().collect())
}
