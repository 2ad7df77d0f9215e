//! CUDA device and managed memory, which only the driver's copies access.
//!
//! Ferry binds to `libcuda` once the application has loaded it, and never loads or initializes it.
//! A buffer in device memory has a [`crate::Layout`] with a [`Device`], so to all other code it
//! is a scattered buffer, which has no address and must be packed.

mod driver;
pub mod ipc;
mod stream;

pub use driver::CudaError;
pub(crate) use stream::{DeviceRange, Direction};

use driver::{Driver, Handle};
use ferry_sys::{fatal, load_watch, shared_object};
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LIBRARY_PREFIX: &str = "libcuda.so";

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// The context through which a buffer's memory is accessed.
#[derive(Clone, Copy, PartialEq)]
pub struct Device {
    context: Handle,
}

/// Zero only if every address is host memory. It is a word, so that a fast path can combine it with
/// a test that it already makes.
#[inline(always)]
pub fn get_presence_word() -> usize {
    load_watch::get_signal()
}

#[inline(always)]
pub fn may_be_present() -> bool {
    get_presence_word() != 0
}

/// Binds to the driver if the application has loaded it. Otherwise it resets [`may_be_present`].
/// `run_unlocked` calls its argument, which may wait for the dynamic loader.
///
/// # Safety
/// The caller holds the lock under which [`get_presence_word`] is called.
pub unsafe fn detect_driver(run_unlocked: impl FnOnce(fn())) {
    if DRIVER.get().is_none() && load_watch::disarm() {
        // SAFETY: the caller's lock has excluded every reader at the `disarm`.
        run_unlocked(|| unsafe { load_watch::rearm(bind_driver) });
    }
}

/// Whether the process has loaded the driver, or the host has a GPU for it. It loads nothing.
pub fn is_available() -> bool {
    shared_object::open_if_loaded(LIBRARY_PREFIX).is_some() || Path::new("/dev/nvidiactl").exists()
}

fn bind_driver() -> bool {
    let Some(library) = shared_object::open_if_loaded(LIBRARY_PREFIX) else { return false };
    // SAFETY: the handle is never closed.
    match unsafe { Driver::bind(library) } {
        Ok(driver) => _ = DRIVER.set(driver),
        Err(error) => {
            _ = writeln!(
                std::io::stderr(),
                "ferry: GPU buffers need a driver for CUDA 11.1 or later: {error}"
            )
        }
    }
    DRIVER.get().is_some()
}

fn get_driver() -> &'static Driver {
    DRIVER.get().expect("a Device exists only after the driver is bound")
}

/// `None` for host memory, including pinned memory.
fn try_find_device(address: *const u8) -> Result<Option<Device>, CudaError> {
    let Some(driver) = DRIVER.get() else { return Ok(None) };
    let attributes = driver.query(address.addr())?;
    if !attributes.is_device() {
        return Ok(None);
    }
    Ok(Some(Device { context: driver.select_context(&attributes)? }))
}

/// The device of the memory at `address`, as of the last [`detect_driver`].
#[inline(always)]
pub fn find_device(address: *const u8) -> Option<Device> {
    #[cold]
    #[inline(never)]
    fn query_driver(address: *const u8) -> Option<Device> {
        expect_success(try_find_device(address))
    }
    may_be_present().then(|| query_driver(address))?
}

/// Acquires what a copy of the memory at `address` needs, while a failure can still be returned.
pub fn prepare_access(address: *const u8) -> Result<(), CudaError> {
    if let Some(device) = try_find_device(address)? {
        let _context = stream::Stream::acquire(device)?;
        get_driver().enable_sync_memops(address.addr());
    }
    Ok(())
}

/// A transfer cannot be undone once its peer has part of it.
fn expect_success<T>(result: Result<T, CudaError>) -> T {
    result.unwrap_or_else(|error| fatal(format_args!("cannot access GPU memory: {error}")))
}

/// The route of a copy.
#[derive(Clone, Copy)]
enum Route {
    ToHost,
    FromHost,
    WithinProcess,
    Ipc,
    IpcRefused,
}

const ROUTE_LABELS: [&str; 5] = [
    "CUDA device to host",
    "CUDA host to device",
    "CUDA device to device",
    "CUDA IPC",
    "CUDA IPC refused, staged through the host",
];

static COPIED_BYTES: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

fn count_bytes(route: Route, len: usize) {
    COPIED_BYTES[route as usize].fetch_add(len as u64, Relaxed);
}

/// The label and byte count of each route that has been used.
pub fn list_counters() -> impl Iterator<Item = (&'static str, u64)> {
    let counts = COPIED_BYTES.iter().map(|count| count.load(Relaxed));
    ROUTE_LABELS.into_iter().zip(counts).filter(|&(_, count)| count > 0)
}
