//! The layouts and constants of libfabric's ABI.
//!
//! libfabric only appends to the structures that it allocates, so those are declared up to the last
//! field in use. The providers' functions are reached through tables in each object.

use std::ffi::{c_char, c_int, c_void};

pub const FI_MSG: u64 = 1 << 1;
pub const FI_RMA: u64 = 1 << 2;
pub const FI_TAGGED: u64 = 1 << 3;
pub const FI_ATOMIC: u64 = 1 << 4;
pub const FI_READ: u64 = 1 << 8;
pub const FI_WRITE: u64 = 1 << 9;
pub const FI_RECV: u64 = 1 << 10;
pub const FI_SEND: u64 = 1 << 11;
pub const FI_REMOTE_READ: u64 = 1 << 12;
pub const FI_REMOTE_WRITE: u64 = 1 << 13;
pub const FI_COMPLETION: u64 = 1 << 24;
pub const FI_DELIVERY_COMPLETE: u64 = 1 << 28;

pub const FI_CONTEXT: u64 = 1 << 59;
pub const FI_CONTEXT2: u64 = 1 << 52;
pub const FI_ORDER_SAS: u64 = 1 << 8;

pub const FI_MR_LOCAL: c_int = 1 << 2;
pub const FI_MR_VIRT_ADDR: c_int = 1 << 4;
pub const FI_MR_ALLOCATED: c_int = 1 << 5;
pub const FI_MR_PROV_KEY: c_int = 1 << 6;
pub const FI_MR_ENDPOINT: c_int = 1 << 9;

pub const FI_SOCKADDR_IN: u32 = 2;
pub const FI_SOCKADDR_IN6: u32 = 3;
pub const FI_ADDR_UNSPEC: u64 = u64::MAX;
pub const FI_EP_RDM: c_int = 3;
pub const FI_THREAD_DOMAIN: c_int = 3;
pub const FI_PROGRESS_MANUAL: c_int = 2;
pub const FI_RM_ENABLED: c_int = 2;
pub const FI_CQ_FORMAT_TAGGED: c_int = 4;
pub const FI_WAIT_NONE: c_int = 0;
pub const FI_WAIT_FD: c_int = 3;
pub const FI_GETWAIT: c_int = 5;
pub const FI_ENABLE: c_int = 6;
pub const FI_EAVAIL: c_int = 259;
pub const FI_UINT64: c_int = 7;
pub const FI_SUM: c_int = 2;
pub const FI_CSWAP: c_int = 12;
pub const FI_OPT_ENDPOINT: c_int = 0;
pub const FI_OPT_EFA_EMULATED_READ_AND_WRITE: [c_int; 2] = [1 - (0xefa << 16), 2 - (0xefa << 16)];

/// `struct fi_context2`: memory that the provider owns while an operation is posted.
pub type ProviderContext = [usize; 8];

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    _address_lengths: [usize; 2],
    pub src_addr: *const c_void,
    _destination_and_handle: [usize; 2],
    pub tx_attr: *mut TransmitAttributes,
    pub rx_attr: *mut QueueAttributes,
    pub ep_attr: *mut EndpointAttributes,
    pub domain_attr: *mut DomainAttributes,
    pub fabric_attr: *mut FabricAttributes,
}

/// The fields that `fi_tx_attr` and `fi_rx_attr` start with.
#[repr(C)]
pub struct QueueAttributes {
    _caps_mode_and_flags: [u64; 3],
    pub msg_order: u64,
    _comp_order: u64,
}

#[repr(C)]
pub struct TransmitAttributes {
    pub queue: QueueAttributes,
    pub inject_size: usize,
}

#[repr(C)]
pub struct EndpointAttributes {
    pub endpoint_type: c_int,
    _protocol_and_version: [u32; 2],
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttributes {
    _domain: usize,
    pub name: *const c_char,
    pub threading: c_int,
    _control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
}

#[repr(C)]
pub struct FabricAttributes {
    _fabric_and_name: [usize; 2],
    pub prov_name: *const c_char,
}

#[repr(C)]
#[derive(Default)]
pub struct AddressVectorAttributes {
    pub av_type: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub unused: [usize; 4],
}

#[repr(C)]
#[derive(Default)]
pub struct CompletionQueueAttributes {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub unused: [usize; 3],
}

/// `struct fi_cq_tagged_entry`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CompletionEntry {
    pub op_context: *mut c_void,
    _flags: u64,
    pub len: usize,
    _buffer_data_and_tag: [u64; 3],
}

