//! Intel MPI's process pinning: a host is divided into domains, and each rank gets one.

use super::distribution::{apportion, divide_host, scatter_domains, spread_domains};
use super::error::{HostError, PlacementError};
use super::instances::{Cpus, Instances, Level, check_cpus, parse_resource, repeat_sets};
use super::variables::read_variable;
use crate::hosts::parse_count;
use ferry_config::{Environment, placement_variables as names};
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    domains: Domains,
    order: Order,
    /// Only the first hardware thread of each core is used.
    has_core_cells: bool,
    excluded_cpus: CpuList,
}

#[derive(Clone, Debug, PartialEq)]
enum Domains {
    Instances(Level),
    FirstCpus(Resource),
    /// This many CPUs each; for `None`, the host's CPUs divided by its ranks.
    Sized(Option<usize>, Layout),
    Masks(Vec<CpuList>),
    SingleCpus(CpuList),
}

/// Which CPUs form a domain.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Compact,
    Scatter,
    /// Those with consecutive numbers.
    Platform,
}

/// Which domains are used, and by which rank.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    /// The first ones of the host.
    Compact,
    /// The first ones of each NUMA node if that divides a package's ranks, or else of each package.
    Bunch,
    /// Those that share the least hardware.
    Spread,
    /// The same, with consecutive ranks in different packages.
    Scatter,
}

impl Policy {
    /// `None` if no variable asks for pinning.
    pub fn read(environment: &Environment) -> Result<Option<Self>, PlacementError> {
        let domains = read_variable(
            environment,
            names::INTEL_DOMAIN,
            "core, cache3, numa, socket or node; omp, auto or a number, each also with :compact, \
             :scatter or :platform; or masks such as [0xf,0xf0]",
            |text| parse_domains(text, environment),
        )?;
        let processors = read_variable(
            environment,
            names::INTEL_PROCESSOR_LIST,
            "CPU numbers such as 0,4-7; or all, allcores or allsocks, each also with :map=bunch, \
             :map=scatter or :map=spread",
            parse_processor_list,
        )?;
        let expected = "compact, bunch, spread, scatter or range";
        let order = read_variable(environment, names::INTEL_ORDER, expected, parse_order)?;
        let has_core_cells =
            read_variable(environment, names::INTEL_CELL, "unit or core", |text| {
                matches!(text, "unit" | "core").then_some(text == "core")
            })?;
        let expected = "CPU numbers such as 0,4-7";
        let excluded_cpus =
            read_variable(environment, names::INTEL_EXCLUDE_LIST, expected, CpuList::parse)?;
        let has_modifier = order.is_some() || has_core_cells.is_some() || excluded_cpus.is_some();
        let has_layout = environment.get(names::INTEL_DOMAIN[0]).is_some_and(|it| it.contains(':'));
        let order = order.unwrap_or(if has_layout { Order::Compact } else { Order::Bunch });
        let default = has_modifier.then_some((Domains::Sized(None, Layout::Compact), order));
        let selection = domains.map(|domains| (domains, order)).or(processors).or(default);
        Ok(selection.map(|(domains, order)| Self {
            domains,
            order,
            has_core_cells: has_core_cells.unwrap_or(false),
            excluded_cpus: excluded_cpus.unwrap_or_default(),
        }))
    }

    /// Whether ranks get particular CPUs, rather than whichever are next.
    pub fn has_fixed_cpus(&self) -> bool {
        matches!(self.domains, Domains::Masks(_) | Domains::SingleCpus(_))
    }

