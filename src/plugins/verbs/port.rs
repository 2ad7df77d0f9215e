//! An open port: its protection domain, its address and its registrations.

use crate::discovery::{PortAttributes, query_device, visit_devices};
use crate::{Errno, check_pointer, set_nonblocking};
use ferry_verbs_interface::{Address, DeviceLimits, MemoryRegion, PortConfig, PortInfo};
use rdma_sys::*;
use std::collections::BTreeSet;
use std::ffi::{c_uint, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

const GRH_REQUIRED: u8 = 1;
const MAX_OUTSTANDING_READS: i32 = 16;
/// DSCP 26 with ECN: the class that vendors' guides make lossless, and UCX's default.
const ROCE_V2_TRAFFIC_CLASS: u8 = 106;
const ACCESS_RELAXED_ORDERING: c_uint = 1 << 20;

/// `ibv_reg_mr_iova2`, which drops the optional flags that the kernel does not know.
type RegisterWithOptionalFlags =
    unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, c_uint) -> *mut ibv_mr;

pub struct Port {
    pub context: *mut ibv_context,
    pub domain: *mut ibv_pd,
    pub number: u8,
    pub address: Address,
    pub limits: DeviceLimits,
    /// Tracked because closing a device is not guaranteed to unpin them.
    regions: Mutex<BTreeSet<usize>>,
    gid_index: u8,
    traffic_class: u8,
    service_level: u8,
    needs_global_route: bool,
    /// Present if relaxed ordering is allowed, and libibverbs is recent enough.
    register_relaxed: Option<RegisterWithOptionalFlags>,
}

impl Port {
    pub fn open(info: &PortInfo, config: &PortConfig) -> Result<Self, Errno> {
        let mut context = Err(libc::ENODEV);
        visit_devices(|name, device| {
            if name == info.get_device_name().as_bytes() {
                // SAFETY: the device is valid during the visit.
                context = check_pointer(|| unsafe { ibv_open_device(device) });
            }
        })?;
        let context = context?;
        // SAFETY: the context is open, and after a failure nothing refers to it.
        unsafe {
            Self::from_context(context, info.number, config).inspect_err(|_| {
                ibv_close_device(context);
            })
        }
    }

    /// # Safety
    /// `context` is open, and the result owns it.
    unsafe fn from_context(
        context: *mut ibv_context,
        number: u8,
        config: &PortConfig,
    ) -> Result<Self, Errno> {
        // SAFETY: the caller passes an open context.
        let (device, port, domain) = unsafe {
            set_nonblocking((*context).async_fd)?;
            let domain = check_pointer(|| ibv_alloc_pd(context))?;
            (query_device(context)?, PortAttributes::query(context, number)?, domain)
        };
        let gid = u8::try_from(config.gid_index)
            .map_or_else(|_| port.find_best_gid(), |index| port.query_gid(index))
            .ok_or(libc::EADDRNOTAVAIL)?;
        let traffic_class = (u8::try_from(config.traffic_class).ok())
            .or_else(|| port.read_traffic_class())
            .unwrap_or(if gid.is_roce_v2 { ROCE_V2_TRAFFIC_CLASS } else { 0 });
        // `IBV_MTU_256` is 1, and each further value doubles.
        let max_mtu = config.max_mtu_bytes.checked_ilog2().map_or(u32::MAX, |log| log - 7);
        let max_reads = device.max_qp_rd_atom.min(device.max_qp_init_rd_atom);
        Ok(Self {
            context,
            domain,
            number,
            address: Address {
                gid: gid.bytes,
                ud_queue_pair: 0,
                lid: if port.is_ethernet() { 0 } else { port.attributes.lid },
                mtu: port.attributes.active_mtu.min(max_mtu) as u8,
                max_outstanding_reads: max_reads.min(MAX_OUTSTANDING_READS) as u8,
            },
            limits: DeviceLimits {
                max_queue_pairs: device.max_qp as u32,
                max_completion_queue_depth: device.max_cqe as u32,
                has_shared_receive_queue: device.max_srq > 0,
                has_atomics: device.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE,
                partition_key_count: port.attributes.pkey_tbl_len,
            },
            regions: Mutex::default(),
            gid_index: gid.index,
            traffic_class,
            service_level: config.service_level,
            needs_global_route: port.is_ethernet() || port.attributes.flags & GRH_REQUIRED != 0,
            register_relaxed: find_register_function().filter(|_| config.allows_relaxed_ordering),
        })
    }

