//! Selects the dialect that binds a program's ranks, and applies it to a host.

use super::error::{HostError, PlacementError};
use super::hydra::{self, Domain};
use super::instances::{Cpus, Instances, check_cpus, parse_resource, repeat_sets};
use super::request::{BindTo, MapBy, Request};
use super::variables::{read_switch, read_variable};
use super::{intel, open_mpi};
use ferry_config::{Environment, placement_variables as names};
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    /// An equal share of the cores for each rank, for the rank's threads to run on.
    Shares,
    None,
    OpenMpi(open_mpi::Policy),
    Hydra {
        bind: Domain,
        map: Domain,
    },
    Intel(intel::Policy),
    RoundRobin {
        depth: usize,
    },
    User(Vec<CpuList>),
}

impl Binding {
    /// An option takes precedence over Intel MPI's and MVAPICH's variables, with a notice.
    pub fn select(
        request: &Request,
        environment: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Self, PlacementError> {
        let mut report_overridden = |lists: &[names::Names], reason| {
            let names = lists.iter().copied().flatten().filter(|it| environment.get(it).is_some());
            notices.extend(names.map(|name| format!("{name} is overridden by {reason}")));
        };
        if let Some(binding) = Self::from_request(request)? {
            if !request.ignores_variables {
                report_overridden(&names::LIBRARY_BINDING, "mpirun's placement options");
            }
            return Ok(binding);
        }
        if read_switch(environment, names::ENABLE_BINDING)? == Some(false) {
            return Ok(Self::None);
        }
        if let Some(policy) = intel::Policy::read(environment)? {
            if environment.get(names::INTEL_DOMAIN[0]).is_some() {
                report_overridden(&[names::INTEL_PROCESSOR_LIST], names::INTEL_DOMAIN[0]);
            }
            return Ok(Self::Intel(policy));
        }
        Self::from_mvapich_variables(environment)
    }

    fn from_request(request: &Request) -> Result<Option<Self>, PlacementError> {
        let has_open_mpi_value = request.cpus_per_rank.is_some()
            || request.cpu_list.is_some()
            || request.rank_by.is_some()
            || request.allows_overload.is_some()
            || request.counts_threads
            || request.spans_hosts
            || matches!(request.map_by, Some(MapBy::PerInstance(_, Some(_)) | MapBy::RankFile(_)));
        let map = match request.map_by {
            Some(MapBy::Domains(domain)) => Some(domain),
            _ => None,
        };
        let depth = request.depth.map(|depth| depth as usize);
        let is_hydra_only = |domain: Domain| domain.get_single_resource().is_none();
        let hydra_binding = match (&request.bind_to, map) {
            (Some(BindTo::None), _) if request.cpu_list.is_none() => return Ok(Some(Self::None)),
            (Some(BindTo::RoundRobin), _) => Some(Self::RoundRobin { depth: depth.unwrap_or(1) }),
            (None, _) if let Some(depth) = depth => Some(Self::RoundRobin { depth }),
            (Some(BindTo::User(lists)), _) => Some(Self::User(lists.clone())),
            (&Some(BindTo::Domains(mut bind)), _) => {
                if bind.level == Some(Resource::Core) {
                    bind.count = depth.unwrap_or(bind.count);
                }
                let map = map.unwrap_or(bind);
                let is_open_mpi = request.has_open_mpi_spelling
                    || has_open_mpi_value
                    || !matches!(request.map_by, None | Some(MapBy::Domains(_)));
                (!is_open_mpi || is_hydra_only(bind) || is_hydra_only(map))
                    .then_some(Self::Hydra { bind, map })
            }
            (_, Some(map)) if is_hydra_only(map) => Some(Self::Hydra { bind: map, map }),
            _ => None,
        };
        match hydra_binding {
            Some(_) if has_open_mpi_value => Err(PlacementError::Conflict(
                "LEVEL:N, rr, user: or --depth",
                "Open MPI's placement options",
            )),
            Some(binding) => Ok(Some(binding)),
            None => Ok(open_mpi::Policy::new(request)?.map(Self::OpenMpi)),
        }
    }

    fn from_mvapich_variables(environment: &Environment) -> Result<Self, PlacementError> {
        let expected = "each rank's CPUs, such as 0,1:2-3";
        let lists = read_variable(
            environment,
            names::MVAPICH_CPU_MAPPING,
            expected,
            hydra::parse_colon_lists,
        )?;
        let expected = "core, socket or numanode";
        let resource = read_variable(environment, names::MVAPICH_LEVEL, expected, parse_resource)?;
        let bind = Domain::from(resource.unwrap_or(Resource::Core));
        let bunch = Self::Hydra { bind, map: bind };
        let parse_policy = |text: &str| match text {
            "bunch" => Some(bunch.clone()),
            "scatter" => Some(Self::Hydra { bind, map: Resource::Package.into() }),
            "hybrid" => Some(Self::Shares),
            _ => None,
        };
        let expected = "bunch, scatter or hybrid";
        let policy = read_variable(environment, names::MVAPICH_POLICY, expected, parse_policy)?;
        Ok(lists.map(Self::User).or(policy).or(resource.map(|_| bunch)).unwrap_or(Self::Shares))
    }

    /// Otherwise, nodes that run on the same CPUs divide them.
    pub fn has_fixed_cpus(&self) -> bool {
        match self {
            Self::OpenMpi(policy) => policy.has_fixed_cpus(),
            Self::Intel(policy) => policy.has_fixed_cpus(),
            Self::User(_) => true,
            Self::Shares | Self::None | Self::Hydra { .. } | Self::RoundRobin { .. } => false,
        }
    }

    /// `rank_counts` has an entry for each program. Ranks past the end of the result are unbound.
    pub fn assign_cpus(
        &self,
        topology: &Topology,
        rank_counts: &[usize],
    ) -> Result<Vec<Cpus>, HostError> {
        let rank_count = rank_counts.iter().sum();
        Ok(match self {
            Self::None => Vec::new(),
            Self::Shares => {
                share_cores(&Instances::new(topology, Resource::Core)?.list, rank_count)
            }
            Self::OpenMpi(policy) => policy.assign_cpus(topology, rank_counts)?.unwrap_or_default(),
            Self::Hydra { bind, map } => hydra::assign_cpus(*bind, *map, topology, rank_count)?,
            Self::Intel(policy) => policy.assign_cpus(topology, rank_count)?,
            Self::RoundRobin { depth } => {
                let domain = Domain { count: *depth, ..Resource::HardwareThread.into() };
                let mut threads = domain.list_instances(topology)?.list;
                threads.sort_unstable();
                repeat_sets(threads.chunks_exact(*depth).map(<[_]>::concat).collect(), rank_count)
            }
            Self::User(lists) => {
                let lists = lists.iter().take(rank_count);
                lists.map(|list| check_cpus(list, topology)).collect::<Result<_, _>>()?
            }
        })
    }
}

/// Empty if there are more ranks than hardware threads.
fn share_cores(cores: &[Cpus], rank_count: usize) -> Vec<Cpus> {
    let threads: Vec<Cpus> = cores.iter().flatten().map(|&cpu| vec![cpu]).collect();
    let units = if rank_count <= cores.len() { cores } else { &threads };
    let units_per_rank = units.len() / rank_count;
    // Evenly spaced start indices keep shares from crossing package boundaries.
    let cpus_of_rank = |rank| units[rank * units.len() / rank_count..][..units_per_rank].concat();
    (0..rank_count).filter(|_| units_per_rank > 0).map(cpus_of_rank).collect()
}
