//! Window creation and destruction.

use super::atomicity::compute_stripe_shift;
use super::client::{self, Client};
use super::epoch::LockState;
use super::hints::{Hints, NONCONTIGUOUS_KEY, SINGLE_ELEMENT_KEY};
use super::message::RmaRequest;
use super::registration::{Registration, find_rdma_capabilities};
use super::storage::{Storage, WindowAllocator};
use super::{Flavor, Segment, Window, queue, server};
use crate::arguments::Address;
use crate::comm::Comm;
use crate::info::Info;
use crate::node_memory::NodeMemory;
use crate::{Class, Error, Mpi, Result, attribute, environment, lifecycle, progress, request};
use ferry_config::SingleCopy;
use ferry_transport::{Transport, allow_remote_access};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::rc::Rc;

/// Without a queue, below this many bytes messages are faster than a system call.
const MIN_SINGLE_COPY_BYTES: usize = 8 * 1024;

/// The memory that a rank requests or provides.
#[derive(Default, Serialize, Deserialize)]
pub struct SegmentDescriptor {
    pub size: usize,
    disp_unit: i32,
    address: usize,
    /// The offset of the provided memory in the node's memfd, if it is allocated there.
    pub offset: Option<u64>,
    pub is_on_device: bool,
    pub alignment: usize,
    pub allows_noncontiguous: bool,
    /// Whether the rank uses single copy at every size.
    always_single_copy: bool,
    has_rdma: bool,
}

impl SegmentDescriptor {
    fn new(size: isize, disp_unit: isize) -> Result<Self> {
        let size = validate_size(size)?;
        let disp_unit =
            i32::try_from(disp_unit).ok().filter(|&disp_unit| disp_unit > 0).ok_or_else(|| {
                let rule = format_args!("a unit has 1 to {} bytes", i32::MAX);
                Error::argument(Class::Disp, "disp_unit", disp_unit, rule)
            })?;
        Ok(Self { size, disp_unit, ..Self::default() })
    }

    fn for_allocation(size: isize, disp_unit: isize, info: Option<&Rc<Info>>) -> Result<Self> {
        Ok(Self {
            alignment: environment::get_requested_alignment(info),
            allows_noncontiguous: info
                .and_then(|info| info.parse_value(NONCONTIGUOUS_KEY))
                .unwrap_or(false),
            ..Self::new(size, disp_unit)?
        })
    }
}

pub fn validate_size(size: isize) -> Result<usize> {
    usize::try_from(size)
        .map_err(|_| Error::argument(Class::Size, "size", size, "a size cannot be negative"))
}

pub fn require_address(base: Address) -> Result<*mut u8> {
    match base {
        Address::At(address) => Ok(address),
        Address::InPlace => {
            Err(Error::argument(Class::Base, "base", "MPI_IN_PLACE", "an address is needed"))
        }
    }
}

pub fn create(
    mpi: &'static Mpi,
    base: Address,
    size: isize,
    disp_unit: isize,
    info: Option<&Rc<Info>>,
    comm: &Rc<Comm>,
) -> Result<Rc<Window>> {
    let (address, descriptor) =
        (require_address(base)? as usize, SegmentDescriptor::new(size, disp_unit)?);
    let offset = NodeMemory::get_global(mpi).offset_of(address, descriptor.size);
    crate::buffers::prepare_access(mpi, address as *const u8, "base")?;
    let is_on_device = ferry_memory::cuda::find_device(address as *const u8).is_some();
    create_window(
        mpi,
        Flavor::Create,
        SegmentDescriptor { address, offset, is_on_device, ..descriptor },
        info,
        comm,
    )
}

pub fn create_dynamic(
    mpi: &'static Mpi,
    info: Option<&Rc<Info>>,
    comm: &Rc<Comm>,
) -> Result<Rc<Window>> {
    create_window(mpi, Flavor::Dynamic, SegmentDescriptor::new(0, 1)?, info, comm)
}

pub fn allocate(
    mpi: &'static Mpi,
    size: isize,
    disp_unit: isize,
    info: Option<&Rc<Info>>,
    comm: &Rc<Comm>,
) -> Result<(*mut u8, Rc<Window>)> {
    let window = create_window(
        mpi,
        Flavor::Allocate,
        SegmentDescriptor::for_allocation(size, disp_unit, info)?,
        info,
        comm,
    )?;
    Ok((window.local_segment().base, window))
}

pub fn allocate_shared(
    mpi: &'static Mpi,
    size: isize,
    disp_unit: isize,
    info: Option<&Rc<Info>>,
    comm: &Rc<Comm>,
) -> Result<(*mut u8, Rc<Window>)> {
    let window = create_window(
        mpi,
        Flavor::Shared,
        SegmentDescriptor::for_allocation(size, disp_unit, info)?,
        info,
        comm,
    )?;
    Ok((window.local_segment().base, window))
}

/// Whether the ranks of `comm` are to share memory. All ranks compute the same result.
fn can_share_memory(mpi: &Mpi, comm: &Comm, flavor: Flavor) -> Result<bool> {
    let mut processes = comm.group().processes();
    if flavor != Flavor::Shared {
        let engine = mpi.engine();
        return Ok(processes.all(|it| engine.transport.capabilities(it).shares_memory));
    }
    let job = mpi.job();
    if processes.all(|process| job.node_of(process) == job.node_of(job.rank)) {
        return Ok(true);
    }
    let rule = "its ranks are on several nodes: split it with MPI_COMM_TYPE_SHARED first";
    Err(comm.make_argument_error(Class::RmaShared, "comm", rule))
}

