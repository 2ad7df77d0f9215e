//! How many ranks each host gets, and their order, where that depends on the placement options.

use super::Placement;
use super::binding::Binding;
use super::error::{HostError, PlacementError};
use super::instances::{Instances, Level};
use super::request::{MapBy, RankBy};
use crate::cpus;
use crate::hosts::Host;
use crate::hosts::placement::{Mapping, SlotAllocator};
use ferry_sys::cpu_topology::{Resource, Topology};
use std::collections::HashMap;

impl Placement {
    /// The slots of this machine, where no host list gives them.
    pub fn count_local_slots(&self) -> Result<u32, PlacementError> {
        let count = count_instances(self.topologies.get_local(), Some(self.get_slot_unit()))
            .map_err(|source| PlacementError::OnHost { host: Host::local().name, source })?;
        Ok(match self.topologies.substitute {
            Some(_) => count,
            None => count.min(cpus::count_usable_cpus() as u32),
        })
    }

    /// Whether the options, rather than the cores, decide how many slots a host has.
    pub fn determines_slots(&self) -> bool {
        self.request.slot_resource.is_some()
            || matches!(self.request.map_by, Some(MapBy::PerInstance(..) | MapBy::RankFile(_)))
    }

    /// `rank_count` is the number of ranks that `-n` starts on `entries`.
    pub fn create_allocator(
        &mut self,
        mut entries: Vec<Host>,
        mut mapping: Mapping,
        ranks_per_node: Option<u32>,
        rank_count: Option<u32>,
    ) -> Result<SlotAllocator, PlacementError> {
        if self.request.excludes_local_host {
            let local_key = Host::local().key();
            entries.retain(|host| host.key() != local_key);
            if entries.is_empty() {
                return Err(PlacementError::OnlyLocalHost);
            }
        }
        if self.request.forbids_oversubscription && entries == [Host::local()] {
            entries[0].slots = Some(self.count_local_slots()?);
        }
        match self.request.map_by {
            Some(MapBy::Node) => mapping = Mapping::ByNode,
            Some(MapBy::Sequential) => entries.iter_mut().for_each(|host| host.slots = Some(1)),
            _ => {}
        }
        let mut allocator = SlotAllocator::new(&entries, mapping, ranks_per_node);
        let hosts = allocator.hosts().to_vec();
        if let Some(file) = &self.rank_file {
            return Ok(SlotAllocator::new(&file.list_hosts(&hosts)?, Mapping::BySlot, None));
        }
        match self.request.map_by {
            _ if ranks_per_node.is_some() => {}
            Some(MapBy::PerInstance(count, level)) => {
                let counts = self.count_host_instances(&hosts, level)?;
                allocator.replace_slots(counts.iter().map(|it| it.saturating_mul(count)));
            }
            Some(MapBy::Sequential) => {}
            _ if let level @ Some(_) = self.request.slot_resource => {
                allocator.replace_slots(self.count_host_instances(&hosts, level)?.into_iter());
            }
            _ => self.limit_slots(&mut allocator, rank_count)?,
        }
        if let (Some(MapBy::Domains(domain)), true) =
            (&self.request.map_by, self.request.spans_hosts)
        {
            allocator.interleave_hosts(&self.count_host_instances(&hosts, domain.level)?);
        }
        if let Some(RankBy::Cycle { spans_hosts: true, .. }) = self.request.rank_by {
            self.topologies.probe(&hosts)?;
        }
        if self.request.forbids_oversubscription {
            allocator.forbid_oversubscription();
        }
        Ok(allocator)
    }

