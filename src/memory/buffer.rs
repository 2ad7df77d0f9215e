//! Message buffers, viewed as streams of packed bytes.
//!
//! A buffer either keeps its memory alive, or refers to application memory through an `unsafe`
//! constructor. Clones share the bytes, as with `Rc<[Cell<u8>]>`, so safe methods copy and never
//! return a reference to them.

use super::allocation::Allocation;
use super::backing::{Backing, Composite, Resource};
use super::cuda::{self, Device, DeviceRange};
use super::layout::Shape;
use super::{Layout, MAX_TEMPORARY_BYTES, ReceiveSpan, SendSpan, copy, with_temporary_buffer};
use ferry_sys::optimizer::freeze;
use smallvec::SmallVec;
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::{ptr, slice};

/// Memory that an operation may only read.
#[derive(Clone)]
pub struct SendBuffer {
    address: *mut u8,
    /// Where this buffer starts in the packed form of what lies at `address`.
    start: usize,
    len: usize,
    backing: Option<Backing>,
}

/// Memory that an operation may write. It dereferences to a [`SendBuffer`] for reading.
#[derive(Clone)]
pub struct Buffer(pub(crate) SendBuffer);

impl SendBuffer {
    pub const EMPTY: Self = Self::from_parts(ptr::dangling_mut(), 0, None);

    #[inline(always)]
    const fn from_parts(address: *mut u8, len: usize, backing: Option<Backing>) -> Self {
        Self { address, start: 0, len, backing }
    }

    #[inline(always)]
    pub const fn from_static(bytes: &'static [u8]) -> Self {
        Self::from_parts(bytes.as_ptr().cast_mut(), bytes.len(), None)
    }

    /// The packed size in bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the bytes are in GPU memory. Such a buffer is never contiguous.
    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.as_device_range().is_some()
    }

    #[inline(always)]
    pub(crate) fn as_device_range(&self) -> Option<DeviceRange<'_>> {
        let layout = Backing::get_layout(&self.backing)?;
        // SAFETY: the range is exactly the buffer, which the result borrows.
        unsafe { DeviceRange::new(layout, self.address, self.start..self.start + self.len) }
    }

    /// Whether dropping the buffer releases a layout or memory.
    #[inline(always)]
    pub(crate) fn has_backing(&self) -> bool {
        self.backing.is_some()
    }

    #[inline(always)]
    fn owns_memory(&self) -> bool {
        self.backing.as_ref().is_some_and(Backing::owns_memory)
    }

    /// The first byte's address, if the bytes are contiguous. Only a [`Buffer`]'s is writable.
    #[inline(always)]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        let is_contiguous = !Backing::is_scattered(&self.backing);
        is_contiguous.then_some(self.address.wrapping_add(self.start))
    }

    #[inline(always)]
    pub fn as_span(&self) -> Option<SendSpan<'_>> {
        // SAFETY: the range is exactly the buffer, which the span borrows.
        self.as_contiguous().map(|address| unsafe { SendSpan::new(address, self.len) })
    }

    /// A range of the packed bytes.
    #[inline(always)]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        let backing = self.backing.clone();
        Self { start: self.start + range.start, len: range.len(), backing, ..*self }
    }

    /// Returns the position of `offset` in the packed form, if `len` bytes follow it.
    #[inline(always)]
    fn locate_range(&self, offset: usize, len: usize) -> usize {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start + offset
    }

    /// Fills `out` with the packed bytes from `offset` on.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [MaybeUninit<u8>]) {
        // SAFETY: a slice does not overlap a buffer.
        unsafe { self.read_to_pointer(offset, out.as_mut_ptr().cast(), out.len()) }
    }

    /// As [`Self::read`].
    #[inline(always)]
    pub fn read_to_span(&self, offset: usize, out: ReceiveSpan<'_>) {
        // SAFETY: the contract of a span's constructor excludes an overlap.
        unsafe { self.read_to_pointer(offset, out.address(), out.len()) }
    }

    /// # Safety
    /// `destination` is writable for `len` bytes, which do not overlap this buffer.
    #[inline(always)]
    unsafe fn read_to_pointer(&self, offset: usize, destination: *mut u8, len: usize) {
        let (address, offset) = (self.address, self.locate_range(offset, len));
        // SAFETY: the range is inside the buffer, whose constructor requires it to be valid.
        unsafe {
            match Backing::get_layout(&self.backing) {
                None => copy::copy_bytes(address.wrapping_add(offset), destination, len),
                Some(layout) => layout.pack(address, offset, destination, len),
            }
        }
    }

    /// [`Self::read`], for use as integers. Scratch memory and the application's padding may be
    /// uninitialized, so every safe method that yields bytes uses this.
    #[inline(always)]
    fn read_frozen<'a>(&self, offset: usize, out: &'a mut [MaybeUninit<u8>]) -> &'a [u8] {
        self.read(offset, out);
        // SAFETY: `read` has written each byte.
        unsafe { freeze(out) }
    }

    /// Passes the packed bytes to `visit` with their offset: all at once if they are contiguous,
    /// or else in fragments that start at multiples of 4 kB.
    ///
    /// # Safety
    /// Nothing writes this buffer's memory while `visit` runs, and `visit` only copies any byte
    /// that was never written.
    #[inline]
    pub unsafe fn for_each_fragment(&self, mut visit: impl FnMut(usize, &[u8])) {
        if self.is_empty() {
            return;
        }
        match self.as_contiguous() {
            // SAFETY: the range is exactly the buffer, which the caller does not write.
            Some(address) => visit(0, unsafe { slice::from_raw_parts(address, self.len) }),
            None => self.for_each_copied_fragment(visit),
        }
    }

    /// Passes copies of the packed bytes to `visit`, in fragments that start at multiples of 4 kB.
    #[inline]
    pub(crate) fn for_each_copied_fragment(&self, mut visit: impl FnMut(usize, &[u8])) {
        if let Some(range) = self.as_device_range() {
            return range.read_chunks(&mut visit);
        }
        with_temporary_buffer(self.len.min(MAX_TEMPORARY_BYTES), |packed| {
            for offset in (0..self.len).step_by(MAX_TEMPORARY_BYTES) {
                let fragment = &mut packed[..MAX_TEMPORARY_BYTES.min(self.len - offset)];
                visit(offset, self.read_frozen(offset, fragment));
            }
        })
    }

    /// Whether both buffers may be views of one allocation. Application memory is covered by the
    /// contract of [`Buffer::contiguous`].
    #[inline(always)]
    pub(crate) fn may_alias(&self, other: &Self) -> bool {
        self.owns_memory() && other.owns_memory()
    }

    /// Copies the packed bytes to the start of `out`.
    #[inline]
    pub fn copy_to_slice(&self, out: &mut [u8]) {
        let out = &mut out[..self.len];
        // SAFETY: `read_frozen` leaves each byte initialized.
        self.read_frozen(0, unsafe {
            slice::from_raw_parts_mut(out.as_mut_ptr().cast(), out.len())
        });
    }

    /// Appends the packed bytes to `bytes`.
    #[inline]
    pub fn append_to_small_vec<const N: usize>(&self, bytes: &mut SmallVec<u8, N>) {
        bytes.reserve(self.len);
        self.read_frozen(0, &mut bytes.spare_capacity_mut()[..self.len]);
        // SAFETY: `read_frozen` has just initialized that many more bytes.
        unsafe { bytes.set_len(bytes.len() + self.len) };
    }

    /// A packed copy of the contents.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len);
        self.read_frozen(0, &mut bytes.spare_capacity_mut()[..self.len]);
        // SAFETY: `read_frozen` has just initialized that many bytes.
        unsafe { bytes.set_len(self.len) };
        bytes
    }
}

