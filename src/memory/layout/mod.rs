//! A datatype compiled for copying.
//!
//! [`Shape`] normalises a type map into a short loop nest, `walk` follows that nest over any range
//! of the packed bytes, and `moves` holds the innermost loops.

mod blocks;
mod moves;
mod order;
mod shape;
#[cfg(test)]
mod tests;
mod walk;
mod wire;

pub use blocks::StridedBlock;
pub use order::Order;
pub use shape::Shape;

use crate::cuda::{Device, DeviceRange, Direction};
use moves::{Pack, Strided, Unpack};

/// The memory layout of consecutive elements of one datatype.
pub struct Layout {
    element: Shape,
    stride: isize,
    /// `None` for host memory.
    device: Option<Device>,
}

impl Layout {
    /// Elements of one shape, each `extent` bytes after the one before.
    pub fn new(element: &Shape, extent: isize) -> Self {
        let (element, stride) =
            element.get_continued_loop(extent).unwrap_or_else(|| (element.clone(), extent));
        Self { element, stride, device: None }
    }

    pub(crate) fn on_device(&self, device: Device) -> Self {
        Self { element: self.element.clone(), stride: self.stride, device: Some(device) }
    }

    #[inline(always)]
    pub(crate) fn device(&self) -> Option<Device> {
        self.device
    }

    /// Copies bytes `offset..offset + len` of the packed form of the elements at `base` to `out`.
    ///
    /// # Safety
    /// Those elements are readable and `out` is writable for `len` bytes.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        let addresses = Strided { first: base.cast_mut(), stride: self.stride };
        // SAFETY: guaranteed by the caller; packing does not write to `base`.
        unsafe {
            if let Some(range) = DeviceRange::new(self, base, offset..offset + len) {
                return range.copy_with_host(Direction::Pack, out);
            }
            walk::copy_range::<Pack>(&self.element, addresses, offset, out, len)
        }
    }

    /// The reverse of [`Self::pack`].
    ///
    /// # Safety
    /// Those elements are writable and `source` is readable for `len` bytes.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, source: *const u8, len: usize) {
        let addresses = Strided { first: base, stride: self.stride };
        // SAFETY: guaranteed by the caller; unpacking does not write to `source`.
        unsafe {
            if let Some(range) = DeviceRange::new(self, base, offset..offset + len) {
                return range.copy_with_host(Direction::Unpack, source.cast_mut());
            }
            walk::copy_range::<Unpack>(&self.element, addresses, offset, source.cast_mut(), len)
        }
    }
}