    pub fn query_partition_key(&self, index: u16) -> u16 {
        let mut key = 0;
        // SAFETY: the context is open, and `key` is writable.
        let status = unsafe { ibv_query_pkey(self.context, self.number, index.into(), &mut key) };
        if status == 0 { u16::from_be(key) } else { 0 }
    }

    pub fn make_address_vector(&self, peer: &Address) -> ibv_ah_attr {
        ibv_ah_attr {
            grh: ibv_global_route {
                dgid: ibv_gid { raw: peer.gid },
                flow_label: 0,
                sgid_index: self.gid_index,
                hop_limit: u8::MAX,
                traffic_class: self.traffic_class,
            },
            dlid: peer.lid,
            sl: self.service_level,
            src_path_bits: 0,
            static_rate: 0,
            is_global: self.needs_global_route.into(),
            port_num: self.number,
        }
    }

    /// Every operation that the device lets peers perform.
    pub fn get_remote_access(&self) -> ibv_access_flags {
        use ibv_access_flags as Flags;
        let atomic =
            if self.limits.has_atomics { Flags::IBV_ACCESS_REMOTE_ATOMIC } else { Flags(0) };
        Flags::IBV_ACCESS_REMOTE_WRITE | Flags::IBV_ACCESS_REMOTE_READ | atomic
    }

    /// For data that is read only after its completion, so the order of PCIe writes is irrelevant.
    pub fn register(
        &self,
        address: usize,
        len: usize,
        access: ibv_access_flags,
    ) -> Result<MemoryRegion, Errno> {
        let Some(register) = self.register_relaxed else {
            return self.register_ordered(address, len, access);
        };
        let access = access.0 | ACCESS_RELAXED_ORDERING;
        // SAFETY: the domain is allocated, and the kernel checks the range.
        unsafe {
            self.add_region(|| register(self.domain, address as _, len, address as u64, access))
        }
    }

    pub fn register_ordered(
        &self,
        address: usize,
        len: usize,
        access: ibv_access_flags,
    ) -> Result<MemoryRegion, Errno> {
        // SAFETY: the domain is allocated, and the kernel checks the range.
        unsafe { self.add_region(|| ibv_reg_mr(self.domain, address as _, len, access.0 as i32)) }
    }

    /// # Safety
    /// `register` returns a new registration, or null.
    unsafe fn add_region(
        &self,
        register: impl FnOnce() -> *mut ibv_mr,
    ) -> Result<MemoryRegion, Errno> {
        let region = check_pointer(register)?;
        // SAFETY: guaranteed by the caller.
        let (local_key, remote_key) = unsafe { ((*region).lkey, (*region).rkey) };
        self.regions().insert(region as usize);
        Ok(MemoryRegion { handle: region as usize, local_key, remote_key })
    }

    pub fn deregister(&self, handle: usize) {
        if self.regions().remove(&handle) {
            // SAFETY: it came from `register`. This fails only if a memory window is bound.
            unsafe { ibv_dereg_mr(handle as *mut ibv_mr) };
        }
    }

    /// # Safety
    /// As for `Device::close`.
    pub unsafe fn close(&self) {
        let regions = self.regions().clone();
        regions.into_iter().for_each(|handle| self.deregister(handle));
        // SAFETY: nothing uses the context afterwards.
        unsafe { ibv_close_device(self.context) };
    }

    fn regions(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.regions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find_register_function() -> Option<RegisterWithOptionalFlags> {
    // SAFETY: the name is a C string, and a function with that name has this signature.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"ibv_reg_mr_iova2".as_ptr());
        std::mem::transmute::<*mut c_void, Option<RegisterWithOptionalFlags>>(symbol)
    }
}