fn create_window(
    mpi: &'static Mpi,
    flavor: Flavor,
    descriptor: SegmentDescriptor,
    info: Option<&Rc<Info>>,
    parent: &Rc<Comm>,
) -> Result<Rc<Window>> {
    parent.require_intra("comm")?;
    let comm = parent.dup_internal(mpi)?;
    let is_shared = can_share_memory(mpi, parent, flavor)?;
    let min_single_copy_bytes = prepare_single_copy(mpi, flavor);
    let allocator = WindowAllocator { mpi, comm: parent };
    let descriptor = SegmentDescriptor {
        always_single_copy: min_single_copy_bytes == 0,
        has_rdma: !is_shared && find_rdma_capabilities(mpi, parent).is_some(),
        ..descriptor
    };
    let descriptors = allocator.allgather(&descriptor)?;
    // The kernel cannot copy GPU memory.
    let has_device_memory = descriptors.iter().any(|it| it.is_on_device);
    let min_single_copy_bytes = if has_device_memory { usize::MAX } else { min_single_copy_bytes };
    let make_segment = |(rank, descriptor): (usize, &SegmentDescriptor)| Segment {
        base: descriptor.address as *mut u8,
        size: descriptor.size,
        disp_unit: descriptor.disp_unit as usize,
        is_mapped: rank == comm.rank(),
        stripe_shift: compute_stripe_shift(descriptor.size),
        lock_state: Cell::new(LockState::None),
        signal_counts: Default::default(),
    };
    let mut segments: Box<[Segment]> = descriptors.iter().enumerate().map(make_segment).collect();
    let (shared_locks, storage) = match (flavor, is_shared) {
        (Flavor::Allocate | Flavor::Shared, true) => (
            Some(allocator.allocate_shared(flavor, &descriptors, &mut segments)?),
            Storage::default(),
        ),
        (Flavor::Allocate, false) => {
            (None, allocator.allocate_private(&descriptors, &mut segments)?)
        }
        (Flavor::Create, true) => (
            Some(allocator.allocate_shared_locks()?),
            allocator.map_peer_segments(&descriptors, &mut segments)?,
        ),
        (_, true) => (Some(allocator.allocate_shared_locks()?), Storage::default()),
        (_, false) => (None, Storage::default()),
    };
    let needs_requests = segments.iter().any(|segment| !segment.is_mapped);
    // A dynamic window's fence must report the writes that a target has rejected.
    let defers_writes =
        flavor != Flavor::Dynamic && !descriptors.iter().any(|it| it.always_single_copy);
    let queues = match needs_requests && is_shared && !has_device_memory {
        true => allocator.allocate_queues(defers_writes)?,
        false => None,
    };
    let has_rdma = descriptors.iter().any(|it| it.has_rdma);
    let requests_rdma_atomics =
        info.and_then(|it| it.parse_value(SINGLE_ELEMENT_KEY)) == Some(true);
    let host_len = if descriptor.is_on_device { 0 } else { descriptor.size };
    let host_memory = std::ptr::slice_from_raw_parts_mut(segments[comm.rank()].base, host_len);
    let register = || Registration::create(&allocator, host_memory, requests_rdma_atomics);
    let registration = has_rdma.then(register).transpose()?.flatten();
    let window = Rc::new(Window {
        handle: Cell::default(),
        segments,
        epochs: Default::default(),
        copier: Default::default(),
        shared_locks,
        client: needs_requests.then(|| Client::new(min_single_copy_bytes, queues, registration)),
        comm,
        flavor,
        size: descriptor.size as isize,
        disp_unit: descriptor.disp_unit,
        attached: Default::default(),
        _storage: storage,
        hints: Hints::new(info),
        errhandler: Default::default(),
        name: Default::default(),
        attributes: Default::default(),
    });
    if let Some(client) = &window.client {
        client.server.set(request::spawn(mpi, server::serve_requests(mpi, window.clone()))?);
    }
    if window.get_queues().is_some() {
        queue::register_window(mpi, &window);
    }
    if has_rdma {
        window.preconnect(mpi)?;
    }
    Ok(window)
}

/// Permits the job's other ranks to access this process's memory. Returns the minimum size for
/// single copy.
fn prepare_single_copy(mpi: &Mpi, flavor: Flavor) -> usize {
    let job = mpi.job();
    let min_bytes = match lifecycle::settings(mpi).shm_single_copy {
        SingleCopy::Never => return usize::MAX,
        // Only its owner can check an address in a dynamic window.
        _ if flavor == Flavor::Dynamic => return usize::MAX,
        SingleCopy::Auto if !job.oversubscribed => MIN_SINGLE_COPY_BYTES,
        // The target is unlikely to be running.
        SingleCopy::Auto | SingleCopy::Always => 0,
    };
    let is_private = flavor == Flavor::Create || flavor == Flavor::Allocate && job.node_count() > 1;
    if is_private {
        allow_remote_access(job);
    }
    min_bytes
}

pub fn free(mpi: &'static Mpi, window: &Rc<Window>) -> Result<()> {
    window.require_no_access_epoch()?;
    window.require_no_exposure_epoch()?;
    attribute::delete_all(mpi, window)?;
    let drained = window.client.as_ref().map_or(Ok(()), |_| client::drain_requests(mpi, window));
    // Another rank may lock this rank's segment until all ranks enter the barrier.
    window.barrier(mpi)?;
    if let Some(client) = &window.client {
        window.get_registration().inspect(|registration| registration.withdraw_memory(mpi));
        queue::unregister_window(mpi, window);
        client::send_control_request(mpi, window, window.comm.rank(), RmaRequest::Stop)?;
        request::free(mpi, &mut client.server.take())?;
        progress::drain_progress(mpi);
    }
    drained?;
    Window::table(mpi).release(window);
    Ok(())
}
