//! The order in which a rank tries its node's ports.

use ferry_sys::cpu_topology::CpuList;
use ferry_verbs_interface::{PortInfo, PortStatus};
use std::cmp::Reverse;
use std::io;
use std::path::Path;

pub struct Candidate {
    /// The port for all packets, and then the equal ones that large messages may also use.
    pub ports: Vec<PortInfo>,
    /// How many equivalent ports the node's ranks are spread over.
    pub spread_count: usize,
}

pub fn format_port(port: &PortInfo) -> String {
    match port.number {
        0 => port.get_device_name().to_owned(),
        number => format!("{}:{number}", port.get_device_name()),
    }
}

/// All ranks of a node get equally long lists, and nodes with equal ports get equal lists.
///
/// The fastest ports come first. The ranks are spread over equivalent ports, each to a near one.
/// Those may be on separate networks, so all ranks then try the same one, with the same rails.
pub fn list_candidates(
    ports: &[PortInfo],
    local_rank: usize,
    get_distance: impl Fn(&PortInfo) -> u32,
) -> Vec<Candidate> {
    let get_class = |port: &PortInfo| {
        let PortInfo { gigabits_per_second, is_infiniband, gid_score, subnet_prefix, .. } = *port;
        (Reverse((gigabits_per_second, is_infiniband, gid_score)), subnet_prefix)
    };
    let mut ports: Vec<_> = ports.iter().filter(|it| it.status == PortStatus::Active).collect();
    ports.sort_by_key(|port| (get_class(port), port.device_name, port.number));
    let make_aligned = |ports: &[&PortInfo]| Candidate {
        ports: ports.iter().map(|port| **port).collect(),
        spread_count: 1,
    };
    let (mut candidates, mut remaining) = (Vec::new(), Vec::new());
    for class in ports.chunk_by(|first, second| get_class(first) == get_class(second)) {
        if class.len() > 1 {
            let min_distance = class.iter().map(|port| get_distance(port)).min();
            let mut ports = make_aligned(class).ports;
            ports.retain(|port| Some(get_distance(port)) == min_distance);
            let spread_count = ports.len();
            ports.rotate_left(select_near_port(local_rank, spread_count, class.len()));
            candidates.push(Candidate { ports, spread_count });
        }
        candidates.push(make_aligned(class));
        remaining.extend((1..class.len()).map(|start| make_aligned(&class[start..])));
    }
    candidates.extend(remaining);
    candidates
}

/// An index among the `near_count` of `port_count` ports that are nearest to a rank. The ranks near
/// a group of ports are consecutive or take turns with the other groups, and both spread evenly.
fn select_near_port(local_rank: usize, near_count: usize, port_count: usize) -> usize {
    let group_count = port_count / near_count;
    let mut multiples = (near_count..).step_by(near_count);
    let period = multiples.find(|it| it.is_multiple_of(group_count)).unwrap_or(port_count);
    (local_rank + local_rank / period) % near_count
}

/// Each NUMA node, with the sum of its distances to the nodes that a rank may run on.
pub struct NumaDistances(Vec<(usize, u32)>);

impl NumaDistances {
    pub fn read(cpus: &[usize]) -> Self {
        Self::read_directory(Path::new("/sys/devices/system/node"), cpus)
    }

    fn read_directory(directory: &Path, cpus: &[usize]) -> Self {
        let read = |file: &str| std::fs::read_to_string(directory.join(file)).ok();
        let read_list = |file: &str| CpuList::parse(&read(file)?);
        let nodes: Vec<_> = read_list("online").iter().flat_map(CpuList::iter).collect();
        let mut sums = vec![0; nodes.len()];
        for node in &nodes {
            let node_cpus = read_list(&format!("node{node}/cpulist"));
            if node_cpus.is_some_and(|list| cpus.iter().any(|&cpu| list.contains(cpu))) {
                // It has an entry for each online node, and their numbers may have gaps.
                let distances = read(&format!("node{node}/distance")).unwrap_or_default();
                for (sum, distance) in sums.iter_mut().zip(distances.split_whitespace()) {
                    *sum += distance.parse().unwrap_or(0);
                }
            }
        }
        Self(nodes.into_iter().zip(sums).collect())
    }

    /// The maximum if the node of the port's device is unknown.
    pub fn get_distance(&self, port: &PortInfo) -> u32 {
        let path = format!("/sys/class/infiniband/{}/device/numa_node", port.get_device_name());
        let node = std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok());
        self.0.iter().find(|it| Some(it.0) == node).map_or(u32::MAX, |it| it.1)
    }
}

