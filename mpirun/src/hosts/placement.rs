//! Maps ranks to hosts. No I/O.

use super::{Host, MAX_RANK_COUNT};
use std::collections::{HashMap, VecDeque};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mapping {
    /// Fill the slots of each entry of a host, in order.
    #[default]
    BySlot,
    /// One rank for each host that has a free slot, round-robin.
    ByNode,
}

/// Allocates the slots of a host list, and wraps around when all are in use.
pub struct SlotAllocator {
    /// Each host once, with the sums over its entries.
    hosts: Vec<Host>,
    /// An index into `hosts` and a count of slots; for `ByNode`, one entry a host.
    runs: Vec<(usize, u32)>,
    mapping: Mapping,
    /// What is left of `runs` in this pass.
    free: VecDeque<(usize, u32)>,
    rank_counts: Vec<u32>,
}

impl SlotAllocator {
    /// An entry without a count is one slot. `ranks_per_node` replaces all counts.
    pub fn new(entries: &[Host], mapping: Mapping, ranks_per_node: Option<u32>) -> Self {
        let (mut hosts, mut indices, mut runs) = (Vec::<Host>::new(), HashMap::new(), Vec::new());
        for entry in entries.iter().filter(|entry| entry.slots != Some(0)) {
            let index = *indices.entry(entry.key()).or_insert_with(|| {
                hosts.push(Host { slots: Some(0), max_slots: Some(0), ..entry.clone() });
                hosts.len() - 1
            });
            let (host, slots) = (&mut hosts[index], entry.slots.unwrap_or(1));
            let add = |sum: Option<u32>, addend: Option<u32>| Some(sum?.saturating_add(addend?));
            host.slots = add(host.slots, Some(slots));
            host.max_slots = add(host.max_slots, entry.max_slots);
            runs.push((index, slots));
        }
        if ranks_per_node.is_some() || mapping == Mapping::ByNode {
            runs = hosts
                .iter()
                .map(|host| ranks_per_node.or(host.slots).unwrap_or(1))
                .enumerate()
                .collect();
        }
        Self { rank_counts: vec![0; hosts.len()], hosts, runs, mapping, free: Default::default() }
    }

    /// Each host once, with the sums over its entries.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// Each host once, with the slots that this allocator gives it.
    pub fn list_host_slots(&self) -> Vec<(Host, u32)> {
        let mut hosts: Vec<_> = self.hosts.iter().map(|host| (host.clone(), 0u32)).collect();
        for &(index, count) in &self.runs {
            hosts[index].1 = hosts[index].1.saturating_add(count);
        }
        hosts
    }

    /// `counts` has an entry for each of `hosts`, here and below.
    pub fn replace_slots(&mut self, counts: impl Iterator<Item = u32>) {
        self.runs = counts.enumerate().collect();
    }

    /// Removes the slots of each host beyond its count.
    pub fn limit_slots(&mut self, mut counts: Vec<u32>) {
        self.runs.retain_mut(|(index, slots)| {
            *slots = counts[*index].min(*slots);
            counts[*index] -= *slots;
            *slots > 0
        });
    }

    /// Moves on to the next host after its count of slots.
    pub fn interleave_hosts(&mut self, counts: &[u32]) {
        let mut remaining: VecDeque<_> = self.sum_runs().into_iter().enumerate().collect();
        self.runs.clear();
        // No job reaches the later runs.
        while self.runs.len() < MAX_RANK_COUNT as usize
            && let Some((index, slots)) = remaining.pop_front()
        {
            self.runs.push((index, slots.min(counts[index])));
            remaining.extend((slots > counts[index]).then(|| (index, slots - counts[index])));
        }
    }

    pub fn forbid_oversubscription(&mut self) {
        for (slots, host) in self.sum_runs().into_iter().zip(&mut self.hosts) {
            host.max_slots = Some(slots.min(host.max_slots.unwrap_or(slots)));
        }
    }

    fn sum_runs(&self) -> Vec<u32> {
        let mut sums = vec![0_u32; self.hosts.len()];
        self.runs
            .iter()
            .for_each(|&(index, slots)| sums[index] = sums[index].saturating_add(slots));
        sums
    }

    pub fn count_slots(&self) -> u32 {
        self.runs.iter().fold(0, |sum, run| sum.saturating_add(run.1))
    }

    /// `None` when no host has capacity for another rank.
    pub fn allocate(&mut self) -> Option<&Host> {
        let has_capacity = |index: usize, rank_counts: &[u32]| {
            self.hosts[index].max_slots.is_none_or(|max| rank_counts[index] < max)
        };
        loop {
            if self.free.is_empty() {
                self.free
                    .extend(self.runs.iter().filter(|run| has_capacity(run.0, &self.rank_counts)));
            }
            let (index, slots) = self.free.pop_front()?;
            if has_capacity(index, &self.rank_counts) {
                match self.mapping {
                    _ if slots == 1 => {}
                    Mapping::BySlot => self.free.push_front((index, slots - 1)),
                    Mapping::ByNode => self.free.push_back((index, slots - 1)),
                }
                self.rank_counts[index] += 1;
                return Some(&self.hosts[index]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Mapping::*, *};

    fn place_ranks(list: &str, mapping: Mapping, ranks_per_node: Option<u32>) -> String {
        let hosts: Vec<_> = list.split(',').map(|text| Host::parse(text).unwrap()).collect();
        let mut slots = SlotAllocator::new(&hosts, mapping, ranks_per_node);
        (0..8).map(|_| slots.allocate().unwrap().name.clone()).collect()
    }

    #[test]
    fn ranks_are_mapped_by_slot_or_node_and_wrap_around() {
        assert_eq!(place_ranks("x:3,y:2", BySlot, None), "xxxyyxxx");
        assert_eq!(place_ranks("x:3,y:1,z:2", ByNode, None), "xyzxzxxy");
        assert_eq!(place_ranks("x,y,X,z:0", BySlot, None), "xyxxyxxy");
        assert_eq!(place_ranks("x,X,y,y", ByNode, None), "xyxyxyxy");
        assert_eq!(place_ranks("x:9,y,x", BySlot, Some(2)), "xxyyxxyy");
    }

    #[test]
    fn max_slots_limits_the_rank_count() {
        let host = Host { max_slots: Some(2), ..Host::parse("x:1").unwrap() };
        let mut slots = SlotAllocator::new(&[host], BySlot, None);
        assert!(
            slots.allocate().is_some() && slots.allocate().is_some() && slots.allocate().is_none()
        );
    }
}