#[repr(C)]
pub struct ErrorEntry {
    pub entry: CompletionEntry,
    _overflow_length: usize,
    pub err: c_int,
    _provider_error: c_int,
    _details_and_source: [usize; 3],
}

/// `struct fid`, followed by the fields of one class of object.
#[repr(C)]
pub struct Object<Fields> {
    _class_and_context: [usize; 2],
    pub common: *const CommonOperations,
    pub fields: Fields,
}

pub type Fid = Object<()>;
pub type Fabric = Object<&'static FabricOperations>;
pub type Domain = Object<DomainFields>;
pub type AddressVector = Object<&'static AddressVectorOperations>;
pub type CompletionQueue = Object<&'static CompletionQueueOperations>;
pub type Endpoint = Object<EndpointFields>;
pub type MemoryRegion = Object<MemoryRegionFields>;

#[repr(C)]
pub struct MemoryRegionFields {
    pub descriptor: *mut c_void,
    pub key: u64,
}

/// An unused entry of a table, or the table's size.
type Unused = usize;
type Open<Parent, Attributes, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attributes, *mut *mut Child, *mut c_void) -> c_int;

#[repr(C)]
pub struct CommonOperations {
    _size: Unused,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, *mut c_void) -> c_int,
}

#[repr(C)]
pub struct FabricOperations {
    _size: Unused,
    pub domain: Open<Fabric, Info, Domain>,
    _unused: [Unused; 3],
    pub trywait: Option<unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int>,
}

#[repr(C)]
pub struct DomainFields {
    pub operations: &'static DomainOperations,
    pub memory: &'static MemoryOperations,
}

#[repr(C)]
pub struct DomainOperations {
    _size: Unused,
    pub av_open: Open<Domain, AddressVectorAttributes, AddressVector>,
    pub cq_open: Open<Domain, CompletionQueueAttributes, CompletionQueue>,
    pub endpoint: Open<Domain, Info, Endpoint>,
}

#[repr(C)]
pub struct MemoryOperations {
    _size: Unused,
    pub reg: unsafe extern "C" fn(
        domain: *mut Domain,
        start: *const u8,
        len: usize,
        access: u64,
        offset: u64,
        requested_key: u64,
        flags: u64,
        region: *mut *mut MemoryRegion,
        context: *mut c_void,
    ) -> c_int,
}

#[repr(C)]
pub struct AddressVectorOperations {
    _size: Unused,
    pub insert: unsafe extern "C" fn(
        vector: *mut AddressVector,
        names: *const u8,
        count: usize,
        addresses: *mut u64,
        flags: u64,
        context: *mut c_void,
    ) -> c_int,
}

#[repr(C)]
pub struct CompletionQueueOperations {
    _size: Unused,
    pub read: unsafe extern "C" fn(*mut CompletionQueue, *mut CompletionEntry, usize) -> isize,
    _readfrom: Unused,
    pub readerr: unsafe extern "C" fn(*mut CompletionQueue, *mut ErrorEntry, u64) -> isize,
}

#[repr(C)]
pub struct EndpointFields {
    pub operations: &'static EndpointOperations,
    pub connection: &'static ConnectionOperations,
    pub message: &'static MessageOperations,
    /// This and `atomic` are valid only with their capabilities.
    pub rma: *const RmaOperations,
    pub tagged: &'static TaggedOperations,
    pub atomic: *const AtomicOperations,
}

#[repr(C)]
pub struct EndpointOperations {
    _size_and_cancel: [Unused; 2],
    pub getopt: unsafe extern "C" fn(
        endpoint: *mut Endpoint,
        level: c_int,
        option: c_int,
        value: *mut c_void,
        len: *mut usize,
    ) -> c_int,
}

#[repr(C)]
pub struct ConnectionOperations {
    _size_and_setname: [Unused; 2],
    pub getname: unsafe extern "C" fn(*mut Endpoint, *mut u8, *mut usize) -> c_int,
}

