//! One libfabric endpoint, with its domain, address vector and completion queue.

use super::abi::{self, CompletionEntry, Fid, Object, ProviderContext};
use super::library::{Library, Offer, OpenError};
use super::remote_memory::RemoteOperation;
use crate::RdmaAddress;
use ferry_memory::pinned::{Registrar, Side};
use rustix::io::Errno;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::rc::Rc;

const COMPLETION_QUEUE_DEPTH: usize = 4096;
const MAX_COMPLETIONS_PER_POLL: usize = 32;
const MAX_NAME_BYTES: usize = 256;
const SEND_ACCESS: u64 = abi::FI_SEND | abi::FI_WRITE;
const RECEIVE_ACCESS: u64 = abi::FI_RECV | abi::FI_READ;

/// Precedes the data of a tagged message of the `tcp` provider, and extends its header to 128 bytes.
/// The reason is that of the padding in `tcp/frame.rs`.
const TCP_PADDING_BYTES: usize = 104;

/// opx has no wait object, and the PSM providers signal theirs only from a polling thread.
const PROVIDERS_WITHOUT_WAIT_OBJECT: [&str; 3] = ["opx", "psm2", "psm3"];

/// An open object, which is closed on drop.
struct Handle<T>(*mut T);

impl<Fields> Handle<Object<Fields>> {
    /// # Safety
    /// `open` stores a valid object unless it returns a negative status.
    unsafe fn open(
        library: &Library,
        call: &'static str,
        open: impl FnOnce(*mut *mut Object<Fields>) -> c_int,
    ) -> Result<Self, OpenError> {
        let mut object = null_mut();
        library.check_status(call, open(&mut object)).map(|()| Self(object))
    }

    #[inline]
    fn get_fields(&self) -> &Fields {
        // SAFETY: the object is open, and libfabric does not change its tables during a borrow.
        unsafe { &(*self.0).fields }
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: this value owns the object.
        unsafe { close_object(self.0.cast()) };
    }
}

/// An object that others still refer to stays open.
///
/// # Safety
/// `object` is open, and is not used again.
unsafe fn close_object(object: *mut Fid) {
    // SAFETY: every object has the common operations.
    unsafe { ((*(*object).common).close)(object) };
}

/// # Safety
/// Both objects are open.
unsafe fn bind_object<A, B>(object: *mut A, target: *mut B, flags: u64) -> c_int {
    let object = object.cast::<Fid>();
    // SAFETY: every object has the common operations.
    unsafe { ((*(*object).common).bind)(object, target.cast(), flags) }
}

/// # Safety
/// `object` is open, and `argument` has the type that `command` requires.
unsafe fn control_object<T>(object: *mut T, command: c_int, argument: *mut c_void) -> c_int {
    let object = object.cast::<Fid>();
    // SAFETY: every object has the common operations.
    unsafe { ((*(*object).common).control)(object, command, argument) }
}

/// A registration, which is null if the provider needs none.
#[derive(Clone, Copy)]
pub struct Region(pub(super) *mut abi::MemoryRegion);

/// Memory for one operation.
#[derive(Clone, Copy)]
pub struct Segment {
    pub start: *mut u8,
    pub len: usize,
    pub region: Region,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Send {
        address: u64,
    },
    /// Appends `parts` to the segment. It requires [`Endpoint::is_native_tcp`].
    SendWithParts {
        address: u64,
        parts: [*const [u8]; 2],
    },
    Receive,
    TaggedSend {
        address: u64,
        tag: u64,
    },
    TaggedReceive {
        tag: u64,
    },
    Remote {
        kind: RemoteOperation,
        address: u64,
        remote: RdmaAddress,
    },
}

#[derive(Clone, Copy)]
pub enum PostError {
    /// `FI_EAGAIN`: a queue is full, or the provider is still connecting.
    Busy,
    Failed(c_int),
}

#[repr(C)]
struct Posted<Action> {
    context: MaybeUninit<ProviderContext>,
    action: Action,
}

/// `Action` is what the caller attaches to each operation, and gets back with its completion.
pub struct Endpoint<Action> {
    // The objects are closed in this order.
    endpoint: Handle<abi::Endpoint>,
    completion_queue: Handle<abi::CompletionQueue>,
    address_vector: Handle<abi::AddressVector>,
    domain: Handle<abi::Domain>,
    fabric: Handle<abi::Fabric>,
    pub offer: Offer,
    wait_descriptor: Option<RawFd>,
    registration_count: Cell<u64>,
    /// All tagged operations send these zeros first, or receive them here. It is usually empty.
    tagged_padding: Box<[Cell<u8>]>,
    pub max_inject_bytes: usize,
    pub max_message_bytes: usize,
    _actions: std::marker::PhantomData<Action>,
}

