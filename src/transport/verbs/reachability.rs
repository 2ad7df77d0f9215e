//! Determining which pairs of ranks verbs connects, from their published addresses.

use super::adapter::InitializedDevice;
use super::datagram::{decode_address, encode_address};
use super::frame;
use crate::{ErrorKind, Peer, TransportError};
use ferry_bootstrap::BootstrapError;
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::job::{Job, Predicate};
use ferry_verbs_interface::Address;

/// Published by each rank that has an adapter: the address and partition of each rail, or nothing
/// if the link did not start.
const ADDRESS_KEY: &str = "verbs";
const RAIL_RECORD_BYTES: usize = 32;

/// Whether verbs connects a pair of ranks. Both ends compute the same value.
#[derive(Debug, PartialEq, Eq)]
pub enum Reachability {
    Reachable,
    /// Both have an adapter, and use TCP even if the settings do not list it.
    StartFailed,
    Unreachable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fabric {
    NoAdapter,
    StartFailed,
    /// It may be routed, so all of it counts as one.
    Ethernet,
    /// A subnet prefix and a partition.
    Subnet([u8; 8], u16),
}

pub(super) fn publish_addresses<'a>(
    job: &Job,
    rails: impl Iterator<Item = &'a InitializedDevice>,
) -> Result<(), TransportError> {
    let words = rails.flat_map(|device| {
        let [gid_low, gid_high, port] = encode_address(&device.address);
        [gid_low, gid_high, port, device.partition.into()]
    });
    let records: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    job.publish(ADDRESS_KEY, &records).map_err(TransportError::from_bootstrap)
}

pub(super) fn lookup_address(
    address_table: &AddressTable,
    rank: Peer,
    rail_index: usize,
) -> Result<Address, TransportError> {
    let published = address_table
        .lookup(rank, ADDRESS_KEY)
        .map_err(TransportError::from_bootstrap)?
        .unwrap_or_default();
    decode_published(&published, rail_index)
        .map(|(address, _)| address)
        .ok_or_else(|| TransportError::new(ErrorKind::Unreachable(rank), "it published no address"))
}

fn decode_published(published: &[u8], rail_index: usize) -> Option<(Address, u16)> {
    let record = published.as_chunks::<RAIL_RECORD_BYTES>().0.get(rail_index)?;
    let [address @ .., partition] = frame::decode_words::<4>(record);
    Some((decode_address(address), partition as u16))
}

fn lookup_fabric(address_table: &AddressTable, rank: Peer) -> Result<Fabric, BootstrapError> {
    Ok(match address_table.lookup(rank, ADDRESS_KEY)?.map(|it| decode_published(&it, 0)) {
        None => Fabric::NoAdapter,
        Some(None) => Fabric::StartFailed,
        Some(Some((Address { lid: 0, .. }, _))) => Fabric::Ethernet,
        Some(Some((Address { gid, .. }, partition))) => {
            Fabric::Subnet(gid.as_chunks().0[0], partition)
        }
    })
}

pub(super) fn has_address(job: &Job, rank: Peer) -> Result<bool, BootstrapError> {
    let fabric = lookup_fabric(&job.address_table(), rank)?;
    Ok(!matches!(fabric, Fabric::NoAdapter | Fabric::StartFailed))
}

pub(super) fn shares_fabric(job: &Job, peer: Peer) -> Result<bool, BootstrapError> {
    let address_table = job.address_table();
    Ok(lookup_fabric(&address_table, job.rank)? == lookup_fabric(&address_table, peer)?)
}

/// Returns the reachability of any peer from this rank. Collective; call it after the fence.
pub(super) fn query_reachability(
    job: &Job,
) -> Result<impl Fn(Peer) -> Result<Reachability, BootstrapError> + use<>, BootstrapError> {
    let address_table = job.address_table();
    let fabric_of = move |rank| lookup_fabric(&address_table, rank);
    compute_reachability(job.rank, job.size, fabric_of, &|predicate| job.evaluate_once(predicate))
}

