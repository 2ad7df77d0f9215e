//! Which hosts and CPUs the ranks get, under Open MPI's, Hydra's and Intel MPI's options.
//!
//! The options and [`variables`] form a [`request`]. It adjusts the [`host_layout`] before any
//! agent starts, and selects a [`binding`], which is applied to the topology that each agent reports.

mod binding;
mod distribution;
mod error;
mod host_layout;
mod hydra;
mod instances;
mod intel;
mod open_mpi;
mod rank_file;
mod report;
pub mod request;
mod topologies;
mod variables;

pub use topologies::{PROBE_OPTION, format_probe_reply};

use crate::failure::Failure;
use crate::node_plan::Variables;
use binding::Binding;
use error::{HostError, PlacementError};
use ferry_bootstrap::layout::Layout;
use ferry_config::Environment;
use ferry_sys::cpu_topology::{CpuList, Topology};
use rank_file::RankFile;
use request::{BindTo, MapBy, ReportStream, Request};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use topologies::Topologies;

/// By rank; `None` for an unbound one.
pub type RankCpus = Vec<Option<CpuList>>;

pub struct Placement {
    /// The command line alone.
    options: Request,
    /// With the variables of the first program.
    request: Request,
    first_binding: Binding,
    /// The end of each program's ranks, and its binding.
    programs: Vec<(u32, Binding)>,
    rank_file: Option<RankFile>,
    topologies: Topologies,
}

/// What an agent reports about its CPUs.
pub struct NodeHardware<'a> {
    pub topology: &'a Topology,
    /// Equal for nodes that run on the same CPUs of one machine, which then divide them.
    pub cpuset_id: Option<&'a str>,
}

impl Placement {
    /// `environment` and `variables` are those of the first program.
    pub fn new(
        options: Request,
        environment: &Environment,
        variables: Variables,
        has_program_hosts: bool,
    ) -> Result<Self, Failure> {
        let request = variables::complete_request(&options, environment)?;
        let rank_file = match &request.map_by {
            Some(MapBy::RankFile(_)) if has_program_hosts => {
                return Err(
                    PlacementError::Conflict("--rankfile", "a later program's hosts").into()
                );
            }
            Some(MapBy::RankFile(_))
                if request.cpus_per_rank.is_some() || request.cpu_list.is_some() =>
            {
                return Err(PlacementError::Conflict("--rankfile", "PE=N or --cpu-list").into());
            }
            Some(MapBy::RankFile(path)) => Some(RankFile::read(path)?),
            _ => None,
        };
        Ok(Self {
            first_binding: Binding::select(&request, environment, &mut Vec::new())?,
            programs: Vec::new(),
            rank_file,
            topologies: Topologies::new(environment, (!request.is_dry_run).then_some(variables))?,
            options,
            request,
        })
    }

