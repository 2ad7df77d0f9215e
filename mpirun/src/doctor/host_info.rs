//! Host properties that a rank can read without initializing MPI.

use super::gpus::{self, GpuError};
use crate::install_prefix::InstallPrefix;
use ferry_sys::libfabric::{self, Adapter};
use ferry_sys::shared_object::LoadError;
use ferry_sys::{memlock, shared_object};
use ferry_verbs_interface::{ENTRY_POINT, MODULE_FILE_NAME};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct HostInfo {
    /// The library's version, or why it does not load.
    pub library: Result<String, LoadError>,
    /// Why the user's working directory cannot be entered.
    pub directory_error: Option<String>,
    /// In bytes; `None` if unlimited.
    pub memlock_limit: Option<usize>,
    pub rdma_ports: Vec<Port>,
    pub can_open_rdma: bool,
    /// Why the verbs module does not load, if there is a port to use it on.
    pub verbs_error: Option<String>,
    /// An adapter that is used through libfabric, and whether that library loads.
    pub libfabric: Option<(Adapter, Result<(), LoadError>)>,
    pub gpu_names: Result<Vec<String>, GpuError>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub link_layer: String,
    pub state: String,
}

impl HostInfo {
    pub fn collect(
        prefix: &InstallPrefix,
        directory: &Path,
        library: Result<String, LoadError>,
    ) -> Self {
        let rdma_ports = read_ports(Path::new("/sys/class/infiniband"));
        let module = prefix.compat_directory().join(MODULE_FILE_NAME);
        let load = || {
            shared_object::load_symbol(&module, ENTRY_POINT).err().map(|error| error.to_string())
        };
        let is_usable = |node: &PathBuf| {
            get_file_name(node).starts_with("uverbs")
                && access(node, Access::READ_OK | Access::WRITE_OK).is_ok()
        };
        Self {
            library,
            directory_error: std::env::set_current_dir(directory)
                .err()
                .map(|error| format!("cannot enter {directory:?}: {error}")),
            memlock_limit: memlock::raise_limit(),
            can_open_rdma: list_directory(Path::new("/dev/infiniband")).iter().any(is_usable),
            verbs_error: (!rdma_ports.is_empty()).then(load).flatten(),
            libfabric: libfabric::find_adapter()
                .map(|adapter| (adapter, libfabric::check_library())),
            rdma_ports,
            gpu_names: gpus::list_names(),
        }
    }
}

fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn read_ports(devices: &Path) -> Vec<Port> {
    let describe = |device: &Path, port: &Path| {
        // A state reads "4: ACTIVE".
        let read_last_field = |file| {
            let text = fs::read_to_string(port.join(file)).unwrap_or_default();
            text.split_whitespace().last().unwrap_or("unknown").to_owned()
        };
        let name = format!("{}:{}", get_file_name(device), get_file_name(port));
        Port { name, link_layer: read_last_field("link_layer"), state: read_last_field("state") }
    };
    let device_ports = |device: PathBuf| {
        list_directory(&device.join("ports")).into_iter().map(move |port| describe(&device, &port))
    };
    list_directory(devices).into_iter().flat_map(device_ports).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_read_from_sysfs() {
        let devices = tempfile::tempdir().unwrap();
        let port = devices.path().join("mlx5_0/ports/1");
        fs::create_dir_all(&port).unwrap();
        fs::write(port.join("state"), "2: INIT\n").unwrap();
        fs::write(port.join("link_layer"), "InfiniBand\n").unwrap();
        let [name, link_layer, state] = ["mlx5_0:1", "InfiniBand", "INIT"].map(String::from);
        assert_eq!(read_ports(devices.path()), [Port { name, link_layer, state }]);
    }
}
