//! Recognizes the names and addresses of the machine that `mpirun` runs on.

use ferry_bootstrap::job::get_host_name;
use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{LazyLock, Mutex};

pub fn is_local_host(host: &str) -> bool {
    if let Ok(address) = host.parse() {
        return is_local_address(address);
    }
    let local_name = get_host_name();
    let short_name = local_name.split('.').next().unwrap_or_default();
    let names = ["localhost", "localhost.localdomain", &local_name, short_name];
    // Schedulers often qualify the name, but another domain may have a host of the same name.
    let adds_domain =
        host.split_once('.').is_some_and(|(label, _)| label.eq_ignore_ascii_case(short_name));
    names.iter().any(|name| name.eq_ignore_ascii_case(host))
        || adds_domain && resolves_to_local_address(host)
}

fn is_local_address(address: IpAddr) -> bool {
    static INTERFACES: LazyLock<Vec<if_addrs::Interface>> =
        LazyLock::new(|| if_addrs::get_if_addrs().unwrap_or_default());
    ["127.0.0.1", "::1"].contains(&address.to_string().as_str())
        || INTERFACES.iter().any(|interface| interface.ip() == address)
}

/// Caches its results, since a scheduler's host file repeats a name for each core.
fn resolves_to_local_address(host: &str) -> bool {
    static RESULTS: LazyLock<Mutex<HashMap<String, bool>>> = LazyLock::new(Mutex::default);
    let is_local = |address: IpAddr| address.is_loopback() || is_local_address(address);
    let resolve = || (host, 0).to_socket_addrs().is_ok_and(|mut all| all.any(|a| is_local(a.ip())));
    *RESULTS.lock().expect("resolving does not panic").entry(host.into()).or_insert_with(resolve)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_interface_addresses_are_local() {
        for interface in if_addrs::get_if_addrs().unwrap() {
            assert!(is_local_host(&interface.ip().to_string()), "{interface:?}");
        }
        assert!(is_local_host("0:0::1") && !is_local_host("203.0.113.77"));
    }
}