    /// As in Open MPI, a host gets no more ranks than it can bind, while another has free slots.
    fn limit_slots(
        &mut self,
        allocator: &mut SlotAllocator,
        rank_count: Option<u32>,
    ) -> Result<(), PlacementError> {
        let Binding::OpenMpi(policy) = &self.first_binding else { return Ok(()) };
        let hosts = allocator.hosts();
        let count_capacity =
            |topology: &_, level| Ok(policy.count_capacity(topology, level)? as u32);
        // Most jobs have a slot for each core, and need not wait for the other hosts' topologies.
        let fits = |capacity| hosts.len() == 1 || hosts.iter().all(|it| it.slots <= Some(capacity));
        if !policy.has_fixed_cpus()
            && (rank_count.is_none()
                || count_capacity(self.topologies.get_local(), None).is_ok_and(fits))
        {
            return Ok(());
        }
        self.topologies.probe(hosts)?;
        let is_sufficient = |limits: &Vec<u32>| {
            let slots = hosts.iter().zip(limits).map(|(host, &limit)| host.slots.min(Some(limit)));
            rank_count.is_some() && slots.sum::<Option<u32>>() >= rank_count
        };
        // A rank stays within a package, if all ranks can.
        let limits = self.count_on_hosts(hosts, |it| count_capacity(it, Some(Resource::Package)));
        let limits = match limits.ok().filter(is_sufficient) {
            Some(limits) => limits,
            None => self.count_on_hosts(hosts, |topology| count_capacity(topology, None))?,
        };
        if policy.has_fixed_cpus() || is_sufficient(&limits) {
            allocator.limit_slots(limits);
        }
        Ok(())
    }

    /// Applies `--rank-by` to one program. `hosts` has the host of each rank.
    pub fn order_ranks(&self, hosts: &mut [Host]) -> Result<(), PlacementError> {
        let Some(rank_by) = self.request.rank_by.filter(|_| self.rank_file.is_none()) else {
            return Ok(());
        };
        let (map_level, ranks_per_instance) = match self.request.map_by {
            Some(MapBy::Domains(domain)) => (domain.level, None),
            Some(MapBy::PerInstance(count, level)) => (level, Some(count)),
            _ => (None, None),
        };
        // For each host: its index, its ranks so far, and the instances that they cycle over.
        let mut states = HashMap::new();
        let mut keyed_hosts = Vec::new();
        for host in &*hosts {
            if !states.contains_key(&host.key()) {
                let instance_count = match rank_by {
                    RankBy::Cycle { resource, spans_hosts: true } => {
                        let count =
                            |topology: &_| count_instances(topology, resource.or(map_level));
                        self.count_on_hosts(std::slice::from_ref(host), count)?[0]
                    }
                    _ => 1,
                };
                states.insert(host.key(), (states.len(), 0, instance_count));
            }
            let (index, rank_count, instance_count) =
                states.get_mut(&host.key()).expect("inserted");
            let round = match (rank_by, ranks_per_instance) {
                (RankBy::Cycle { resource: None, .. }, Some(count)) => *rank_count % count,
                (RankBy::Node | RankBy::Cycle { spans_hosts: true, .. }, _) => {
                    *rank_count / *instance_count
                }
                _ => 0,
            };
            keyed_hosts.push(((round, *index), host.clone()));
            *rank_count += 1;
        }
        keyed_hosts.sort_by_key(|(key, _)| *key);
        hosts.iter_mut().zip(keyed_hosts).for_each(|(host, (_, ordered))| *host = ordered);
        Ok(())
    }

    pub(super) fn get_slot_unit(&self) -> Resource {
        if self.request.counts_threads { Resource::HardwareThread } else { Resource::Core }
    }

    fn count_host_instances(
        &mut self,
        hosts: &[Host],
        level: Level,
    ) -> Result<Vec<u32>, PlacementError> {
        if level.is_none() {
            return Ok(vec![1; hosts.len()]);
        }
        self.topologies.probe(hosts)?;
        self.count_on_hosts(hosts, |topology| count_instances(topology, level))
    }

    fn count_on_hosts(
        &self,
        hosts: &[Host],
        count: impl Fn(&Topology) -> Result<u32, HostError>,
    ) -> Result<Vec<u32>, PlacementError> {
        let count_on_host = |host: &Host| {
            count(self.topologies.get(host))
                .map_err(|source| PlacementError::OnHost { host: host.name.clone(), source })
        };
        hosts.iter().map(count_on_host).collect()
    }
}

fn count_instances(topology: &Topology, level: Level) -> Result<u32, HostError> {
    Ok(Instances::new(topology, level)?.list.len() as u32)
}
