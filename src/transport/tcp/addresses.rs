//! Where this rank can be reached, and in which order to try a peer's addresses.

use crate::{ErrorKind, TransportError};
use ferry_config::{Settings, Value};
use ferry_sys::tcp_socket::TcpSocket;
use ipnet::IpNet;
use std::cmp::Reverse;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

pub struct Addresses {
    /// Every address of this host, usable or not.
    local_subnets: Vec<IpNet>,
    /// The addresses advertised to peers, best first.
    advertised: Vec<IpAddr>,
}

/// In Mb/s, or 0 if the driver reports none. `None` for an interface with no adapter below it, since
/// a container's bridge or `veth` reports a fictitious 10 Gb/s.
fn read_link_speed(interfaces: &Path, name: &str) -> Option<u32> {
    // An alias such as `eth0:1` has no directory of its own.
    let directory = interfaces.join(name.split(':').next()?);
    let lower_speeds = fs::read_dir(&directory).ok()?.flatten().filter_map(|entry| {
        read_link_speed(interfaces, entry.file_name().to_str()?.strip_prefix("lower_")?)
    });
    let lower_speed = lower_speeds.max();
    // A bond reports the sum of its ports, and a bridge its fastest port, which may be virtual.
    if directory.join("device").exists()
        || lower_speed.is_some() && directory.join("bonding").exists()
    {
        let text = fs::read_to_string(directory.join("speed")).unwrap_or_default();
        return lower_speed.max(Some(text.trim().parse().unwrap_or(0)));
    }
    lower_speed
}

impl Addresses {
    /// A single-node job advertises only the loopback address.
    pub fn discover(settings: &Settings, is_multi_node: bool) -> Result<Self, TransportError> {
        let interfaces = if_addrs::get_if_addrs().map_err(|error| {
            TransportError::new(
                ErrorKind::Device,
                format_args!("cannot list the network interfaces: {error}"),
            )
        })?;
        let mut allowed: Vec<_> = interfaces
            .iter()
            .filter(|it| settings.tcp_excluded_interfaces.position(&it.name, it.ip()).is_none())
            .filter_map(|it| {
                let position = settings.tcp_interfaces.position(&it.name, it.ip())?;
                let read_speed = || read_link_speed(Path::new("/sys/class/net"), &it.name);
                let speed = Reverse(is_multi_node.then(read_speed).flatten());
                Some((it.is_loopback(), position, !it.is_oper_up(), speed, it.ip()))
            })
            .collect();
        allowed.sort_unstable();
        let Some(&(is_only_loopback, ..)) = allowed.first() else {
            let all: Vec<_> =
                interfaces.iter().map(|it| format!("{} {}", it.name, it.ip())).collect();
            return Err(TransportError::new(
                ErrorKind::Configuration,
                format!(
                    "FERRY_TCP_INTERFACES and FERRY_TCP_EXCLUDED_INTERFACES (btl_tcp_if_include and \
                 btl_tcp_if_exclude) leave none of this host's interfaces: {}",
                    all.join(", ")
                ),
            ));
        };
        let advertised = match allowed.iter().map(|&(.., address)| address) {
            _ if !is_multi_node => vec![Ipv4Addr::LOCALHOST.into()],
            addresses if is_only_loopback => addresses.take(1).collect(),
            addresses => addresses.filter(|address| !address.is_loopback()).collect(),
        };
        let subnet = |interface: &if_addrs::Interface| match &interface.addr {
            if_addrs::IfAddr::V4(it) => IpNet::new(it.ip.into(), it.prefixlen).ok(),
            if_addrs::IfAddr::V6(it) => IpNet::new(it.ip.into(), it.prefixlen).ok(),
        };
        Ok(Self { local_subnets: interfaces.iter().filter_map(subnet).collect(), advertised })
    }

    pub fn get_advertised(&self) -> &[IpAddr] {
        &self.advertised
    }