    /// Call it for each program in order, with the environment of its ranks.
    pub fn add_program(
        &mut self,
        ranks: &Range<u32>,
        environment: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<(), Failure> {
        self.rank_file.as_ref().map_or(Ok(()), |file| file.check_rank_count(ranks.end))?;
        let request = variables::complete_request(&self.options, environment)?;
        self.programs.push((ranks.end, Binding::select(&request, environment, notices)?));
        Ok(())
    }

    pub fn is_dry_run(&self) -> bool {
        self.request.is_dry_run
    }

    pub fn has_substitute_topology(&self) -> bool {
        self.topologies.substitute.is_some()
    }

    /// Returns the output of `--dry-run`, which assumes that every host is like this one.
    pub fn format_dry_run(&self, layout: &Layout) -> Result<String, Failure> {
        let topologies = vec![self.topologies.get_local(); layout.node_count() as usize];
        let create_node = |&topology| NodeHardware { topology, cpuset_id: None };
        let rank_cpus =
            self.assign_cpus(layout, &Vec::from_iter(topologies.iter().map(create_node)))?;
        Ok(report::format_bindings(layout, &topologies, &rank_cpus, false))
    }

    /// For a job whose only node is this machine.
    pub fn bind_local_ranks(&self, layout: &Layout) -> Result<RankCpus, Failure> {
        let node = NodeHardware { topology: self.topologies.get_local(), cpuset_id: None };
        self.bind_ranks(layout, vec![node])
    }

    /// Also prints the report, if one was requested. `nodes` has an entry for each node.
    pub fn bind_ranks<'a>(
        &'a self,
        layout: &Layout,
        mut nodes: Vec<NodeHardware<'a>>,
    ) -> Result<RankCpus, Failure> {
        if let Some(topology) = &self.topologies.substitute {
            nodes.fill_with(|| NodeHardware { topology, cpuset_id: None });
        }
        let rank_cpus = self.assign_cpus(layout, &nodes)?;
        if let Some(stream) = self.request.report_stream {
            let topologies: Vec<_> = nodes.iter().map(|node| node.topology).collect();
            let text = report::format_bindings(layout, &topologies, &rank_cpus, true);
            // A stream that cannot be written fails the job once a rank writes to it.
            let _ = match stream {
                ReportStream::Stdout => io::stdout().write_all(text.as_bytes()),
                ReportStream::Stderr => io::stderr().write_all(text.as_bytes()),
            };
        }
        Ok(rank_cpus)
    }

    fn assign_cpus(
        &self,
        layout: &Layout,
        nodes: &[NodeHardware],
    ) -> Result<RankCpus, PlacementError> {
        let mut node_ranks = vec![Vec::new(); nodes.len()];
        (0..layout.size()).for_each(|rank| node_ranks[layout.node_of(rank) as usize].push(rank));
        let (mut groups, mut first_nodes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (index, (node, ranks)) in nodes.iter().zip(node_ranks).enumerate() {
            let binding = self.get_binding(ranks[0]);
            let is_divided = self.rank_file.is_none() && !binding.has_fixed_cpus();
            let (first_node, first_binding) = match node.cpuset_id.filter(|_| is_divided) {
                Some(id) => *first_nodes.entry(id).or_insert((index, binding)),
                None => (index, binding),
            };
            let is_alike = (first_binding, nodes[first_node].topology) == (binding, node.topology);
            groups.entry(if is_alike { first_node } else { index }).or_default().extend(ranks);
        }
        let mut rank_cpus = vec![None; layout.size() as usize];
        for (node, ranks) in groups {
            let sets = self.assign_node_cpus(nodes[node].topology, &ranks).map_err(|source| {
                PlacementError::OnHost { host: layout.host(node as u32).into(), source }
            })?;
            for (rank, cpus) in ranks.into_iter().zip(sets).filter(|(_, cpus)| !cpus.is_empty()) {
                rank_cpus[rank as usize] = Some(cpus.into_iter().collect());
            }
        }
        Ok(rank_cpus)
    }

    fn assign_node_cpus(
        &self,
        topology: &Topology,
        ranks: &[u32],
    ) -> Result<Vec<Vec<usize>>, HostError> {
        if let Some(file) = &self.rank_file
            && self.request.bind_to != Some(BindTo::None)
        {
            return file.assign_cpus(topology, self.get_slot_unit(), ranks);
        }
        let programs =
            ranks.chunk_by(|&left, &right| self.find_program(left) == self.find_program(right));
        let binding = self.get_binding(ranks[0]);
        if programs.clone().any(|ranks| self.get_binding(ranks[0]) != binding) {
            return Err(HostError::MixedBindings);
        }
        binding.assign_cpus(topology, &Vec::from_iter(programs.map(<[_]>::len)))
    }

    fn find_program(&self, rank: u32) -> usize {
        self.programs.partition_point(|(end, _)| *end <= rank)
    }

    fn get_binding(&self, rank: u32) -> &Binding {
        &self.programs[self.find_program(rank)].1
    }
}