type PostMessage = unsafe extern "C" fn(
    endpoint: *mut Endpoint,
    start: *mut u8,
    len: usize,
    descriptor: *mut c_void,
    address: u64,
    context: *mut c_void,
) -> isize;

#[repr(C)]
pub struct MessageOperations {
    _size: Unused,
    pub recv: PostMessage,
    _other_receives: [Unused; 2],
    pub send: PostMessage,
    pub sendv: unsafe extern "C" fn(
        endpoint: *mut Endpoint,
        vectors: *const libc::iovec,
        descriptors: *mut *mut c_void,
        count: usize,
        address: u64,
        context: *mut c_void,
    ) -> isize,
    _sendmsg: Unused,
    pub inject: unsafe extern "C" fn(*mut Endpoint, *const u8, usize, u64) -> isize,
}

#[repr(C)]
pub struct TaggedOperations {
    _size: Unused,
    pub recv: PostTaggedReceive<*mut u8, usize, *mut c_void>,
    pub recvv: PostTaggedReceive<*const libc::iovec, *mut *mut c_void, usize>,
    _recvmsg: Unused,
    pub send: PostTaggedSend<*mut u8, usize, *mut c_void>,
    pub sendv: PostTaggedSend<*const libc::iovec, *mut *mut c_void, usize>,
}

/// `A`, `B` and `C` are a start, a length and a descriptor, or vectors, descriptors and their count.
type PostTaggedReceive<A, B, C> = unsafe extern "C" fn(
    *mut Endpoint,
    A,
    B,
    C,
    address: u64,
    tag: u64,
    ignored_tag_bits: u64,
    context: *mut c_void,
) -> isize;

/// The parameters are those of [`PostTaggedReceive`].
type PostTaggedSend<A, B, C> = unsafe extern "C" fn(
    *mut Endpoint,
    A,
    B,
    C,
    address: u64,
    tag: u64,
    context: *mut c_void,
) -> isize;

/// `struct fi_rma_iov`.
#[repr(C)]
pub struct RemoteVector {
    pub address: u64,
    pub len: usize,
    pub key: u64,
}

/// `struct fi_msg_rma`.
#[repr(C)]
pub struct RmaMessage<'a> {
    pub local: &'a libc::iovec,
    pub descriptors: *mut *mut c_void,
    pub local_count: usize,
    pub peer_address: u64,
    pub remote: &'a RemoteVector,
    pub remote_count: usize,
    pub context: *mut c_void,
    pub data: u64,
}

#[repr(C)]
pub struct RmaOperations {
    _size_and_other_reads: [Unused; 3],
    pub readmsg: unsafe extern "C" fn(*mut Endpoint, *const RmaMessage, u64) -> isize,
    _other_writes: [Unused; 2],
    pub writemsg: unsafe extern "C" fn(*mut Endpoint, *const RmaMessage, u64) -> isize,
}

/// Returns 0 if the operation is valid for the datatype.
type QueryAtomic =
    unsafe extern "C" fn(*mut Endpoint, datatype: c_int, op: c_int, max_count: *mut usize) -> c_int;

#[repr(C)]
pub struct AtomicOperations {
    _size_and_writes: [Unused; 5],
    pub readwrite: unsafe extern "C" fn(
        endpoint: *mut Endpoint,
        operands: *const u8,
        count: usize,
        operand_descriptor: *mut c_void,
        results: *mut u8,
        result_descriptor: *mut c_void,
        peer_address: u64,
        address: u64,
        key: u64,
        datatype: c_int,
        op: c_int,
        context: *mut c_void,
    ) -> isize,
    _other_fetches: [Unused; 2],
    pub compwrite: unsafe extern "C" fn(
        endpoint: *mut Endpoint,
        operands: *const u8,
        count: usize,
        operand_descriptor: *mut c_void,
        compared: *const u8,
        compared_descriptor: *mut c_void,
        results: *mut u8,
        result_descriptor: *mut c_void,
        peer_address: u64,
        address: u64,
        key: u64,
        datatype: c_int,
        op: c_int,
        context: *mut c_void,
    ) -> isize,
    _other_comparisons_and_writevalid: [Unused; 3],
    pub readwritevalid: QueryAtomic,
    pub compwritevalid: QueryAtomic,
}