    /// Returns the listener, and the endpoint string that a peer needs to connect.
    pub fn listen(&self, settings: &Settings) -> Result<(TcpSocket, String), TransportError> {
        let (address, ports) = (self.listen_address(), &settings.tcp_ports);
        let listener = TcpSocket::listen(address, ports.0.clone()).map_err(|error| {
            let kind = match ferry_sys::tcp_socket::is_descriptor_limit(&error) {
                true => ErrorKind::DescriptorLimit,
                false => ErrorKind::ResourceExhausted,
            };
            TransportError::new(kind, format!(
                "cannot listen for TCP on {address} with FERRY_TCP_PORTS={}: {error}. Each rank \
                 of a host needs a free port",
                ports.to_text()
            ))
        })?;
        let port = listener.get_local_address().map_err(super::make_setup_error)?.port();
        Ok((listener, self.encode_endpoint(port)))
    }

    fn listen_address(&self) -> IpAddr {
        match self.advertised[..] {
            [only] => only,
            _ if self.advertised.iter().any(IpAddr::is_ipv6) => Ipv6Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }

    fn encode_endpoint(&self, port: u16) -> String {
        self.advertised
            .iter()
            .fold(port.to_string(), |endpoint, address| format!("{endpoint},{address}"))
    }

    /// The addresses in a peer's `endpoint`, best first. One that this host has too, like that of
    /// `docker0`, routes to this host: it is tried only if the peer has no other, and so seems
    /// local.
    pub fn parse_candidates(&self, endpoint: &[u8]) -> Option<Vec<SocketAddr>> {
        let mut items = str::from_utf8(endpoint).ok()?.split(',');
        let port = items.next()?.parse().ok()?;
        let mut candidates: Vec<IpAddr> =
            items.map(|item| item.parse().ok()).collect::<Option<_>>()?;
        let is_local =
            |address: &IpAddr| self.local_subnets.iter().any(|local| local.addr() == *address);
        if !candidates.iter().all(is_local) {
            candidates.retain(|address| !is_local(address));
        }
        candidates
            .sort_by_key(|address| !self.local_subnets.iter().any(|local| local.contains(address)));
        Some(candidates.into_iter().map(|address| SocketAddr::new(address, port)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_speed_is_that_of_the_underlying_adapters() {
        let interfaces = tempfile::tempdir().unwrap();
        let cases: [(_, &[_], _, _); _] = [
            ("eth0", &["device"], "1000", Some(1000)),
            ("ib0", &["device"], "100000", Some(100_000)),
            ("ib1", &["device"], "100000", Some(100_000)),
            ("virtio0", &["device"], "-1", Some(0)),
            ("bond0", &["bonding", "lower_ib0", "lower_ib1"], "200000", Some(200_000)),
            ("bond0.7", &["lower_bond0"], "200000", Some(200_000)),
            ("veth0", &[], "10000", None),
            ("docker0", &["lower_veth0"], "10000", None),
            ("br0", &["lower_eth0", "lower_veth0"], "10000", Some(1000)),
        ];
        for (name, entries, speed, expected) in cases {
            let directory = interfaces.path().join(name);
            fs::create_dir(&directory).unwrap();
            entries.iter().for_each(|entry| fs::create_dir(directory.join(entry)).unwrap());
            fs::write(directory.join("speed"), format!("{speed}\n")).unwrap();
            assert_eq!(read_link_speed(interfaces.path(), name), expected, "{name}");
        }
        assert_eq!(read_link_speed(interfaces.path(), "ib0:1"), Some(100_000));
        assert_eq!(read_link_speed(interfaces.path(), "absent0"), None);
    }

    #[test]
    fn candidates_prefer_shared_subnets_and_fall_back_to_local_addresses() {
        let local = ["172.17.0.1/16", "10.1.0.1/24"].map(|text| text.parse().unwrap()).to_vec();
        let host = Addresses { local_subnets: local, advertised: Vec::new() };
        let to_try =
            |endpoint: &str| format!("{:?}", host.parse_candidates(endpoint.as_bytes()).unwrap());
        assert_eq!(to_try("7,172.17.0.1,10.9.0.2,10.1.0.2"), "[10.1.0.2:7, 10.9.0.2:7]");
        assert_eq!(to_try("7,172.17.0.1,10.1.0.1"), "[172.17.0.1:7, 10.1.0.1:7]");
    }
}