/// Under PMI each lookup is a round trip to the launcher. So a rank looks up its peers only if it
/// has an adapter, and the job's fabrics are heterogeneous.
fn compute_reachability<F: Fn(Peer) -> Result<Fabric, BootstrapError>>(
    rank: Peer,
    size: u32,
    fabric_of: F,
    evaluate_once: &dyn Fn(Predicate) -> Result<bool, BootstrapError>,
) -> Result<impl Fn(Peer) -> Result<Reachability, BootstrapError> + use<F>, BootstrapError> {
    let first = fabric_of(0)?;
    let check_homogeneous =
        || (1..size).try_fold(true, |is_equal, peer| Ok(is_equal && fabric_of(peer)? == first));
    let is_homogeneous = first != Fabric::NoAdapter && evaluate_once(&check_homogeneous)?;
    let local = if is_homogeneous { first } else { fabric_of(rank)? };
    Ok(move |peer| {
        let remote =
            if is_homogeneous || local == Fabric::NoAdapter { local } else { fabric_of(peer)? };
        Ok(match (local, remote) {
            (_, Fabric::NoAdapter) => Reachability::Unreachable,
            (Fabric::StartFailed, _) | (_, Fabric::StartFailed) => Reachability::StartFailed,
            _ if local == remote => Reachability::Reachable,
            _ => Reachability::Unreachable,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use Fabric::{Ethernet, NoAdapter, StartFailed, Subnet};
    use std::cell::Cell;

    /// The reachability of each pair, and the job's lookup count, where rank 0 decides for all.
    fn compute_all_pairs(fabrics: &[Fabric]) -> (Vec<Vec<Reachability>>, usize) {
        let (size, lookups, result) = (fabrics.len() as u32, Cell::new(0), Cell::new(None));
        let fabric_of = |rank| {
            lookups.update(|count| count + 1);
            Ok(fabrics[rank as usize])
        };
        let row = |rank| {
            let evaluate_once = |predicate: Predicate| {
                if rank == 0 {
                    result.set(Some(predicate()?));
                }
                Ok(result.get().expect("rank 0 has evaluated the predicate"))
            };
            let reachability = compute_reachability(rank, size, fabric_of, &evaluate_once).unwrap();
            (0..size).map(|peer| reachability(peer).unwrap()).collect()
        };
        ((0..size).map(row).collect(), lookups.get())
    }

    #[test]
    fn homogeneous_fabric_needs_two_lookups_per_rank() {
        for (fabric, expected) in [
            (Subnet([1; 8], 1), Reachability::Reachable),
            (Ethernet, Reachability::Reachable),
            (StartFailed, Reachability::StartFailed),
            (NoAdapter, Reachability::Unreachable),
        ] {
            let (matrix, lookups) = compute_all_pairs(&[fabric; 1024]);
            assert!(matrix.iter().flatten().all(|reachability| *reachability == expected));
            assert!(lookups <= 2 * 1024, "{lookups}");
        }
    }

    #[test]
    fn reachability_is_symmetric_for_any_rank_order() {
        let mut fabrics =
            [Ethernet, Ethernet, Subnet([1; 8], 1), Subnet([1; 8], 2), StartFailed, NoAdapter];
        for _ in 0..fabrics.len() {
            fabrics.rotate_left(1);
            let (matrix, _) = compute_all_pairs(&fabrics);
            for (rank, peer) in (0..6).flat_map(|rank| (0..rank).map(move |peer| (rank, peer))) {
                let expected = match [fabrics[rank], fabrics[peer]] {
                    [Ethernet, Ethernet] => Reachability::Reachable,
                    pair if pair.contains(&StartFailed) && !pair.contains(&NoAdapter) => {
                        Reachability::StartFailed
                    }
                    _ => Reachability::Unreachable,
                };
                assert_eq!([&matrix[rank][peer], &matrix[peer][rank]], [&expected; 2]);
            }
        }
    }
}