#[inline]
fn convert_post_status(status: isize) -> Result<(), PostError> {
    match -status as c_int {
        0 => Ok(()),
        libc::EAGAIN => Err(PostError::Busy),
        code => Err(PostError::Failed(code)),
    }
}

impl<Action> Endpoint<Action> {
    pub fn open(offer: Offer, peer_count: usize) -> Result<Self, OpenError> {
        let (library, info) = (&offer.library, offer.info);
        // SAFETY: each function gets open objects and zeroed or offered attributes.
        unsafe {
            let fabric = Handle::open(library, "fi_fabric", |fabric| {
                (library.fabric)((*info).fabric_attr, fabric, null_mut())
            })?;
            let domain = Handle::open(library, "fi_domain", |domain| {
                (fabric.get_fields().domain)(fabric.0, info, domain, null_mut())
            })?;
            let operations = domain.get_fields().operations;
            let address_vector = Handle::open(library, "fi_av_open", |vector| {
                let av_type = (*(*info).domain_attr).av_type;
                let mut attributes = abi::AddressVectorAttributes {
                    av_type,
                    count: peer_count,
                    ..Default::default()
                };
                (operations.av_open)(domain.0, &mut attributes, vector, null_mut())
            })?;
            let open_queue = |wait_obj| {
                let mut attributes = abi::CompletionQueueAttributes {
                    size: COMPLETION_QUEUE_DEPTH,
                    format: abi::FI_CQ_FORMAT_TAGGED,
                    wait_obj,
                    ..Default::default()
                };
                Handle::open(library, "fi_cq_open", |queue| {
                    (operations.cq_open)(domain.0, &mut attributes, queue, null_mut())
                })
            };
            let may_wait = !PROVIDERS_WITHOUT_WAIT_OBJECT.contains(&&*offer.get_provider_name());
            let waitable_queue = may_wait.then(|| open_queue(abi::FI_WAIT_FD).ok()).flatten();
            let is_waitable = waitable_queue.is_some();
            let completion_queue =
                waitable_queue.map_or_else(|| open_queue(abi::FI_WAIT_NONE), Ok)?;
            let endpoint = Handle::open(library, "fi_endpoint", |endpoint| {
                (operations.endpoint)(domain.0, info, endpoint, null_mut())
            })?;
            library.check_status("fi_ep_bind", bind_object(endpoint.0, address_vector.0, 0))?;
            let directions = abi::FI_SEND | abi::FI_RECV;
            library.check_status(
                "fi_ep_bind",
                bind_object(endpoint.0, completion_queue.0, directions),
            )?;
            library.check_status(
                "fi_enable",
                control_object(endpoint.0, abi::FI_ENABLE, null_mut()),
            )?;
            let mut descriptor: RawFd = -1;
            if is_waitable {
                control_object(completion_queue.0, abi::FI_GETWAIT, (&raw mut descriptor).cast());
            }
            let padding_bytes =
                if offer.get_provider_name() == "tcp" { TCP_PADDING_BYTES } else { 0 };
            Ok(Self {
                endpoint,
                completion_queue,
                address_vector,
                domain,
                fabric,
                wait_descriptor: (descriptor >= 0).then_some(descriptor),
                registration_count: Cell::new(0),
                tagged_padding: vec![Cell::new(0); padding_bytes].into(),
                max_inject_bytes: (*(*info).tx_attr).inject_size,
                max_message_bytes: (*(*info).ep_attr).max_msg_size,
                offer,
                _actions: std::marker::PhantomData,
            })
        }
    }

    pub(super) fn as_ptr(&self) -> *mut abi::Endpoint {
        self.endpoint.0
    }

    pub(super) fn get_fields(&self) -> &abi::EndpointFields {
        self.endpoint.get_fields()
    }

    /// That provider needs no descriptors, and completes a send as soon as the kernel has its data.
    #[inline]
    pub fn is_native_tcp(&self) -> bool {
        !self.tagged_padding.is_empty()
    }

    /// What peers pass to [`Self::insert_address`].
    pub fn get_name(&self) -> Result<Vec<u8>, OpenError> {
        let (mut name, mut len) = (vec![0; MAX_NAME_BYTES], MAX_NAME_BYTES);
        let getname = self.endpoint.get_fields().connection.getname;
        // SAFETY: the buffer has `len` bytes.
        let status = unsafe { getname(self.endpoint.0, name.as_mut_ptr(), &mut len) };
        self.offer.library.check_status("fi_getname", status)?;
        name.truncate(len);
        Ok(name)
    }

