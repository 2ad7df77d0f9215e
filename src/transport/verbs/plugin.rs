//! Calling the entry points of the module that wraps libibverbs.

use super::adapter::StartError;
use ferry_config::Settings;
use ferry_sys::shared_object;
use ferry_verbs_interface::*;
use std::ffi::{CStr, c_void};
use std::io;

pub struct Plugin {
    list_ports: ListPorts,
    open_device: OpenDevice,
    pub fork_protection: io::Result<ForkProtection>,
}

impl Plugin {
    /// Also enables fork protection, which must precede any other use of libibverbs.
    pub fn load() -> io::Result<Self> {
        use std::mem::transmute;
        let load = |name: &CStr| {
            shared_object::load_from_install_prefix(MODULE_FILE_NAME, name)
                .map_err(io::Error::other)
        };
        // SAFETY: each entry point's name says which version of its type it has.
        unsafe {
            let enable = transmute::<*mut c_void, EnableForkProtection>(load(FORK_ENTRY_POINT)?);
            Ok(Self {
                list_ports: transmute::<*mut c_void, ListPorts>(load(LIST_ENTRY_POINT)?),
                open_device: transmute::<*mut c_void, OpenDevice>(load(ENTRY_POINT)?),
                fork_protection: enable().into_result(),
            })
        }
    }

    /// Empty if libibverbs cannot list the devices.
    pub fn list_ports(&self) -> Vec<PortInfo> {
        let mut ports = vec![PortInfo::new(b"", PortStatus::Inactive); MAX_PORT_COUNT];
        let list = ports.as_mut_array().expect("the vector has the list's length");
        let count = (self.list_ports)(list).into_result().unwrap_or(0);
        ports.truncate(count);
        ports
    }

    pub fn open_port(
        &self,
        port: &PortInfo,
        settings: &Settings,
    ) -> Result<DeviceVtable, StartError> {
        let or_default = |value: Option<u32>| value.map_or(-1, |value| value as i32);
        let config = PortConfig {
            gid_index: or_default(settings.verbs_gid_index.0),
            traffic_class: or_default(settings.verbs_traffic_class.0),
            max_mtu_bytes: or_default(settings.verbs_mtu.0),
            service_level: settings.verbs_service_level.0.unwrap_or(0) as u8,
            allows_relaxed_ordering: settings.verbs_relaxed_ordering,
        };
        (self.open_device)(port, &config).into_result().map_err(|error| {
            match (error.kind(), settings.verbs_gid_index.0) {
                (io::ErrorKind::AddrNotAvailable, Some(index)) => StartError::GidNotFound(index),
                _ => StartError::Open(error),
            }
        })
    }
}
