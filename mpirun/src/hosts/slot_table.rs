//! The slots of a job, from which the jobs that it spawns take the free ones.
//!
//! Each agent publishes the table in a memfd. A spawned job's launcher locks one byte of that file
//! for each slot that it takes, so the slot is free again when the job has ended. Launchers on
//! different nodes do not see each other's locks, so each starts with its own node.

use super::Host;
use crate::link;
use ferry_bootstrap::address_table::create_memfd;
use ferry_bootstrap::layout::Layout;
use ferry_sys::file::{Lock, try_lock};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

#[derive(Clone, Serialize, Deserialize)]
pub struct SlotTable(Vec<Entry>);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    host: Host,
    slot_count: u32,
    /// The slots below this index are in use.
    used_count: u32,
}

/// A table that a spawned job takes slots from. Dropping it frees them.
pub struct SlotReservation {
    file: File,
    pub table: SlotTable,
}

impl SlotTable {
    /// `hosts` has each host once, with its slot count.
    pub fn new(hosts: impl IntoIterator<Item = (Host, u32)>, layout: &Layout) -> Self {
        let mut rank_counts = HashMap::<_, u32>::new();
        for rank in 0..layout.size() {
            *rank_counts.entry(layout.host_of(rank).to_ascii_lowercase()).or_default() += 1;
        }
        let create_entry = |(host, slot_count): (Host, u32)| {
            let used_count = rank_counts.get(&host.key()).copied().unwrap_or(0);
            Entry { host, slot_count, used_count }
        };
        Self(hosts.into_iter().map(create_entry).collect())
    }

    pub fn count_slots(&self) -> u32 {
        self.0.iter().fold(0, |sum, entry| sum.saturating_add(entry.slot_count))
    }

    /// Returns the memfd, and the path by which this process's descendants open it.
    pub fn publish(&self, local_host: &str) -> io::Result<(OwnedFd, String)> {
        let (mut table, mut bytes) = (self.clone(), Vec::new());
        let local_index =
            self.0.iter().position(|it| it.host.name.eq_ignore_ascii_case(local_host));
        table.0.rotate_left(local_index.unwrap_or(0));
        link::send(&mut bytes, &table)?;
        let file = create_memfd(&bytes)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        Ok((file, path))
    }
}

impl SlotReservation {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        Ok(Self { table: link::receive(&file)?, file })
    }

    /// Returns a host list with `rank_count` slots. If too few are free, it continues with the
    /// slots that are in use.
    pub fn reserve(&mut self, rank_count: u32) -> io::Result<Vec<Host>> {
        let mut counts = vec![0; self.table.0.len()];
        let (mut remaining_count, mut first_offset) = (rank_count, 0);
        for (entry, count) in self.table.0.iter_mut().zip(&mut counts) {
            while remaining_count > 0 && entry.used_count < entry.slot_count {
                let offset = first_offset + entry.used_count as usize;
                let locked_count =
                    u32::from(try_lock(&self.file, &(offset..offset + 1), Lock::Exclusive)?);
                (*count, remaining_count) = (*count + locked_count, remaining_count - locked_count);
                entry.used_count += 1;
            }
            first_offset += entry.slot_count as usize;
        }
        for (index, entry) in self.table.0.iter().enumerate().cycle() {
            let count = entry.slot_count.max(1).min(remaining_count);
            (counts[index], remaining_count) = (counts[index] + count, remaining_count - count);
            if remaining_count == 0 {
                break;
            }
        }
        let hosts = self.table.0.iter().zip(counts).filter(|&(_, count)| count > 0);
        Ok(hosts
            .map(|(entry, count)| Host {
                slots: Some(count),
                max_slots: None,
                ..entry.host.clone()
            })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_slots_are_taken_first_and_freed_with_their_job() {
        let hosts = Host::parse_list("x,y,z").unwrap().into_iter().map(|host| (host, 2));
        let layout = Layout::new(["x", "y"], String::from);
        let (_file, path) = SlotTable::new(hosts, &layout).publish("y").unwrap();
        let reserve = |rank_count, expected| {
            let mut reservation = SlotReservation::open(path.as_ref()).unwrap();
            assert_eq!(
                reservation.reserve(rank_count).unwrap(),
                Host::parse_list(expected).unwrap()
            );
            reservation
        };
        let first = reserve(2, "y:1,z:1");
        let _second = reserve(5, "y:2,z:2,x:1");
        reserve(1, "y:1");
        drop(first);
        reserve(2, "y:1,z:1");
    }
}
