//! Open MPI's three steps within a host: map ranks to instances, bind them, then number them.

use super::error::{HostError, PlacementError};
use super::instances::{Cpus, Instances, Level, get_level_name, interleave, repeat_sets};
use super::request::{BindTo, MapBy, RankBy, Request};
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Ranks go round-robin over its instances, unless there is a `ranks_per_instance`.
    map_level: Level,
    ranks_per_instance: Option<usize>,
    /// What counts as a CPU. Each rank uses up `cpus_per_rank` of them, whatever it is bound to.
    unit: Resource,
    cpus_per_rank: usize,
    target: Target,
    /// Without `--bind-to` or `PE`, more ranks than CPUs stay unbound.
    is_binding_optional: bool,
    allows_overload: bool,
    cpu_list: Option<CpuList>,
    rank_by: RankBy,
}

/// What a rank is bound to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    OwnCpus,
    /// The instance that contains its CPU.
    Enclosing(Resource),
    WholeCpuList,
    CpuListEntry,
}

impl Policy {
    /// `None` if `request` names nothing within a host. It must not use Hydra's own values.
    pub fn new(request: &Request) -> Result<Option<Self>, PlacementError> {
        let bind_resource = match request.bind_to {
            Some(BindTo::Domains(domain)) => domain.level,
            _ => None,
        };
        let (mut map_level, ranks_per_instance) = match request.map_by {
            Some(MapBy::Domains(domain)) => (domain.level, None),
            Some(MapBy::PerInstance(count, level @ Some(_))) => (level, Some(count as usize)),
            Some(_) => (None, None),
            None => (bind_resource, None),
        };
        let cpus_per_rank = request.cpus_per_rank.unwrap_or(1) as usize;
        let names_threads = [bind_resource, map_level].contains(&Some(Resource::HardwareThread));
        let unit = match bind_resource {
            Some(Resource::Core) if cpus_per_rank > 1 => Resource::Core,
            _ if request.counts_threads || names_threads => Resource::HardwareThread,
            _ => Resource::Core,
        };
        let has_layout = request.cpus_per_rank.is_some() || map_level.is_some();
        let target = match (&request.cpu_list, bind_resource) {
            (None, _) if request.is_ordered => {
                return Err(PlacementError::Conflict("ordered", "a job that has no --cpu-list"));
            }
            (Some(_), _) if request.is_ordered && cpus_per_rank > 1 => {
                return Err(PlacementError::Conflict("ordered", "PE=N"));
            }
            (Some(_), _) if request.is_ordered => Target::CpuListEntry,
            (Some(_), _) if request.bind_to == Some(BindTo::None) => Target::WholeCpuList,
            (Some(_), None) if !has_layout => Target::WholeCpuList,
            (Some(_), Some(Resource::Core | Resource::HardwareThread))
                if request.shares_cpu_list
                    && (&request.map_by, request.cpus_per_rank) == (&None, None) =>
            {
                Target::WholeCpuList
            }
            (_, Some(resource)) if cpus_per_rank == 1 => Target::Enclosing(resource),
            (_, Some(resource)) if resource != unit => {
                return Err(PlacementError::Conflict("PE=N", "--bind-to a level above core"));
            }
            _ if request.cpus_per_rank.is_some() => Target::OwnCpus,
            _ if let Some(resource) = map_level => Target::Enclosing(resource),
            _ => return Ok(None),
        };
        // `core:PE=4` means consecutive groups of four cores.
        let is_unit_level = request.map_by.is_none() || map_level == Some(unit);
        if cpus_per_rank > 1 && ranks_per_instance.is_none() && is_unit_level {
            map_level = None;
        }
        let default_rank_by = match map_level {
            Some(_) if request.spans_hosts => RankBy::Cycle { resource: None, spans_hosts: true },
            Some(_) if ranks_per_instance.is_none() => RankBy::Fill(None),
            _ => RankBy::Slot,
        };
        Ok(Some(Self {
            map_level,
            ranks_per_instance,
            unit,
            cpus_per_rank,
            target,
            is_binding_optional: (&request.bind_to, request.cpus_per_rank, &request.cpu_list)
                == (&None, None, &None),
            allows_overload: request.allows_overload.unwrap_or(cpus_per_rank == 1),
            cpu_list: request.cpu_list.clone(),
            rank_by: request.rank_by.unwrap_or(default_rank_by),
        }))
    }

    /// Whether ranks get particular CPUs or a number of them, rather than whichever are next.
    pub fn has_fixed_cpus(&self) -> bool {
        self.cpus_per_rank > 1 || self.cpu_list.is_some() || self.ranks_per_instance.is_some()
    }

    /// How many ranks fit on a host before CPUs are shared. A mapping by slot or node counts them
    /// in each instance of `default_level`.
    pub fn count_capacity(
        &self,
        topology: &Topology,
        default_level: Level,
    ) -> Result<usize, HostError> {
        let level = self.map_level.or(default_level);
        let pools = self.list_pools(&self.restrict_topology(topology)?, level)?;
        Ok(pools.iter().map(|pool| self.count_pool_capacity(pool)).sum())
    }

