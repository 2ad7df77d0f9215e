//! Copies of device memory, on Ferry's own streams and through pinned staging memory.

use super::driver::{self, Address, Copy2d, CudaError, Driver, Handle, Rows};
use super::{Device, Route, count_bytes, expect_success, get_driver};
use crate::Layout;
use crate::layout::StridedBlock;
use parking_lot::Mutex;
use std::ffi::c_uint;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

/// A stream has two staging chunks, so that the CPU copies one while the GPU copies the other.
const CHUNK_BYTES: usize = 256 * 1024;
/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH` of every GPU.
const MAX_PITCH_BYTES: usize = i32::MAX as usize;

#[derive(Clone, Copy)]
struct Resources {
    device: Device,
    stream: Handle,
    staging: Address,
    staging_id: u64,
}

/// At most two for each context: a copy between two scattered buffers uses one for each.
static IDLE_RESOURCES: Mutex<Vec<Resources>> = Mutex::new(Vec::new());

/// Makes a context current on this thread, which may be the progress thread.
struct ContextGuard {
    capture_mode: c_uint,
}

impl ContextGuard {
    fn enter(device: Device) -> Result<Self, CudaError> {
        let mut capture_mode = driver::STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the context is that of an allocation that is in use.
        unsafe {
            // Otherwise a wait here would invalidate a graph that the application is capturing.
            get_driver().exchange_capture_mode(&mut capture_mode)?;
            get_driver().push_context(device.context)?;
        }
        Ok(Self { capture_mode })
    }
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: these undo `enter`. They fail only after an error that has been reported.
        unsafe {
            let _ = get_driver().pop_context(&mut 0);
            let _ = get_driver().exchange_capture_mode(&mut self.capture_mode);
        }
    }
}

/// Exclusive use of a non-blocking stream and its staging memory, with its context current.
pub(super) struct Stream {
    driver: &'static Driver,
    resources: Resources,
    _context: ContextGuard,
}

impl Drop for Stream {
    fn drop(&mut self) {
        IDLE_RESOURCES.lock().push(self.resources);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Pack,
    Unpack,
}

impl Direction {
    /// The source and the destination.
    fn order<T>(self, scattered: T, packed: T) -> (T, T) {
        if self == Self::Pack { (scattered, packed) } else { (packed, scattered) }
    }
}

impl Stream {
    pub fn acquire(device: Device) -> Result<Self, CudaError> {
        let (driver, _context) = (get_driver(), ContextGuard::enter(device)?);
        let take_idle = || IDLE_RESOURCES.lock().extract_if(.., |it| it.device == device).next();
        while let Some(resources) = take_idle() {
            // `cudaDeviceReset` destroys the resources, and the context's handle is then reused.
            if driver.get_buffer_id(resources.staging) == resources.staging_id {
                return Ok(Self { driver, resources, _context });
            }
        }
        let (mut stream, mut staging) = (0, 0);
        // SAFETY: the arguments are plain values.
        unsafe {
            driver.allocate_pinned(&mut staging, 2 * CHUNK_BYTES, driver::MEMHOSTALLOC_PORTABLE)?;
            driver.create_stream(&mut stream, driver::STREAM_NON_BLOCKING)?;
        }
        let staging_id = driver.get_buffer_id(staging);
        Ok(Self { driver, resources: Resources { device, stream, staging, staging_id }, _context })
    }

    pub fn wait(&self) -> Result<(), CudaError> {
        // SAFETY: the stream exists.
        unsafe { self.driver.synchronize(self.resources.stream) }
    }

    /// The staging memory for the chunk that starts at `offset`.
    fn get_chunk(&self, offset: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.resources.staging + offset % (2 * CHUNK_BYTES))
    }

    /// Starts to copy between the bytes `part` of `range` and their packed form at `packed`.
    ///
    /// # Safety
    /// Both sides stay valid until [`Self::wait`] returns.
    pub unsafe fn enqueue(
        &self,
        direction: Direction,
        range: DeviceRange<'_>,
        part: Range<usize>,
        mut packed: Address,
    ) -> Result<(), CudaError> {
        for block in range.layout.iter_blocks(range.start + part.start..range.start + part.end) {
            let block = StridedBlock { offset: range.base.wrapping_add(block.offset), ..block };
            // SAFETY: guaranteed by the caller.
            unsafe { self.enqueue_block(direction, block, packed) }?;
            packed += block.size();
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::enqueue`]. The offset of `block` is an address.
    unsafe fn enqueue_block(
        &self,
        direction: Direction,
        StridedBlock { offset: first, len, count, stride }: StridedBlock,
        packed: Address,
    ) -> Result<(), CudaError> {
        if count > 1 && (len..=MAX_PITCH_BYTES).contains(&stride) {
            let (source, destination) =
                direction.order(Rows::new(first, stride), Rows::new(packed, len));
            let copy = Copy2d { source, destination, width: len, height: count };
            // SAFETY: guaranteed by the caller.
            match unsafe { self.driver.copy_2d(&copy, self.resources.stream) } {
                // The driver may reject a pitch that is not from `cuMemAllocPitch`.
                Err(error) if error.status == driver::INVALID_VALUE => {}
                outcome => return outcome,
            }
        }
        (0..count).try_for_each(|index| {
            let run = first.wrapping_add(index.wrapping_mul(stride));
            let (source, destination) = direction.order(run, packed + index * len);
            // SAFETY: guaranteed by the caller.
            unsafe { self.driver.copy(destination, source, len, self.resources.stream) }
        })
    }
}