    pub fn insert_address(&self, name: &[u8]) -> Option<u64> {
        // The provider reads as many bytes as its own names have.
        let mut padded_name = [0; MAX_NAME_BYTES + 1];
        padded_name.get_mut(..name.len())?.copy_from_slice(name);
        let (vector, mut address) = (&self.address_vector, abi::FI_ADDR_UNSPEC);
        // SAFETY: there is one name, and space for one address.
        let count = unsafe {
            (vector.get_fields().insert)(
                vector.0,
                padded_name.as_ptr(),
                1,
                &mut address,
                0,
                null_mut(),
            )
        };
        (count == 1).then_some(address)
    }

    /// Readable when there is work, once [`Self::arm_wait_descriptor`] has returned true.
    pub fn get_wait_descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor is open as long as the completion queue.
        self.wait_descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    pub fn arm_wait_descriptor(&self) -> bool {
        let mut queue = self.completion_queue.0.cast();
        let trywait = self.wait_descriptor.and(self.fabric.get_fields().trywait);
        // SAFETY: the list has one object, which has a wait descriptor.
        trywait.is_some_and(|trywait| unsafe { trywait(self.fabric.0, &mut queue, 1) } == 0)
    }

    /// Sends at most `max_inject_bytes`, with no completion.
    ///
    /// # Safety
    /// `address` is from [`Self::insert_address`].
    #[inline]
    pub unsafe fn inject(&self, address: u64, bytes: &[u8]) -> Result<(), PostError> {
        let inject = self.endpoint.get_fields().message.inject;
        // SAFETY: the provider does not retain the bytes.
        convert_post_status(unsafe {
            inject(self.endpoint.0, bytes.as_ptr(), bytes.len(), address)
        })
    }

    /// Returns `action` with an error.
    ///
    /// # Safety
    /// Any address is from [`Self::insert_address`]. `segment` stays valid, registered and otherwise
    /// unused until the operation completes or the endpoint is dropped.
    #[inline]
    pub unsafe fn post(
        &self,
        operation: Operation,
        Segment { start, len, region }: Segment,
        action: Action,
    ) -> Result<(), (PostError, Action)> {
        let posted = Box::into_raw(Box::new(Posted { context: MaybeUninit::uninit(), action }));
        let (endpoint, context) = (self.endpoint.0, posted.cast());
        let abi::EndpointFields { message, tagged, .. } = self.endpoint.get_fields();
        // SAFETY: the caller guarantees the memory, and the context lives until its completion.
        unsafe {
            let descriptor =
                if region.0.is_null() { null_mut() } else { (*region.0).fields.descriptor };
            let any_source = abi::FI_ADDR_UNSPEC;
            let padding = &self.tagged_padding;
            let make_vectors = || {
                [(padding.as_ptr() as *mut u8, padding.len()), (start, len)]
                    .map(|(start, iov_len)| libc::iovec { iov_base: start.cast(), iov_len })
            };
            let status = match operation {
                Operation::Send { address } => {
                    (message.send)(endpoint, start, len, descriptor, address, context)
                }
                Operation::SendWithParts { address, parts: [first, second] } => {
                    let vectors = [std::ptr::slice_from_raw_parts(start, len), first, second]
                        .map(|part| libc::iovec { iov_base: part as _, iov_len: part.len() });
                    let count = vectors.len() - usize::from(second.is_empty());
                    (message.sendv)(endpoint, vectors.as_ptr(), null_mut(), count, address, context)
                }
                Operation::Remote { kind, address, remote } => {
                    let segment = Segment { start, len, region };
                    self.post_remote(kind, (address, remote), segment, descriptor, context)
                }
                Operation::Receive => {
                    (message.recv)(endpoint, start, len, descriptor, any_source, context)
                }
                Operation::TaggedSend { address, tag } if padding.is_empty() => {
                    (tagged.send)(endpoint, start, len, descriptor, address, tag, context)
                }
                Operation::TaggedReceive { tag } if padding.is_empty() => {
                    (tagged.recv)(endpoint, start, len, descriptor, any_source, tag, 0, context)
                }
                // The `tcp` provider needs no descriptors, and does not retain the vectors.
                Operation::TaggedSend { address, tag } => {
                    let vectors = make_vectors();
                    (tagged.sendv)(
                        endpoint,
                        vectors.as_ptr(),
                        null_mut(),
                        vectors.len(),
                        address,
                        tag,
                        context,
                    )
                }
                Operation::TaggedReceive { tag } => {
                    let vectors = make_vectors();
                    (tagged.recvv)(
                        endpoint,
                        vectors.as_ptr(),
                        null_mut(),
                        vectors.len(),
                        any_source,
                        tag,
                        0,
                        context,
                    )
                }
            };
            convert_post_status(status).map_err(|error| (error, Box::from_raw(posted).action))
        }
    }

