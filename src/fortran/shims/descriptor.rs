//! gfortran's descriptor for an array of any type and rank, as of version 8.

use super::Reference;
use std::slice;

const TYPE_INTEGER: u8 = 1;
const TYPE_LOGICAL: u8 = 2;
const TYPE_REAL: u8 = 3;
const TYPE_COMPLEX: u8 = 4;

#[repr(C)]
struct Descriptor {
    base: Reference,
    offset: isize,
    element_bytes: isize,
    version: i32,
    rank: u8,
    element_type: u8,
    attribute: i16,
    /// The stride unit in bytes. Larger than an element in a pointer to a component.
    span: isize,
    dimensions: [Bounds; 0],
}

#[repr(C)]
struct Bounds {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// `count` elements, `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Axis {
    pub count: usize,
    pub stride: isize,
}

/// # Safety
/// `descriptor` points to a valid array descriptor.
#[inline(always)]
pub unsafe fn get_base_address(descriptor: Reference) -> Reference {
    // SAFETY: the caller's contract.
    unsafe { (*descriptor.cast::<Descriptor>()).base }
}

/// The size of an element, and the axes from the fastest-varying outward. An assumed size counts as
/// 0.
///
/// # Safety
/// `descriptor` points to a valid array descriptor.
#[inline(always)]
unsafe fn get_shape<'a>(descriptor: Reference) -> (isize, impl Iterator<Item = Axis> + 'a) {
    let descriptor = descriptor.cast::<Descriptor>();
    // SAFETY: the caller's contract. A descriptor ends with bounds for each dimension.
    let (element, span, bounds) = unsafe {
        let first = (&raw const (*descriptor).dimensions).cast::<Bounds>();
        let bounds = slice::from_raw_parts(first, (*descriptor).rank.into());
        ((*descriptor).element_bytes, &raw const (*descriptor).span, bounds)
    };
    let axis = move |bounds: &Bounds| Axis {
        count: (bounds.upper - bounds.lower + 1).max(0) as usize,
        // SAFETY: an array has a span, although a scalar may not.
        stride: bounds.stride * element.max(unsafe { *span }),
    };
    (element, bounds.iter().map(axis))
}

/// A fast contiguity check. It misses arrays that are contiguous only because an extent is 0 or 1.
///
/// # Safety
/// `descriptor` points to a valid array descriptor.
#[inline(always)]
pub unsafe fn is_dense(descriptor: Reference) -> bool {
    let array = descriptor.cast::<Descriptor>();
    // SAFETY: the caller's contract. A descriptor ends with bounds for each dimension.
    unsafe {
        let first = (&raw const (*array).dimensions).cast::<Bounds>();
        let mut elements = 1isize;
        for bounds in slice::from_raw_parts(first, (*array).rank.into()) {
            if bounds.stride != elements || (*array).span > (*array).element_bytes {
                return false;
            }
            elements = elements.wrapping_mul(bounds.upper - bounds.lower + 1);
        }
    }
    true
}

/// # Safety
/// `descriptor` points to a valid array descriptor.
pub unsafe fn is_contiguous(descriptor: Reference) -> bool {
    // SAFETY: the caller's contract.
    let (mut run, mut axes) = unsafe { get_shape(descriptor) };
    while let Some(axis) = axes.next() {
        if axis.stride != run && axis.count > 1 && run != 0 {
            return axes.any(|outer| outer.count == 0);
        }
        run *= axis.count as isize;
    }
    true
}

/// An array that is not contiguous: runs of bytes, repeated along axes.
pub struct Section {
    pub base: *mut u8,
    pub run: usize,
    pub axes: Vec<Axis>,
    /// The size of a number in the array, or 1 if it is an array of anything else.
    pub scalar_bytes: usize,
}

impl Section {
    /// `None` if it is contiguous.
    ///
    /// # Safety
    /// `descriptor` points to a valid array descriptor.
    pub unsafe fn new(descriptor: Reference) -> Option<Self> {
        // SAFETY: the caller's contract.
        let (base, (element, all), element_type) = unsafe {
            if is_contiguous(descriptor) {
                return None;
            }
            let element_type = (*descriptor.cast::<Descriptor>()).element_type;
            (get_base_address(descriptor).cast(), get_shape(descriptor), element_type)
        };
        let scalar_bytes = match element_type {
            TYPE_INTEGER | TYPE_LOGICAL | TYPE_REAL => element as usize,
            TYPE_COMPLEX => element as usize / 2,
            _ => 1,
        };
        let (mut run, mut axes) = (element as usize, Vec::new());
        for axis in all.filter(|axis| axis.count > 1) {
            if axes.is_empty() && axis.stride == run as isize {
                run *= axis.count;
            } else {
                axes.push(axis);
            }
        }
        Some(Self { base, run, axes, scalar_bytes })
    }

    pub fn bytes(&self) -> usize {
        self.run * self.axes.iter().map(|axis| axis.count).product::<usize>()
    }

    /// The displacement from `base` of the byte at `offset` in a contiguous copy.
    pub fn get_displacement(&self, offset: usize) -> isize {
        let (mut displacement, mut index) = ((offset % self.run) as isize, offset / self.run);
        for axis in &self.axes {
            displacement += (index % axis.count) as isize * axis.stride;
            index /= axis.count;
        }
        displacement
    }

    /// Calls `visit` with each run's address, its offset in a contiguous copy and its length.
    pub fn for_each_run(&self, visit: impl Fn(*mut u8, usize, usize)) {
        let Some(inner) = self.axes.first() else { return };
        let visit_all = |length: usize| {
            for row_offset in (0..self.bytes()).step_by(length * inner.count) {
                let row = self.base.wrapping_offset(self.get_displacement(row_offset));
                for index in 0..inner.count {
                    let run = row.wrapping_offset(index as isize * inner.stride);
                    visit(run, row_offset + index * length, length);
                }
            }
        };
        // With a constant length, a copy becomes a move instead of a call.
        match self.run {
            4 => visit_all(4),
            8 => visit_all(8),
            length => visit_all(length),
        }
    }
}