impl Buffer {
    pub const EMPTY: Self = Self(SendBuffer::EMPTY);

    /// # Safety
    /// For as long as the buffer or a clone is used, the `len` bytes at `address` are valid host
    /// memory that no Rust reference covers. If they are read-only, the buffer is only read.
    /// The buffer does not overlap another that it is copied to or from.
    #[inline(always)]
    pub unsafe fn contiguous(address: *mut u8, len: usize) -> Self {
        Self(SendBuffer::from_parts(address, len, None))
    }

    /// # Safety
    /// As for [`Self::contiguous`], for the elements at `address` that pack to `len` bytes.
    #[inline(always)]
    pub unsafe fn scattered(address: *mut u8, len: usize, layout: Rc<Layout>) -> Self {
        Self(SendBuffer::from_parts(address, len, Some(Resource::Layout(layout).into())))
    }

    /// The application's elements at `address`, in host or GPU memory. They are contiguous if there
    /// is no `layout`. `inner_address` is that of any one of their bytes.
    ///
    /// # Safety
    /// As for [`Self::scattered`], except that all the bytes may be in GPU memory.
    #[inline(always)]
    pub unsafe fn in_any_memory(
        address: *mut u8,
        len: usize,
        layout: Option<&Rc<Layout>>,
        inner_address: *const u8,
    ) -> Self {
        #[cold]
        fn create_device_layout(
            len: usize,
            layout: Option<&Rc<Layout>>,
            device: Device,
        ) -> Rc<Layout> {
            Rc::new(match layout {
                Some(layout) => layout.on_device(device),
                None => Layout::new(&Shape::run(len), len as isize).on_device(device),
            })
        }
        // SAFETY: guaranteed by the caller.
        unsafe {
            match (cuda::find_device(inner_address).filter(|_| len > 0), layout) {
                (None, None) => Self::contiguous(address, len),
                (None, Some(layout)) => Self::scattered(address, len, layout.clone()),
                (Some(device), _) => {
                    Self::scattered(address, len, create_device_layout(len, layout, device))
                }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn from_allocation(allocation: Allocation) -> Self {
        let (address, len) = (allocation.address(), allocation.len());
        Self(SendBuffer::from_parts(address, len, Some(Resource::Allocation(allocation).into())))
    }

    /// # Safety
    /// The elements of `layout` that pack to `len` bytes lie inside `allocation`.
    pub(crate) unsafe fn scattered_in(allocation: Allocation, len: usize, layout: Layout) -> Self {
        let address = allocation.address();
        let _owners = [Some(Resource::Allocation(allocation).into()), None];
        let composite = Rc::new(Composite { layout: Some(Rc::new(layout)), _owners });
        Self(SendBuffer::from_parts(address, len, Some(Resource::Composite(composite).into())))
    }

    #[inline(always)]
    pub(crate) fn retain_allocation(mut self, allocation: Allocation) -> Self {
        self.0.backing = Some(Backing::add_allocation(self.0.backing.take(), allocation));
        self
    }

    /// Makes this contiguous buffer keep the memory of `other` alive too.
    #[inline(always)]
    pub(crate) fn retain_memory_of(mut self, other: &SendBuffer) -> Self {
        assert!(self.as_contiguous().is_some());
        if other.has_backing() {
            let _owners = [self.0.backing.take(), other.backing.clone()];
            let composite = Rc::new(Composite { layout: None, _owners });
            self.0.backing = Some(Resource::Composite(composite).into());
        }
        self
    }

    #[inline(always)]
    pub fn as_receive_span(&self) -> Option<ReceiveSpan<'_>> {
        // SAFETY: the range is exactly the buffer, which the span borrows.
        self.as_contiguous().map(|address| unsafe { ReceiveSpan::new(address, self.len) })
    }

    /// A range of the packed bytes.
    #[inline(always)]
    pub fn slice(&self, range: Range<usize>) -> Self {
        Self(self.0.slice(range))
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: a slice does not overlap a buffer that is being written.
        unsafe { self.write_from_pointer(offset, bytes.as_ptr(), bytes.len()) }
    }

    /// As [`Self::write`]. If `is_streaming`, contiguous bytes bypass the caches.
    #[inline(always)]
    pub fn write_span(&self, offset: usize, bytes: SendSpan<'_>, is_streaming: bool) {
        match self.as_receive_span() {
            Some(span) if is_streaming => {
                span.slice(offset..offset + bytes.len()).fill_streaming(bytes)
            }
            // SAFETY: the contract of a span's constructor excludes an overlap.
            _ => unsafe { self.write_from_pointer(offset, bytes.address(), bytes.len()) },
        }
    }

    /// # Safety
    /// `source` is readable for `len` bytes, which do not overlap this buffer.
    #[inline(always)]
    unsafe fn write_from_pointer(&self, offset: usize, source: *const u8, len: usize) {
        let (address, offset) = (self.address, self.locate_range(offset, len));
        // SAFETY: the range is inside the buffer, whose constructor requires it to be valid.
        unsafe {
            match Backing::get_layout(&self.backing) {
                None => copy::copy_bytes(source, address.wrapping_add(offset), len),
                Some(layout) => layout.unpack(address, offset, source, len),
            }
        }
    }

    /// Copies all of `source`, which is no longer than this buffer.
    #[inline]
    pub fn fill_from(&self, source: &SendBuffer) {
        assert!(source.len <= self.len);
        if source.is_empty() {
            return;
        }
        match (source.as_contiguous(), self.as_contiguous()) {
            // SAFETY: both sides have that many bytes, and they may overlap.
            (Some(from), Some(to)) => unsafe { copy::copy_bytes(from, to, source.len) },
            (Some(from), None) if !self.may_alias(source) => {
                // SAFETY: the range is exactly `source`, which does not overlap this buffer.
                unsafe { self.write_from_pointer(0, from, source.len) }
            }
            (None, Some(to)) if !self.may_alias(source) => {
                // SAFETY: the range is inside this buffer, which does not overlap `source`.
                source.read(0, unsafe { slice::from_raw_parts_mut(to.cast(), source.len) })
            }
            _ if self.is_on_device() => self.fill_device_from(source),
            _ => source.for_each_copied_fragment(|offset, fragment| self.write(offset, fragment)),
        }
    }

    #[cold]
    fn fill_device_from(&self, source: &SendBuffer) {
        let destination = self.slice(0..source.len);
        let range = destination.as_device_range().expect("the caller has checked is_on_device");
        if !source.as_device_range().is_some_and(|source| range.try_fill_from(source)) {
            range.write_chunks(&mut |offset, chunk| source.read(offset, chunk));
        }
    }
}

impl Deref for Buffer {
    type Target = SendBuffer;

    #[inline(always)]
    fn deref(&self) -> &SendBuffer {
        &self.0
    }
}

impl From<Buffer> for SendBuffer {
    #[inline(always)]
    fn from(buffer: Buffer) -> Self {
        buffer.0
    }
}