    /// `rank_counts` has an entry for each program. `None` if the ranks stay unbound.
    pub fn assign_cpus(
        &self,
        topology: &Topology,
        rank_counts: &[usize],
    ) -> Result<Option<Vec<Cpus>>, HostError> {
        let rank_count = rank_counts.iter().sum();
        if let (Some(list), Target::CpuListEntry) = (&self.cpu_list, self.target) {
            let entries = Instances::new(topology, self.unit)?.select(list)?;
            return Ok(Some(repeat_sets(entries, rank_count)));
        }
        let topology = &self.restrict_topology(topology)?;
        if self.target == Target::WholeCpuList {
            return Ok(Some(vec![topology.cpus().to_vec(); rank_count]));
        }
        let unit_count = Instances::new(topology, self.unit)?.list.len();
        if self.is_binding_optional && rank_count > unit_count {
            return Ok(None);
        }
        let mut sets = Vec::new();
        for program_sets in self.map_ranks(topology, rank_counts)? {
            sets.extend(self.number_ranks(topology, program_sets)?);
        }
        if let Target::Enclosing(resource) = self.target {
            let instances = Instances::new(topology, resource)?;
            for set in &mut sets {
                set.clone_from(&instances.list[instances.get_index(set[0])]);
            }
        }
        Ok(Some(sets))
    }

    fn restrict_topology(&self, topology: &Topology) -> Result<Topology, HostError> {
        let Some(list) = &self.cpu_list else { return Ok(topology.clone()) };
        let cpus = Instances::new(topology, self.unit)?.select(list)?.concat();
        Ok(topology.filter_cpus(|cpu| cpus.contains(&cpu)))
    }

    /// The units of each instance of `level`.
    fn list_pools(&self, topology: &Topology, level: Level) -> Result<Vec<Vec<Cpus>>, HostError> {
        let pools =
            Instances::new(topology, level)?.group(Instances::new(topology, self.unit)?.list);
        let available = pools.iter().map(Vec::len).max().unwrap_or(0);
        if available < self.cpus_per_rank {
            let (unit, level) = (get_level_name(Some(self.unit)), get_level_name(level));
            let required = self.cpus_per_rank;
            return Err(HostError::RankTooLarge { required, unit, level, available });
        }
        Ok(pools)
    }

    fn count_pool_capacity(&self, pool: &[Cpus]) -> usize {
        (pool.len() / self.cpus_per_rank).min(self.ranks_per_instance.unwrap_or(usize::MAX))
    }

    /// Returns the CPUs that each rank of each program uses up, in the order of mapping.
    fn map_ranks(
        &self,
        topology: &Topology,
        rank_counts: &[usize],
    ) -> Result<Vec<Vec<Cpus>>, HostError> {
        let (rank_count, cpus_per_rank) = (rank_counts.iter().sum(), self.cpus_per_rank);
        let count_capacity =
            |pools: &[Vec<Cpus>]| pools.iter().map(|pool| self.count_pool_capacity(pool)).sum();
        let mut pools = self.list_pools(topology, self.map_level)?;
        // A rank stays within a package, if all ranks can.
        if self.map_level.is_none()
            && let Ok(packages) = self.list_pools(topology, Some(Resource::Package))
            && count_capacity(&packages) >= rank_count
        {
            pools = packages;
        }
        let (unit, capacity) = (get_level_name(Some(self.unit)), count_capacity(&pools));
        let overloaded = || HostError::Overloaded { rank_count, cpus_per_rank, unit, capacity };
        let mut used_counts = vec![0; pools.len()];
        let (mut programs, mut mapped_count) = (Vec::new(), 0);
        for &program_rank_count in rank_counts {
            let (mut sets, mut next_index) = (Vec::new(), 0);
            while sets.len() < program_rank_count {
                let candidates = match self.ranks_per_instance {
                    Some(count) => mapped_count / count..mapped_count / count + 1,
                    None => next_index..next_index + pools.len(),
                };
                let mut candidates = candidates.map(|index| index % pools.len());
                let has_capacity =
                    |&index: &usize| used_counts[index] + cpus_per_rank <= pools[index].len();
                let Some(index) = candidates.clone().find(has_capacity) else {
                    let is_unused = candidates.clone().all(|index| used_counts[index] == 0);
                    if is_unused || !self.allows_overload {
                        return Err(overloaded());
                    }
                    candidates.by_ref().for_each(|index| used_counts[index] = 0);
                    continue;
                };
                sets.push(pools[index][used_counts[index]..][..cpus_per_rank].concat());
                used_counts[index] += cpus_per_rank;
                mapped_count += 1;
                next_index = if self.map_level.is_some() { index + 1 } else { 0 };
            }
            programs.push(sets);
        }
        Ok(programs)
    }

    fn number_ranks(&self, topology: &Topology, sets: Vec<Cpus>) -> Result<Vec<Cpus>, HostError> {
        let list_instances =
            |resource: Option<Resource>| Instances::new(topology, resource.or(self.map_level));
        Ok(match self.rank_by {
            RankBy::Slot | RankBy::Node => sets,
            RankBy::Fill(resource) => list_instances(resource)?.group(sets).concat(),
            RankBy::Cycle { resource, .. } => interleave(list_instances(resource)?.group(sets)),
        })
    }
}