    pub fn assign_cpus(
        &self,
        host_topology: &Topology,
        rank_count: usize,
    ) -> Result<Vec<Cpus>, HostError> {
        let cores = Instances::new(host_topology, Resource::Core)?;
        let is_excluded = |cpu| self.excluded_cpus.contains(cpu);
        let is_cell = |cpu| !self.has_core_cells || cores.list[cores.get_index(cpu)][0] == cpu;
        let topology = &host_topology.filter_cpus(|cpu| !is_excluded(cpu) && is_cell(cpu));
        let cpu_count = topology.cpus().len();
        if cpu_count == 0 {
            return Err(HostError::AllCpusExcluded);
        }
        let list_levels = || -> Result<Vec<_>, _> {
            topology.list_levels().into_iter().map(|it| Instances::new(topology, it)).collect()
        };
        let packages = [Instances::new(topology, Resource::Package)?];
        let domains = match &self.domains {
            Domains::Masks(masks) => {
                let masks = masks.iter().cycle().take(rank_count);
                return masks.map(|mask| check_cpus(mask, host_topology)).collect();
            }
            Domains::SingleCpus(list) => {
                let cpus = list.iter().filter(|&cpu| !is_excluded(cpu)).take(rank_count);
                let check = |cpu| check_cpus(&CpuList::from_iter([cpu]), host_topology);
                let sets: Vec<_> = cpus.map(check).collect::<Result<_, _>>()?;
                return match sets.is_empty() {
                    true => Err(HostError::AllCpusExcluded),
                    false => Ok(repeat_sets(sets, rank_count)),
                };
            }
            Domains::Instances(level) => Instances::new(topology, *level)?.list,
            Domains::FirstCpus(resource) => {
                topology.list_instances(*resource).iter().map(|cpus| vec![cpus[0]]).collect()
            }
            Domains::Sized(None, Layout::Compact) => {
                return divide_host(topology, rank_count);
            }
            Domains::Sized(size, layout) => {
                let size = size.unwrap_or(cpu_count / rank_count).clamp(1, cpu_count);
                let split = |cpus: &Cpus| Vec::from_iter(cpus.chunks_exact(size).map(Cpus::from));
                let mut cpus = topology.cpus().to_vec();
                match layout {
                    Layout::Compact => {}
                    Layout::Platform => cpus.sort_unstable(),
                    Layout::Scatter => {
                        let singles = cpus.iter().map(|&cpu| vec![cpu]).collect();
                        cpus = scatter_domains(singles, &list_levels()?).concat();
                    }
                }
                let within_packages: Vec<_> = packages[0].list.iter().flat_map(split).collect();
                let fits = *layout == Layout::Compact && within_packages.len() >= rank_count;
                if fits { within_packages } else { split(&cpus) }
            }
        };
        let count = rank_count.min(domains.len());
        let selected = match self.order {
            Order::Compact => domains,
            Order::Bunch => {
                let nodes = [Instances::new(topology, Resource::NumaNode)?];
                let package_count = packages[0].list.len();
                let nodes_per_package = nodes[0].list.len() / package_count;
                let is_even = nodes_per_package > 1
                    && count >= nodes[0].list.len()
                    && count.div_ceil(package_count).is_multiple_of(nodes_per_package);
                let groups = if is_even { nodes } else { packages }[0].group(domains);
                let parts = apportion(count, &groups).into_iter().zip(groups);
                parts.flat_map(|(count, group)| group.into_iter().take(count)).collect()
            }
            Order::Spread => spread_domains(domains, count, &list_levels()?),
            Order::Scatter => {
                scatter_domains(spread_domains(domains, count, &list_levels()?), &packages)
            }
        };
        Ok(repeat_sets(selected, rank_count))
    }
}

fn parse_domains(text: &str, environment: &Environment) -> Option<Domains> {
    if let Some(masks) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return masks.split(',').map(parse_mask).collect::<Option<_>>().map(Domains::Masks);
    }
    let (shape, layout) = text.split_once(':').unwrap_or((text, "compact"));
    let layout = match layout {
        "compact" => Layout::Compact,
        "scatter" => Layout::Scatter,
        "platform" => Layout::Platform,
        _ => return None,
    };
    let parse_size = |text: &str| Some(parse_count(text.trim())? as usize);
    Some(match shape {
        "auto" => Domains::Sized(None, layout),
        "omp" => match environment.get("OMP_NUM_THREADS") {
            Some(counts) => Domains::Sized(Some(parse_size(counts.split(',').next()?)?), layout),
            None => Domains::Sized(None, layout),
        },
        _ if let Some(size) = parse_size(shape) => Domains::Sized(Some(size), layout),
        _ if layout != Layout::Compact => return None,
        "node" => Domains::Instances(None),
        "cache" => Domains::Instances(Some(Resource::L3Cache)),
        _ => Domains::Instances(Some(parse_resource(shape)?)),
    })
}

/// Hexadecimal, with bit N for CPU N.
fn parse_mask(text: &str) -> Option<CpuList> {
    let digits = text.trim().trim_start_matches("0x").trim_start_matches('0');
    let mut cpus = Vec::new();
    for (index, digit) in digits.chars().rev().enumerate() {
        let bits = digit.to_digit(16).filter(|_| index < 1024)?;
        cpus.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| index * 4 + bit));
    }
    (!cpus.is_empty()).then(|| cpus.into_iter().collect())
}

fn parse_processor_list(text: &str) -> Option<(Domains, Order)> {
    if let Some(list) = CpuList::parse(text) {
        return Some((Domains::SingleCpus(list), Order::Compact));
    }
    let (set, order) = match text.split_once("map=") {
        Some((set, order)) => (set.trim_end_matches(':'), parse_order(order)?),
        None => (text, Order::Compact),
    };
    let resource = match set {
        "all" => Resource::HardwareThread,
        "allcores" | "" => Resource::Core,
        "allsocks" | "allsockets" => Resource::Package,
        _ => return None,
    };
    Some((Domains::FirstCpus(resource), order))
}

fn parse_order(text: &str) -> Option<Order> {
    Some(match text {
        "compact" => Order::Compact,
        "bunch" | "range" => Order::Bunch,
        "spread" => Order::Spread,
        "scatter" => Order::Scatter,
        _ => return None,
    })
}
