//! CPU affinity of the calling thread.

use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

pub(super) fn iter_cpus(set: &CpuSet) -> impl Iterator<Item = usize> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu))
}

/// Migrates to the allowed CPU at `index` (modulo their count), then restores the affinity mask.
#[cold]
pub fn migrate_to_cpu(index: usize) -> Result<()> {
    let (allowed, mut target_set) = (sched_getaffinity(None)?, CpuSet::new());
    let target_cpu = iter_cpus(&allowed).nth(index % allowed.count() as usize);
    let Some(cpu) = target_cpu.filter(|&cpu| cpu != sched_getcpu()) else { return Ok(()) };
    target_set.set(cpu);
    sched_setaffinity(None, &target_set)?;
    sched_setaffinity(None, &allowed)
}

/// Binds to the CPUs of process `other` that are not in this thread's mask. Fails if there are
/// none.
pub fn bind_to_spare_cpus_of(other: Pid) -> Result<()> {
    let (own_cpus, mut spare_cpus) = (sched_getaffinity(None)?, sched_getaffinity(Some(other))?);
    iter_cpus(&own_cpus).for_each(|cpu| spare_cpus.unset(cpu));
    sched_setaffinity(None, &spare_cpus)
}
