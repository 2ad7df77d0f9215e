//! Listing the devices, their ports and their GIDs.

use crate::{Errno, check_pointer, check_status, to_ffi_result};
use ferry_verbs_interface::{FfiResult, PortInfo, PortList, PortStatus};
use rdma_sys::*;
use std::ffi::CStr;
use std::mem::zeroed;
use std::net::Ipv6Addr;

const LINK_LAYER_ETHERNET: u8 = 2;

/// See [`ferry_verbs_interface::ListPorts`].
#[unsafe(no_mangle)]
pub extern "C" fn ferry_verbs_list_ports_2(list: &mut PortList) -> FfiResult<usize> {
    let mut ports = Vec::new();
    let listed = visit_devices(|name, device| {
        // SAFETY: the device is valid during the visit.
        let result = unsafe { list_device_ports(name, device) };
        ports.extend(result.unwrap_or_else(|status| vec![PortInfo::new(name, status)]));
    });
    ports.truncate(list.len());
    list[..ports.len()].copy_from_slice(&ports);
    to_ffi_result(listed.map(|()| ports.len()))
}

/// Each device is valid until `visit` returns, and a context opened on it outlives the visit.
pub fn visit_devices(mut visit: impl FnMut(&[u8], *mut ibv_device)) -> Result<(), Errno> {
    // SAFETY: the list ends with a null, and holds devices with C string names until it is freed.
    unsafe {
        let list = check_pointer(|| ibv_get_device_list(std::ptr::null_mut()))?;
        for device in (0..).map(|index| *list.add(index)).take_while(|device| !device.is_null()) {
            visit(CStr::from_ptr(ibv_get_device_name(device)).to_bytes(), device);
        }
        ibv_free_device_list(list);
    }
    Ok(())
}

/// # Safety
/// `device` is in a device list that has not been freed.
unsafe fn list_device_ports(
    name: &[u8],
    device: *mut ibv_device,
) -> Result<Vec<PortInfo>, PortStatus> {
    // SAFETY: the caller passes a valid device, and the context is closed after its last use.
    unsafe {
        // RoCE counts as this transport. iWARP has no datagrams, and EFA no reliable connections.
        if (*device).transport_type != ibv_transport_type::IBV_TRANSPORT_IB {
            return Err(PortStatus::UnsupportedTransport);
        }
        let context = check_pointer(|| ibv_open_device(device)).map_err(PortStatus::Failed)?;
        let ports = query_device(context).and_then(|attributes| {
            (1..=attributes.phys_port_cnt)
                .map(|number| PortAttributes::query(context, number).map(|it| it.describe(name)))
                .collect()
        });
        ibv_close_device(context);
        ports.map_err(PortStatus::Failed)
    }
}

/// # Safety
/// `context` is open.
pub unsafe fn query_device(context: *mut ibv_context) -> Result<ibv_device_attr, Errno> {
    // SAFETY: the caller passes an open context, and zeros are valid attributes.
    unsafe {
        let mut attributes = zeroed();
        check_status(ibv_query_device(context, &mut attributes)).map(|()| attributes)
    }
}

pub struct Gid {
    pub index: u8,
    pub bytes: [u8; 16],
    pub is_roce_v2: bool,
}

pub struct PortAttributes {
    pub attributes: ibv_port_attr,
    context: *mut ibv_context,
    number: u8,
    device_path: String,
}

impl PortAttributes {
    /// # Safety
    /// `context` stays open while the result is used.
    pub unsafe fn query(context: *mut ibv_context, number: u8) -> Result<Self, Errno> {
        // SAFETY: the context is open, its device's path is a C string, and zeros are valid.
        unsafe {
            let mut attributes: ibv_port_attr = zeroed();
            check_status(___ibv_query_port(context, number, &mut attributes))?;
            let path = CStr::from_ptr((*(*context).device).ibdev_path.as_ptr());
            Ok(Self { attributes, context, number, device_path: path.to_string_lossy().into() })
        }
    }

    pub fn is_ethernet(&self) -> bool {
        self.attributes.link_layer == LINK_LAYER_ETHERNET
    }

    /// `None` for a gap in the table, which reads as zeros.
    pub fn query_gid(&self, index: u8) -> Option<Gid> {
        let mut gid = ibv_gid { raw: [0; 16] };
        // SAFETY: the context is open, and any bytes are a GID.
        let (status, bytes) =
            unsafe { (ibv_query_gid(self.context, self.number, index.into(), &mut gid), gid.raw) };
        (status == 0 && bytes != [0; 16]).then(|| {
            let kind = self.read_attribute("ports", &format!("gid_attrs/types/{index}"));
            Gid { index, bytes, is_roce_v2: kind.is_some_and(|kind| kind.contains("v2")) }
        })
    }

    pub fn find_best_gid(&self) -> Option<Gid> {
        let count = if self.is_ethernet() { self.attributes.gid_tbl_len as usize } else { 1 };
        let gids = (0..=u8::MAX).take(count).filter_map(|index| self.query_gid(index));
        gids.min_by_key(|gid| std::cmp::Reverse(score_gid(gid)))
    }

    /// The class that the administrator has set for the port, which only NVIDIA's driver exposes.
    pub fn read_traffic_class(&self) -> Option<u8> {
        let text = self.read_attribute("tc", "traffic_class")?;
        text.lines().find_map(|line| line.strip_prefix("Global tclass=")?.parse().ok())
    }

    fn read_attribute(&self, directory: &str, file: &str) -> Option<String> {
        let path = format!("{}/{directory}/{}/{file}", self.device_path, self.number);
        std::fs::read_to_string(path).ok()
    }

    fn describe(&self, device_name: &[u8]) -> PortInfo {
        let info = |status| PortInfo { number: self.number, ..PortInfo::new(device_name, status) };
        if self.attributes.state != ibv_port_state::IBV_PORT_ACTIVE {
            return info(PortStatus::Inactive);
        }
        let Some(gid) = self.find_best_gid() else { return info(PortStatus::NoGid) };
        let rate = self.read_attribute("ports", "rate");
        let gigabits = rate.and_then(|rate| rate.split([' ', '.']).next()?.parse().ok());
        PortInfo {
            is_infiniband: !self.is_ethernet(),
            gigabits_per_second: gigabits.unwrap_or(0),
            gid_score: score_gid(&gid),
            subnet_prefix: if self.is_ethernet() { [0; 8] } else { gid.bytes.as_chunks().0[0] },
            ..info(PortStatus::Active)
        }
    }
}

/// Prefers RoCE v2 on an IPv4 address, which is what sites configure their switches for.
fn score_gid(gid: &Gid) -> u8 {
    let address = Ipv6Addr::from(gid.bytes);
    let scope = match address.to_ipv4_mapped() {
        Some(address) if address.is_link_local() => 1,
        Some(_) => 3,
        None if address.is_unicast_link_local() => 0,
        None => 2,
    };
    4 * u8::from(gid.is_roce_v2) + scope
}
