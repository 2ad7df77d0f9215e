//! A [`Device`] on libibverbs. It is a shared object of its own, so that Ferry starts on machines
//! that lack that library.
#![cfg(feature = "ibverbs")]

mod datagrams;
mod discovery;
mod events;
mod fork;
mod port;
mod queues;

use datagrams::UdQueuePair;
use ferry_verbs_interface::*;
use port::Port;
use queues::Queues;
use rdma_sys::*;
use std::ffi::c_int;
use std::sync::OnceLock;

type Errno = c_int;

/// See [`OpenDevice`].
#[unsafe(no_mangle)]
pub extern "C" fn ferry_verbs_open_4(
    info: &PortInfo,
    config: &PortConfig,
) -> FfiResult<DeviceVtable> {
    let adapter = |port| &*Box::leak(Box::new(Adapter { port, started: OnceLock::new() }));
    to_ffi_result(Port::open(info, config).map(|port| DeviceVtable::new(adapter(port))))
}

struct Adapter {
    port: Port,
    started: OnceLock<(Queues, UdQueuePair)>,
}

// SAFETY: verbs may be called from any thread, and what changes here is locked.
unsafe impl Sync for Adapter {}

impl Adapter {
    fn queues(&self) -> &Queues {
        &self.started.get().expect("the device was started").0
    }

    fn datagrams(&self) -> &UdQueuePair {
        &self.started.get().expect("the device was started").1
    }
}

// SAFETY: `poll` initializes the entries that it counts, and failure descriptions are static.
unsafe impl Device for Adapter {
    fn get_limits(&self) -> DeviceLimits {
        self.port.limits
    }

    fn query_partition_key(&self, index: u16) -> u16 {
        self.port.query_partition_key(index)
    }

    fn start(&self, config: &QueueConfig) -> FfiResult<Address> {
        to_ffi_result(Queues::new(&self.port, config).and_then(|queues| {
            let datagrams = UdQueuePair::new(&self.port, config)?;
            let datagram_queue = datagrams.number();
            self.started.get_or_init(|| (queues, datagrams));
            Ok(Address { ud_queue_pair: datagram_queue, ..self.port.address })
        }))
    }

    unsafe fn close(&self) {
        // SAFETY: the contract is the same.
        unsafe { self.port.close() };
    }

    unsafe fn register(
        &self,
        address: usize,
        len: usize,
        access: MemoryAccess,
    ) -> FfiResult<MemoryRegion> {
        let local_write = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE;
        let access = match access {
            MemoryAccess::Read => ibv_access_flags::IBV_ACCESS_REMOTE_READ,
            MemoryAccess::Write => local_write | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE,
            MemoryAccess::Window => {
                let access = local_write | self.port.get_remote_access();
                return to_ffi_result(self.port.register_ordered(address, len, access));
            }
        };
        to_ffi_result(self.port.register(address, len, access))
    }

    unsafe fn deregister(&self, region: MemoryRegion) {
        self.port.deregister(region.handle);
    }

    fn create_queue_pair(&self, config: QueuePairConfig) -> FfiResult<QueuePair> {
        to_ffi_result(self.queues().create_queue_pair(&self.port, config))
    }

    unsafe fn destroy_queue_pair(&self, queue_pair: QueuePair) -> FfiResult<()> {
        // SAFETY: the contract is the same.
        to_ffi_result(check_status(unsafe { ibv_destroy_qp(queue_pair.handle as _) }))
    }

    unsafe fn connect(
        &self,
        queue_pair: QueuePair,
        peer: &Address,
        peer_number: u32,
        initial_psn: u32,
    ) -> FfiResult<()> {
        // SAFETY: the contract is the same.
        to_ffi_result(unsafe {
            queues::connect(&self.port, queue_pair, peer, peer_number, initial_psn)
        })
    }

    unsafe fn post(&self, queue_pair: QueuePair, work: &WorkRequest) -> FfiResult<()> {
        // SAFETY: the contract is the same.
        to_ffi_result(unsafe { queues::post_send(queue_pair, work) })
    }

    unsafe fn post_receive(&self, id: u64, destination: ScatterGatherEntry) -> FfiResult<()> {
        // SAFETY: the contract is the same.
        to_ffi_result(unsafe { self.queues().post_receive(id, destination) })
    }

    unsafe fn post_queue_pair_receive(
        &self,
        queue_pair: QueuePair,
        id: u64,
        destination: ScatterGatherEntry,
    ) -> FfiResult<()> {
        // SAFETY: the contract is the same.
        to_ffi_result(unsafe { queues::post_receive(queue_pair.handle as _, id, destination) })
    }

    fn poll(&self, batch: &mut CompletionBatch) -> FfiResult<usize> {
        to_ffi_result(self.queues().poll(batch))
    }

    fn arm(&self) {
        self.queues().completions.arm();
    }

    fn descriptor(&self) -> i32 {
        self.queues().completions.descriptor()
    }

    fn send_datagram(&self, to: &Address, datagram: &Datagram) {
        // The connection manager retransmits, and reports a peer that never acknowledges.
        let _ = self.datagrams().send(&self.port, to, datagram);
    }

    fn flush_datagrams(&self) {
        self.datagrams().flush();
    }

    fn receive_datagram(&self, datagram: &mut Datagram) -> bool {
        self.datagrams().receive().map(|received| *datagram = received).is_some()
    }

    fn datagram_descriptor(&self) -> i32 {
        self.datagrams().receive_cq.descriptor()
    }

    fn poll_event(&self) -> DeviceEvent {
        match events::poll_event(&self.port) {
            DeviceEvent::None if self.datagrams().take_failure() => {
                DeviceEvent::Fatal(c"the datagram queue pair failed".as_ptr())
            }
            event => event,
        }
    }

    fn event_descriptor(&self) -> i32 {
        // SAFETY: the context is open.
        unsafe { (*self.port.context).async_fd }
    }
}

fn to_ffi_result<T>(result: Result<T, Errno>) -> FfiResult<T> {
    result.map_or_else(FfiResult::Err, FfiResult::Ok)
}

fn last_errno() -> Errno {
    std::io::Error::last_os_error().raw_os_error().filter(|&errno| errno != 0).unwrap_or(libc::EIO)
}

fn set_nonblocking(descriptor: c_int) -> Result<(), Errno> {
    // SAFETY: the call accesses no memory.
    let status = unsafe { libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK) };
    if status == 0 { Ok(()) } else { Err(last_errno()) }
}

/// For the verbs that return a pointer. Some providers return null without setting `errno`.
fn check_pointer<T>(call: impl FnOnce() -> *mut T) -> Result<*mut T, Errno> {
    // SAFETY: the location is this thread's own.
    unsafe { libc::__errno_location().write(0) };
    let pointer = call();
    if pointer.is_null() { Err(last_errno()) } else { Ok(pointer) }
}

/// For the verbs that return an `errno`.
fn check_status(status: c_int) -> Result<(), Errno> {
    if status == 0 { Ok(()) } else { Err(status.abs()) }
}
