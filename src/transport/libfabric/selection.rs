//! Choosing among the providers and domains that libfabric offers.

use super::library::Offer;
use std::net::IpAddr;
use std::path::Path;

/// The providers that are used without being requested.
const NATIVE_PROVIDERS: [&str; 4] = ["efa", "cxi", "opx", "psm2"];
/// These reach no other node, and install signal handlers.
const EXCLUDED_PROVIDERS: [&str; 2] = ["shm", "sm2"];

pub struct Preferences<'a> {
    pub allows_any_provider: bool,
    /// For providers that use sockets, best first.
    pub ip_addresses: &'a [IpAddr],
    /// Spreads a node's ranks over its equally near adapters.
    pub node_local_rank: usize,
}

/// What the choice depends on.
struct Candidate {
    provider: String,
    domain: String,
    /// Present if the provider uses sockets.
    ip_address: Option<IpAddr>,
    is_nearby: bool,
}

/// The best domain of each provider, in the order in which to try them.
pub fn select_offers(offers: Vec<Offer>, preferences: &Preferences) -> Vec<Offer> {
    let describe = |offer: &Offer| Candidate {
        provider: offer.get_provider_name(),
        domain: offer.get_domain_name(),
        ip_address: offer.get_ip_address().filter(|_| offer.uses_sockets()),
        is_nearby: is_on_local_numa_node(&offer.get_domain_name()),
    };
    let indices = select_indices(&offers.iter().map(describe).collect::<Vec<_>>(), preferences);
    let mut offers: Vec<_> = offers.into_iter().map(Some).collect();
    indices.into_iter().filter_map(|index| offers[index].take()).collect()
}

fn is_on_local_numa_node(domain: &str) -> bool {
    // EFA's domains are named after their device and endpoint type.
    let device = domain.trim_end_matches("-rdm");
    let read_node =
        |class| std::fs::read_to_string(format!("/sys/class/{class}/{device}/device/numa_node"));
    ["infiniband", "cxi"].into_iter().flat_map(read_node).any(|node| {
        let (node, cpu) = (node.trim(), rustix::thread::sched_getcpu());
        Path::new(&format!("/sys/devices/system/node/node{node}/cpu{cpu}")).exists()
    })
}

fn select_indices(candidates: &[Candidate], preferences: &Preferences) -> Vec<usize> {
    let is_native = |provider: &str| NATIVE_PROVIDERS.contains(&provider);
    let mut providers: Vec<&str> = Vec::new();
    for Candidate { provider, .. } in candidates {
        if (preferences.allows_any_provider || is_native(provider))
            && !EXCLUDED_PROVIDERS.contains(&&**provider)
            && !providers.contains(&&**provider)
        {
            providers.push(provider);
        }
    }
    providers.sort_by_key(|provider| !is_native(provider));
    let get_cost = |index: usize| {
        let Candidate { ip_address, is_nearby, .. } = &candidates[index];
        let position = preferences.ip_addresses.iter().position(|it| Some(*it) == *ip_address);
        (position.unwrap_or(usize::MAX), !is_nearby)
    };
    let select_domain = |provider: &str| {
        let mut indices: Vec<_> =
            (0..candidates.len()).filter(|&index| candidates[index].provider == provider).collect();
        let min_cost = indices.iter().map(|&index| get_cost(index)).min();
        let mut domains = rustc_hash::FxHashSet::default();
        indices.retain(|&index| {
            Some(get_cost(index)) == min_cost && domains.insert(&candidates[index].domain)
        });
        // Other providers' domains may be on networks that do not reach each other.
        indices[if is_native(provider) { preferences.node_local_rank % indices.len() } else { 0 }]
    };
    providers.into_iter().map(select_domain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_providers_and_nearby_adapters_are_preferred() {
        let candidates = [
            ("tcp", "eth0", Some([10, 1, 0, 5]), true),
            ("tcp", "hsn0", Some([10, 2, 0, 5]), false),
            ("shm", "shm", None, true),
            ("cxi", "cxi0", None, false),
            ("cxi", "cxi1", None, true),
            ("cxi", "cxi1", None, true),
            ("cxi", "cxi2", None, true),
        ]
        .map(|(provider, domain, ip_address, is_nearby)| Candidate {
            provider: provider.into(),
            domain: domain.into(),
            ip_address: ip_address.map(IpAddr::from),
            is_nearby,
        });
        let ip_addresses = &[[10, 2, 0, 5], [10, 1, 0, 5]].map(IpAddr::from);
        let select = |candidates, allows_any_provider, node_local_rank| {
            select_indices(
                candidates,
                &Preferences { allows_any_provider, ip_addresses, node_local_rank },
            )
        };
        assert_eq!([0, 1, 2].map(|rank| select(&candidates, false, rank)), [[4], [6], [4]]);
        assert_eq!(select(&candidates, true, 1), [6, 1]);
        assert!(select(&candidates[..3], false, 0).is_empty());
    }
}
