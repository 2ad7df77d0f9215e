//! What the link needs of an RDMA adapter.
//!
//! This crate is compiled into both Ferry and the plugin that wraps libibverbs, so everything in it
//! has a C layout. Change [`ENTRY_POINT`] whenever anything else here changes.

use std::ffi::{CStr, c_char, c_void};

pub const MODULE_FILE_NAME: &str = "libferry_verbs.so";
pub const ENTRY_POINT: &CStr = c"ferry_verbs_open_4";

pub type OpenDevice = extern "C" fn(&PortInfo, &PortConfig) -> FfiResult<DeviceVtable>;

pub const LIST_ENTRY_POINT: &CStr = c"ferry_verbs_list_ports_2";

/// Fills the start of the list, and returns the port count.
pub type ListPorts = extern "C" fn(&mut PortList) -> FfiResult<usize>;
pub type PortList = [PortInfo; MAX_PORT_COUNT];
pub const MAX_PORT_COUNT: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum PortStatus {
    Active,
    #[default]
    Inactive,
    NoGid,
    /// The device is neither InfiniBand nor RoCE.
    UnsupportedTransport,
    /// Opening or querying the device failed with this `errno`.
    Failed(i32),
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PortInfo {
    /// Null-terminated.
    pub device_name: [u8; 64],
    /// Zero if `status` applies to the whole device.
    pub number: u8,
    pub status: PortStatus,
    pub is_infiniband: bool,
    pub gigabits_per_second: u32,
    /// Higher for a GID that routers are more likely to forward.
    pub gid_score: u8,
    /// Zeros on Ethernet.
    pub subnet_prefix: [u8; 8],
}

impl PortInfo {
    pub fn new(name: &[u8], status: PortStatus) -> Self {
        let mut device_name = [0; 64];
        let len = name.len().min(device_name.len() - 1);
        device_name[..len].copy_from_slice(&name[..len]);
        Self {
            device_name,
            number: 0,
            status,
            is_infiniband: false,
            gigabits_per_second: 0,
            gid_score: 0,
            subnet_prefix: [0; 8],
        }
    }

    pub fn get_device_name(&self) -> &str {
        let name = CStr::from_bytes_until_nul(&self.device_name).unwrap_or_default();
        name.to_str().unwrap_or_default()
    }
}

/// A negative value selects the port's default.
#[repr(C)]
pub struct PortConfig {
    pub gid_index: i32,
    pub traffic_class: i32,
    pub max_mtu_bytes: i32,
    pub service_level: u8,
    pub allows_relaxed_ordering: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DeviceLimits {
    /// For all processes of the node together.
    pub max_queue_pairs: u32,
    pub max_completion_queue_depth: u32,
    pub has_shared_receive_queue: bool,
    /// Whether it has [`Operation::FetchAdd`] and [`Operation::CompareAndSwap`].
    pub has_atomics: bool,
    pub partition_key_count: u16,
}

#[repr(C)]
pub struct QueueConfig {
    /// Zero creates no shared receive queue.
    pub shared_receive_depth: u32,
    pub completion_depth: u32,
    pub datagram_send_depth: u32,
    pub datagram_receive_depth: u32,
    pub partition_key_index: u16,
    /// Keeps other jobs' stray datagrams out.
    pub job_key: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct QueuePairConfig {
    pub send_depth: u32,
    /// Zero if the device has a shared receive queue.
    pub receive_depth: u32,
    pub inline_bytes: u32,
}

/// An asynchronous event, with its static description.
#[repr(C)]
pub enum DeviceEvent {
    None,
    /// A queue or the whole device has stopped.
    Fatal(*const c_char),
    /// It may explain a later failure.
    PortChanged(*const c_char),
}

pub const FORK_ENTRY_POINT: &CStr = c"ferry_verbs_enable_fork_protection_1";

/// Must precede [`OpenDevice`]. The error is `EINVAL` if the process has already registered memory.
pub type EnableForkProtection = extern "C" fn() -> FfiResult<ForkProtection>;

/// What keeps a parent on its pinned pages after `fork`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ForkProtection {
    /// The kernel copies them for the child.
    Kernel,
    /// libibverbs sets `MADV_DONTFORK` on them, so the child lacks them.
    DontFork,
}

/// The maximum inline data in a send work request.
pub const MAX_INLINE_BYTES: usize = 128;

/// A `Result` with an `errno`.
#[repr(C)]
pub enum FfiResult<T> {
    Ok(T),
    Err(i32),
}

impl<T> FfiResult<T> {
    pub fn into_result(self) -> std::io::Result<T> {
        match self {
            Self::Ok(value) => Ok(value),
            Self::Err(errno) => Err(std::io::Error::from_raw_os_error(errno)),
        }
    }
}

/// A process's fabric address.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Address {
    pub gid: [u8; 16],
    pub ud_queue_pair: u32,
    /// Zero on Ethernet.
    pub lid: u16,
    /// As `enum ibv_mtu`.
    pub mtu: u8,
    /// How many RDMA reads may be in flight on one connection.
    pub max_outstanding_reads: u8,
}

/// What peers may do with a registration.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryAccess {
    Read,
    /// It is also writable locally.
    Write,
    /// Reads, writes and any atomics. Writes stay in order, since the application may poll it.
    Window,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryRegion {
    pub handle: usize,
    pub local_key: u32,
    pub remote_key: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct QueuePair {
    pub handle: usize,
    pub number: u32,
    /// At most [`MAX_INLINE_BYTES`].
    pub max_inline_bytes: u32,
}

/// Bytes of registered memory, here or at a peer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ScatterGatherEntry {
    pub address: u64,
    pub len: u32,
    pub key: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub enum Operation {
    /// The bytes are copied at once, and need no key.
    SendInline,
    Send,
    /// A message of no bytes, which ignores the local entry.
    SendEmpty,
    Write(ScatterGatherEntry),
    /// Also consumes one of the peer's receives, which completes with this immediate value.
    WriteWithImmediate(ScatterGatherEntry, u32),
    /// The bytes are copied at once, and need no key.
    WriteInline(ScatterGatherEntry),
    Read(ScatterGatherEntry),
    /// The local entry gets the previous value of the aligned 8 bytes.
    FetchAdd(ScatterGatherEntry, u64),
    CompareAndSwap {
        remote: ScatterGatherEntry,
        expected: u64,
        desired: u64,
    },
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct WorkRequest {
    pub id: u64,
    pub operation: Operation,
    pub local: ScatterGatherEntry,
    /// An unsignaled request generates a completion only if it fails.
    pub is_signaled: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub enum CompletionStatus {
    SendCompleted,
    Received {
        len: u32,
    },
    ReceivedImmediate(u32),
    Failed {
        /// A static C string.
        description: *const c_char,
        vendor_code: u32,
    },
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Completion {
    pub id: u64,
    pub queue_pair: u32,
    pub status: CompletionStatus,
}

pub type CompletionBatch = [std::mem::MaybeUninit<Completion>; 16];
pub type Datagram = [u64; 9];

// `$never` matches nothing: a repetition needs a metavariable in order to be transcribed.
macro_rules! declare_device {
    ($($(#[$doc:meta])* $(unsafe $($never:lifetime)?)? fn $name:ident(&self $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)+) => {
        /// One port, with one completion queue, one datagram queue and at most one shared receive
        /// queue. The datagram and event methods may be called from a second thread.
        ///
        /// # Safety
        /// `poll` initializes as many entries as it returns, each description is a static C
        /// string, and the descriptors stay open until `close`.
        pub unsafe trait Device {
            $($(#[$doc])* $(unsafe $($never)?)? fn $name(&self $(, $argument: $type)*) $(-> $result)?;)+
        }

        /// A device in a form that can cross from one shared object to another.
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct DeviceVtable {
            device: *const c_void,
            $($name: unsafe extern "C" fn(*const c_void $(, $type)*) $(-> $result)?,)+
        }

        impl DeviceVtable {
            pub fn new<D: Device + Sync>(device: &'static D) -> Self {
                $(unsafe extern "C" fn $name<D: Device>(
                    device: *const c_void $(, $argument: $type)*
                ) $(-> $result)? {
                    // SAFETY: the table pairs this function with a `D`, and only the method of
                    // the same name and contract calls it.
                    unsafe { (*device.cast::<D>()).$name($($argument),*) }
                })+
                Self { device: std::ptr::from_ref(device).cast(), $($name: $name::<D>),+ }
            }
        }

        // SAFETY: every method forwards to a `Device`.
        unsafe impl Device for DeviceVtable {
            $($(unsafe $($never)?)? fn $name(&self $(, $argument: $type)*) $(-> $result)? {
                // SAFETY: the constructor instantiated the function for this device's type.
                unsafe { (self.$name)(self.device $(, $argument)*) }
            })+
        }
    };
}

// SAFETY: a table stands for a `&'static` of something that is `Sync`.
unsafe impl Send for DeviceVtable {}

declare_device! {
    fn get_limits(&self) -> DeviceLimits;

    /// Zero for an unused entry of the port's table.
    fn query_partition_key(&self, index: u16) -> u16;

    /// Creates the queues, once.
    fn start(&self, config: &QueueConfig) -> FfiResult<Address>;

    /// Unpins all memory.
    ///
    /// # Safety
    /// No method is running or is called afterwards, through any copy of the device.
    unsafe fn close(&self);

    /// # Safety
    /// The region's remote key reaches a peer only for bytes that the peer may access.
    unsafe fn register(&self, address: usize, len: usize, access: MemoryAccess) -> FfiResult<MemoryRegion>;

    /// # Safety
    /// This device registered `region`, and it is not used afterwards.
    unsafe fn deregister(&self, region: MemoryRegion);

    /// Creates an RC queue pair.
    fn create_queue_pair(&self, config: QueuePairConfig) -> FfiResult<QueuePair>;

    /// Discards its posted receives, and may discard its unpolled completions.
    ///
    /// # Safety
    /// This device created `queue_pair`, and it is not used afterwards.
    unsafe fn destroy_queue_pair(&self, queue_pair: QueuePair) -> FfiResult<()>;

    /// Both ends pass the same `initial_psn`, which has 24 bits.
    ///
    /// # Safety
    /// This device created `queue_pair`.
    unsafe fn connect(&self, queue_pair: QueuePair, peer: &Address, peer_number: u32, initial_psn: u32) -> FfiResult<()>;

    /// Requests execute in order, and retry indefinitely while a live peer has no receive posted.
    ///
    /// # Safety
    /// This device created `queue_pair`. `work.local` stays valid until the request completes, or
    /// for inline data until this returns, and nothing else accesses the bytes that it writes.
    unsafe fn post(&self, queue_pair: QueuePair, work: &WorkRequest) -> FfiResult<()>;

    /// # Safety
    /// `destination` is registered as writable, and is not accessed until its completion.
    unsafe fn post_receive(&self, id: u64, destination: ScatterGatherEntry) -> FfiResult<()>;

    /// For a device without a shared receive queue.
    ///
    /// # Safety
    /// As for `post_receive`, and this device created `queue_pair`.
    unsafe fn post_queue_pair_receive(&self, queue_pair: QueuePair, id: u64, destination: ScatterGatherEntry) -> FfiResult<()>;

    /// Fills the start of `batch`, and returns the completion count.
    fn poll(&self, batch: &mut CompletionBatch) -> FfiResult<usize>;

    /// Clears the descriptor, and makes it readable at the next completion.
    fn arm(&self);

    fn descriptor(&self) -> i32;

    /// The datagram may be lost. Waits only while the send queue is full.
    fn send_datagram(&self, to: &Address, datagram: &Datagram);

    /// Waits until the adapter has sent every datagram, so that the process may exit.
    fn flush_datagrams(&self);

    /// If none is queued, arms the datagram descriptor for the next one.
    fn receive_datagram(&self, datagram: &mut Datagram) -> bool;

    fn datagram_descriptor(&self) -> i32;

    fn poll_event(&self) -> DeviceEvent;

    fn event_descriptor(&self) -> i32;
}