/// `len` bytes from `start` on, of the packed form of elements in device memory. Each copy is
/// complete when its method returns.
#[derive(Clone, Copy)]
pub(crate) struct DeviceRange<'a> {
    pub(super) device: Device,
    layout: &'a Layout,
    base: Address,
    start: usize,
    pub(super) len: usize,
}

impl<'a> DeviceRange<'a> {
    /// `None` if `layout` is in host memory.
    ///
    /// # Safety
    /// The elements at `base` that contain `packed` are valid during `'a`.
    #[inline(always)]
    pub unsafe fn new(layout: &'a Layout, base: *const u8, packed: Range<usize>) -> Option<Self> {
        let (base, start, len) = (base.addr(), packed.start, packed.len());
        layout.device().map(|device| Self { device, layout, base, start, len })
    }

    /// The first byte's address, if the bytes are contiguous.
    pub fn as_contiguous(self) -> Option<Address> {
        let first = self.layout.iter_blocks(self.start..self.start + self.len).next()?;
        (first.len == self.len).then(|| self.base.wrapping_add(first.offset))
    }

    fn list_chunks(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.len)
            .step_by(CHUNK_BYTES)
            .map(move |start| start..self.len.min(start + CHUNK_BYTES))
    }

    /// Passes copies of the bytes to `visit`, in chunks that start at multiples of 4 kB.
    #[cold]
    pub fn read_chunks(self, visit: &mut dyn FnMut(usize, &[u8])) {
        let stream = expect_success(Stream::acquire(self.device));
        let enqueue = |chunk: Range<usize>| {
            let staging = stream.get_chunk(chunk.start).addr();
            // SAFETY: the chunk fits in its staging memory, and the loop waits for each copy.
            expect_success(unsafe { stream.enqueue(Direction::Pack, self, chunk, staging) })
        };
        let mut pending = self.list_chunks();
        pending.next().map(enqueue);
        for chunk in self.list_chunks() {
            expect_success(stream.wait());
            pending.next().map(enqueue);
            // SAFETY: the chunk's copy is complete, and the next one writes the other chunk.
            visit(chunk.start, unsafe {
                slice::from_raw_parts(stream.get_chunk(chunk.start), chunk.len())
            });
        }
        count_bytes(Route::ToHost, self.len);
    }

    /// Stores the bytes that `fill` writes, for one chunk and its offset at a time.
    #[cold]
    pub fn write_chunks(self, fill: &mut dyn FnMut(usize, &mut [MaybeUninit<u8>])) {
        let stream = expect_success(Stream::acquire(self.device));
        for chunk in self.list_chunks() {
            let staging = stream.get_chunk(chunk.start);
            // SAFETY: the only copy in progress reads the other chunk.
            fill(chunk.start, unsafe { slice::from_raw_parts_mut(staging.cast(), chunk.len()) });
            if chunk.start > 0 {
                expect_success(stream.wait());
            }
            // SAFETY: the chunk fits in its staging memory, and a wait follows.
            expect_success(unsafe {
                stream.enqueue(Direction::Unpack, self, chunk, staging.addr())
            });
        }
        expect_success(stream.wait());
        count_bytes(Route::FromHost, self.len);
    }

    /// # Safety
    /// `packed` is host memory that is valid for the range's length, and writable for packing.
    #[cold]
    pub unsafe fn copy_with_host(self, direction: Direction, packed: *mut u8) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            match direction {
                Direction::Pack => self.read_chunks(&mut |offset, chunk| {
                    packed.add(offset).copy_from_nonoverlapping(chunk.as_ptr(), chunk.len())
                }),
                Direction::Unpack => self.write_chunks(&mut |offset, chunk| {
                    packed
                        .add(offset)
                        .copy_to_nonoverlapping(chunk.as_mut_ptr().cast(), chunk.len())
                }),
            }
        }
    }

    /// Copies `source`, which has the same length, on the GPU. Returns false if both are scattered.
    #[cold]
    pub fn try_fill_from(self, source: DeviceRange<'_>) -> bool {
        assert!(source.len == self.len);
        let (direction, scattered, packed) = match (source.as_contiguous(), self.as_contiguous()) {
            (Some(from), Some(to)) if from == to => return true,
            (Some(from), _) => (Direction::Unpack, self, from),
            (None, Some(to)) => (Direction::Pack, source, to),
            (None, None) => return false,
        };
        let stream = expect_success(Stream::acquire(self.device));
        // SAFETY: both ranges are valid, and the wait follows.
        expect_success(unsafe { stream.enqueue(direction, scattered, 0..self.len, packed) });
        expect_success(stream.wait());
        count_bytes(Route::WithinProcess, self.len);
        true
    }
}