    /// The bytes in the segment of a tagged receive that has completed with `received_len`.
    pub fn get_tagged_data_len(&self, received_len: usize) -> usize {
        received_len.saturating_sub(self.tagged_padding.len())
    }

    /// Progresses the provider, and passes each completed operation's action to `complete`, with
    /// the received length or an error code. Fails if the queue itself has.
    #[inline]
    pub fn poll(
        &self,
        mut complete: impl FnMut(Action, Result<usize, c_int>),
    ) -> Result<(), c_int> {
        let (queue, operations) = (self.completion_queue.0, *self.completion_queue.get_fields());
        let mut entries = MaybeUninit::<[CompletionEntry; MAX_COMPLETIONS_PER_POLL]>::uninit();
        let entries = entries.as_mut_ptr().cast::<CompletionEntry>();
        // SAFETY: the provider fills as many entries as it returns, each with a context from `post`.
        unsafe {
            let take_action = |entry: CompletionEntry| {
                Box::from_raw(entry.op_context.cast::<Posted<Action>>()).action
            };
            let count = (operations.read)(queue, entries, MAX_COMPLETIONS_PER_POLL);
            for index in 0..count {
                let entry = entries.offset(index).read();
                complete(take_action(entry), Ok(entry.len));
            }
            match -count as c_int {
                ..=0 | libc::EAGAIN => {}
                abi::FI_EAVAIL => {
                    let mut error: abi::ErrorEntry = std::mem::zeroed();
                    // A failed inject has no context. The link's probe detects its loss.
                    if (operations.readerr)(queue, &mut error, 0) == 1
                        && !error.entry.op_context.is_null()
                    {
                        complete(take_action(error.entry), Err(error.err.abs()));
                    }
                }
                code => return Err(code),
            }
        }
        Ok(())
    }
}

impl<Action> Endpoint<Action> {
    /// A provider without `FI_MR_PROV_KEY` gets a unique key, counted from `first_key`.
    pub(super) fn register_bytes(
        &self,
        bytes: Range<usize>,
        access: u64,
        first_key: u64,
    ) -> Result<Region, Errno> {
        let key = first_key + self.registration_count.replace(self.registration_count.get() + 1);
        let (register, mut region) = (self.domain.get_fields().memory.reg, null_mut());
        // SAFETY: registration accesses no memory, and the region is open once it has succeeded.
        let status = unsafe {
            let (start, len) = (bytes.start as *const u8, bytes.len());
            let mut status =
                register(self.domain.0, start, len, access, 0, key, 0, &mut region, null_mut());
            if status == 0 && self.offer.has_registration_mode(abi::FI_MR_ENDPOINT) {
                status = match bind_object(region, self.endpoint.0, 0) {
                    0 => control_object(region, abi::FI_ENABLE, null_mut()),
                    status => status,
                };
                if status != 0 {
                    close_object(region.cast());
                }
            }
            status
        };
        if status == 0 { Ok(Region(region)) } else { Err(Errno::from_raw_os_error(status.abs())) }
    }

    fn register_local(&self, pages: Range<usize>, access: u64) -> Result<Region, Errno> {
        let has_rma = self.offer.requested_capabilities & abi::FI_RMA != 0;
        let access = if has_rma { access } else { access & (abi::FI_SEND | abi::FI_RECV) };
        match self.offer.requires_registration() {
            true => self.register_bytes(pages, access, 0),
            false => Ok(Region(null_mut())),
        }
    }
}

/// Registers bounce buffers, of which those for sends also take the results of reads and atomics.
pub struct BufferRegistrar<'a, Action>(pub &'a SharedEndpoint<Action>);

impl<Action> Registrar for BufferRegistrar<'_, Action> {
    type Region = Region;

    fn register(&self, pages: Range<usize>, side: Side) -> Result<Region, Errno> {
        self.0.register_local(pages, [SEND_ACCESS | abi::FI_READ, RECEIVE_ACCESS][side as usize])
    }

    fn deregister(&self, region: Region) {
        self.0.deregister(region);
    }
}

/// An endpoint that the link and its registration cache share.
pub struct SharedEndpoint<Action>(pub Rc<Endpoint<Action>>);

impl<Action> Clone for SharedEndpoint<Action> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Action> Deref for SharedEndpoint<Action> {
    type Target = Endpoint<Action>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<Action> Registrar for SharedEndpoint<Action> {
    type Region = Region;

    fn register(&self, pages: Range<usize>, side: Side) -> Result<Region, Errno> {
        self.register_local(pages, [SEND_ACCESS, RECEIVE_ACCESS][side as usize])
    }

    fn deregister(&self, region: Region) {
        if !region.0.is_null() {
            // SAFETY: the cache deregisters each of its regions once.
            unsafe { close_object(region.0.cast()) };
        }
    }
}