/// Why none of the devices that the kernel lists as `device_names` has a usable port.
pub fn explain_unusable_devices(device_names: &[String], ports: &[PortInfo]) -> String {
    let explain_port = |port: &PortInfo| {
        let reason = match port.status {
            PortStatus::Active => "is active".to_owned(),
            PortStatus::Inactive => "is not active".to_owned(),
            PortStatus::NoGid => "has no GID".to_owned(),
            PortStatus::UnsupportedTransport => "is neither InfiniBand nor RoCE".to_owned(),
            PortStatus::Failed(errno) => {
                format!("cannot be opened: {}", io::Error::from_raw_os_error(errno))
            }
        };
        format!("{} {reason}", format_port(port))
    };
    let unlisted = device_names
        .iter()
        .filter(|&name| !ports.iter().any(|port| port.get_device_name() == name))
        .map(|name| format!("{name} lacks its libibverbs provider or its file in /dev/infiniband"));
    ports.iter().map(explain_port).chain(unlisted).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_port(name: &str, gigabits: u32, is_infiniband: bool, gid_score: u8) -> PortInfo {
        let port = PortInfo::new(name.as_bytes(), PortStatus::Active);
        PortInfo { number: 1, gigabits_per_second: gigabits, is_infiniband, gid_score, ..port }
    }

    fn list_names(ports: &[PortInfo], local_rank: usize, near: &[&str]) -> Vec<String> {
        let get_distance = |port: &PortInfo| u32::from(!near.contains(&port.get_device_name()));
        let candidates = list_candidates(ports, local_rank, get_distance);
        candidates.iter().map(|it| it.ports[0].get_device_name().to_owned()).collect()
    }

    #[test]
    fn rate_precedes_link_layer_and_address_scope() {
        let ports = [
            make_port("management", 25, false, 7),
            make_port("ethernet", 100, false, 7),
            make_port("storage", 100, true, 0),
            make_port("compute", 400, false, 4),
            PortInfo { status: PortStatus::Inactive, ..make_port("down", 800, true, 0) },
        ];
        assert_eq!(list_names(&ports, 3, &[]), ["compute", "storage", "ethernet", "management"]);
    }

    #[test]
    fn ranks_spread_over_nearest_ports_then_try_each_alone() {
        let mut ports = ["d", "c", "b", "a"].map(|name| make_port(name, 400, true, 0)).to_vec();
        ports.push(make_port("slow", 100, false, 7));
        let first_choices =
            |near| [0, 1, 2, 3].map(|rank| list_names(&ports, rank, near).remove(0));
        assert_eq!(first_choices(&["c", "d"]), ["c", "d", "d", "c"]);
        assert_eq!(first_choices(&[]), ["a", "b", "c", "d"]);
        assert_eq!(list_names(&ports, 1, &["c", "d"])[1..], ["a", "slow", "b", "c", "d"]);
    }

    #[test]
    fn ranks_share_near_ports_evenly_under_block_and_cyclic_mapping() {
        for (group_count, near_count) in [(1, 2), (2, 2), (2, 3), (2, 4), (4, 2), (8, 2)] {
            let port_count = group_count * near_count;
            for rank_count in [port_count, 6 * port_count] {
                let block_size = rank_count / group_count;
                for is_cyclic in [false, true] {
                    let mut rank_counts = vec![0; port_count];
                    for rank in 0..rank_count {
                        let group = if is_cyclic { rank % group_count } else { rank / block_size };
                        let index = select_near_port(rank, near_count, port_count);
                        rank_counts[group * near_count + index] += 1;
                    }
                    assert_eq!(rank_counts, vec![rank_count / port_count; port_count]);
                }
            }
        }
    }

    #[test]
    fn rails_are_equally_near_ports_or_else_aligned_on_all_ranks() {
        let mut ports = ["a", "b", "c", "d"].map(|name| make_port(name, 400, true, 0)).to_vec();
        ports.push(make_port("slow", 100, true, 0));
        let get_distance = |port: &PortInfo| u32::from(port.get_device_name() < "c");
        let rails: Vec<String> = list_candidates(&ports, 1, get_distance)
            .iter()
            .map(|it| it.ports.iter().map(PortInfo::get_device_name).collect())
            .collect();
        assert_eq!(rails, ["dc", "abcd", "slow", "bcd", "cd", "d"]);
    }

    #[test]
    fn distances_are_summed_over_numa_nodes_of_binding() {
        let directory = tempfile::tempdir().unwrap();
        let nodes = [(0, "0-1", "10 12 32"), (1, "2-3", "12 10 32"), (8, "4-7", "32 32 10")];
        for (node, cpus, distances) in nodes {
            let path = directory.path().join(format!("node{node}"));
            std::fs::create_dir(&path).unwrap();
            std::fs::write(path.join("cpulist"), format!("{cpus}\n")).unwrap();
            std::fs::write(path.join("distance"), format!("{distances}\n")).unwrap();
        }
        std::fs::write(directory.path().join("online"), "0-1,8\n").unwrap();
        let read = |cpus| NumaDistances::read_directory(directory.path(), cpus).0;
        assert_eq!(read(&[5]), [(0, 32), (1, 32), (8, 10)]);
        assert_eq!(read(&[0, 1, 2, 3]), [(0, 22), (1, 22), (8, 64)]);
    }

    #[test]
    fn each_unusable_device_has_a_reason() {
        let ports = [
            PortInfo::new(b"efa_0", PortStatus::UnsupportedTransport),
            PortInfo { number: 2, ..PortInfo::new(b"mlx5_0", PortStatus::Inactive) },
        ];
        assert_eq!(
            explain_unusable_devices(&["efa_0", "mlx5_0", "irdma0"].map(String::from), &ports),
            "efa_0 is neither InfiniBand nor RoCE, mlx5_0:2 is not active, \
             irdma0 lacks its libibverbs provider or its file in /dev/infiniband"
        );
    }
}
