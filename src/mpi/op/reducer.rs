//! An operation, bound to a datatype that it applies to.

use super::{Op, OpKind, Predefined, UserFunction, kernel};
use crate::datatype::Datatype;
use crate::{Class, Error, Mpi, Result};
use ferry_memory::{Kernel, MAX_TEMPORARY_BYTES, with_temporary_buffer};
use std::rc::Rc;

/// Noncontiguous elements are packed, combined and unpacked in chunks that fit in the L1 cache.
const MAX_CHUNK_BYTES: usize = MAX_TEMPORARY_BYTES / 2;

#[derive(Clone)]
pub struct Reducer {
    op: Rc<Op>,
    datatype: Rc<Datatype>,
    /// Set for a predefined operation.
    packed_kernel: Option<Kernel>,
}

impl Reducer {
    #[inline]
    pub fn new(op: &Rc<Op>, datatype: &Rc<Datatype>) -> Result<Self> {
        let packed = match op.kind {
            OpKind::User { .. } => None,
            OpKind::Predefined(predefined) => {
                let found =
                    datatype.element_kind().and_then(|content| kernel::find(predefined, content));
                Some(found.ok_or_else(|| make_type_mismatch_error(predefined, datatype))?)
            }
        };
        Ok(Self { op: op.clone(), datatype: datatype.clone(), packed_kernel: packed })
    }

    /// The kernel, if the operation is predefined and the datatype is dense.
    #[inline]
    pub fn kernel(&self) -> Option<Kernel> {
        self.packed_kernel.filter(|_| self.datatype.is_dense())
    }

    /// The kernel of a predefined operation, for elements that have been packed.
    #[inline]
    pub fn packed_kernel(&self) -> Option<Kernel> {
        self.packed_kernel
    }

    /// Combines `count` elements in the datatype's own layout. A user-defined function runs with
    /// the library lock released.
    ///
    /// # Safety
    /// `count` elements are readable at `left`, and readable and writable at `right_and_out`.
    #[inline]
    pub unsafe fn apply(&self, mpi: &Mpi, left: *const u8, right_and_out: *mut u8, count: usize) {
        let right = right_and_out;
        // SAFETY: guaranteed by the caller.
        unsafe {
            match (self.packed_kernel, &self.op.kind) {
                (Some(kernel), _) if self.datatype.is_dense() => {
                    kernel(left, right, right, count * self.datatype.size())
                }
                (Some(kernel), _) => self.apply_in_chunks(kernel, left, right, count),
                (None, OpKind::User { function, .. }) => {
                    self.call_user_function(mpi, function, left, right, count)
                }
                (None, OpKind::Predefined(_)) => unreachable!("`new` found a kernel"),
            }
        }
    }

    /// # Safety
    /// As for [`Self::apply`], and `kernel` is the one for this datatype's content.
    unsafe fn apply_in_chunks(
        &self,
        kernel: Kernel,
        left: *const u8,
        right: *mut u8,
        count: usize,
    ) {
        // SAFETY: guaranteed by the caller; `left` is only read.
        let [left, right] =
            [left.cast_mut(), right].map(|address| unsafe { self.datatype.buffer(address, count) });
        let element_size = self.datatype.element_kind().map_or(1, |content| content.size());
        let chunk_bytes = (MAX_CHUNK_BYTES / element_size * element_size).min(right.len()).max(1);
        with_temporary_buffer(2 * chunk_bytes, |buffer| {
            let (left_chunk, right_chunk) = buffer.split_at_mut(chunk_bytes);
            for offset in (0..right.len()).step_by(chunk_bytes) {
                let len = chunk_bytes.min(right.len() - offset);
                left.read(offset, &mut left_chunk[..len]);
                right.read(offset, &mut right_chunk[..len]);
                let out = right_chunk.as_mut_ptr().cast();
                // SAFETY: both chunks were just initialized with `len` bytes of whole elements.
                unsafe {
                    kernel(left_chunk.as_ptr().cast(), out, out, len);
                    right.write(offset, right_chunk[..len].assume_init_ref());
                }
            }
        })
    }

    /// # Safety
    /// As for [`Self::apply`].
    unsafe fn call_user_function(
        &self,
        mpi: &Mpi,
        function: &UserFunction,
        left: *const u8,
        right: *mut u8,
        count: usize,
    ) {
        // The application may have freed its handle since the operation started.
        let handle = Datatype::table(mpi).acquire_handle(&self.datatype);
        let (extent, max_count) = (self.datatype.extent(), i32::MAX as usize);
        let user_handle = handle.as_ref().copied().unwrap_or_default();
        for first in (0..count).step_by(max_count) {
            let offset = extent.wrapping_mul(first as isize);
            let (left, right) = (left.wrapping_offset(offset), right.wrapping_offset(offset));
            let (left, right) = (left.expose_provenance(), right.expose_provenance());
            mpi.with_lock_released(|| {
                let left = std::ptr::with_exposed_provenance(left);
                let right = std::ptr::with_exposed_provenance_mut(right);
                function(left, right, max_count.min(count - first), user_handle)
            });
        }
        if handle.is_ok() {
            Datatype::table(mpi).release(&self.datatype);
        }
    }
}

#[cold]
pub fn make_type_mismatch_error(op: Predefined, datatype: &Datatype) -> Error {
    let rule = match (op, datatype.element_kind()) {
        (Predefined::Replace | Predefined::NoOp, _) => "it is only for one-sided calls".to_owned(),
        (_, None) => format!("{datatype} mixes basic datatypes, so it needs MPI_Op_create"),
        _ => format!("it is not defined for {datatype}"),
    };
    Error::argument(Class::Op, "op", op.name(), rule)
}
