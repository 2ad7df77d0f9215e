//! Device-to-device copies between the processes of a node, by CUDA IPC.

use super::driver::{self, Address, CudaError, IpcHandle};
use super::stream::{Direction, Stream};
use super::{Device, Route, count_bytes, expect_success, get_driver};
use crate::{Buffer, Scratch, SendBuffer};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A mapping keeps its memory allocated after its owner frees it.
const MAX_MAPPING_COUNT: usize = 64;

/// Contiguous device memory, as described to another process.
#[derive(Serialize, Deserialize)]
struct Descriptor {
    handle: IpcHandle,
    buffer_id: u64,
    /// The allocation's addresses in its owner.
    allocation: Range<Address>,
    address: Address,
}

struct Mapping {
    owner: u32,
    device: Device,
    /// A later allocation at the same addresses has another ID, so a mapping is never stale.
    buffer_id: u64,
    allocation: Range<Address>,
    /// The address and buffer ID in this process. `None` if the driver has refused the handle.
    local: Option<(Address, u64)>,
}

/// The least recently used is first.
static MAPPINGS: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

pub fn set_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Relaxed);
}

impl Mapping {
    /// False after its context has been destroyed.
    fn is_valid(&self) -> bool {
        self.local.is_none_or(|(base, buffer_id)| get_driver().get_buffer_id(base) == buffer_id)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some((base, _)) = self.local.filter(|_| self.is_valid())
            && let Ok(_context) = Stream::acquire(self.device)
        {
            // SAFETY: no copy is in progress. A failure only leaves the memory mapped.
            let _ = unsafe { get_driver().close_ipc_handle(base) };
        }
    }
}

/// The descriptor for [`try_read`], if `data` is contiguous device memory that IPC supports.
#[cold]
pub fn export(data: &SendBuffer) -> Option<Scratch> {
    let range = data.as_device_range().filter(|_| IS_ENABLED.load(Relaxed))?;
    let address = range.as_contiguous()?;
    let _context = expect_success(Stream::acquire(range.device));
    let Some(descriptor) = describe_range(address, range.len) else {
        count_bytes(Route::IpcRefused, range.len);
        return None;
    };
    let mut bytes = [0; 2 * size_of::<Descriptor>()];
    Some(Scratch::from_bytes(postcard::to_slice(&descriptor, &mut bytes).expect("it fits")))
}

/// The memory's context must be current.
fn describe_range(address: Address, len: usize) -> Option<Descriptor> {
    let (driver, mut handle) = (get_driver(), IpcHandle([[0; _]; _]));
    let (mut base, mut allocation_len) = (0, 0);
    driver.query(address).ok().filter(|attributes| !attributes.is_managed())?;
    // SAFETY: the driver validates the addresses.
    unsafe {
        driver.get_allocation(&mut base, &mut allocation_len, address).ok()?;
        driver.get_ipc_handle(&mut handle, base).ok()?;
    }
    let (allocation, buffer_id) = (base..base + allocation_len, driver.get_buffer_id(address));
    let is_valid = address + len <= allocation.end && buffer_id != 0;
    is_valid.then_some(Descriptor { handle, buffer_id, allocation, address })
}

/// Fills `destination`, if it is device memory and the driver can map the source.
///
/// # Safety
/// `descriptor` is from [`export`] in the process `owner`, for at least as many bytes, which stay
/// valid during the call.
#[cold]
pub unsafe fn try_read(owner: u32, descriptor: &[u8], destination: &Buffer) -> bool {
    let Some(range) = destination.as_device_range() else { return false };
    let descriptor: Descriptor =
        postcard::from_bytes(descriptor).expect("ranks run the same Ferry");
    let stream = expect_success(Stream::acquire(range.device));
    let Some(base) = find_or_open(owner, &descriptor, range.device) else {
        count_bytes(Route::IpcRefused, range.len);
        return false;
    };
    let source = base + (descriptor.address - descriptor.allocation.start);
    // SAFETY: the caller guarantees the source, and the wait follows.
    expect_success(unsafe { stream.enqueue(Direction::Unpack, range, 0..range.len, source) });
    expect_success(stream.wait());
    count_bytes(Route::Ipc, range.len);
    true
}

/// The allocation's address in the current context, which is that of `device`.
fn find_or_open(owner: u32, descriptor: &Descriptor, device: Device) -> Option<Address> {
    let Descriptor { handle, buffer_id, ref allocation, .. } = *descriptor;
    let mut mappings = MAPPINGS.lock();
    let is_match =
        |it: &mut Mapping| (it.owner, it.buffer_id, it.device) == (owner, buffer_id, device);
    let cached = mappings.extract_if(.., is_match).next().filter(Mapping::is_valid);
    let mapping = cached.unwrap_or_else(|| {
        // The owner has freed any other allocation at these addresses.
        mappings.retain(|it| {
            let overlaps =
                it.allocation.start < allocation.end && allocation.start < it.allocation.end;
            it.owner != owner || it.buffer_id == buffer_id || !overlaps
        });
        if mappings.len() == MAX_MAPPING_COUNT {
            mappings.remove(0);
        }
        Mapping {
            owner,
            device,
            buffer_id,
            allocation: allocation.clone(),
            local: open(handle).ok(),
        }
    });
    mappings.push_mut(mapping).local.map(|(base, _)| base)
}

fn open(handle: IpcHandle) -> Result<(Address, u64), CudaError> {
    let (driver, mut base) = (get_driver(), 0);
    // SAFETY: the driver validates the handle.
    unsafe { driver.open_ipc_handle(&mut base, handle, driver::IPC_MEM_LAZY_ENABLE_PEER_ACCESS) }?;
    Ok((base, driver.get_buffer_id(base)))
}
