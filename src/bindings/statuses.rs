//! `MPI_Status` arguments.

use super::call::Call;
use super::pointers::{ArgumentPointer, make_null_pointer_error};
use crate::abi::Abi;
use crate::abi::status;
use crate::abi::status::{Field, RawStatus};
use ferry_mpi::arguments::Statuses;
use ferry_mpi::error_code::Code;
use ferry_mpi::status::Status;
use ferry_mpi::{Class, Error, Result};

/// An output array of statuses. `length` is 0 for `MPI_STATUS_IGNORE`.
pub struct StatusArray<A: Abi> {
    start: *mut A::Status,
    length: usize,
}

impl<A: Abi> Call<A> {
    /// # Safety
    /// `start` is null, a sentinel, or valid for `length` statuses while the result is in use.
    #[inline(always)]
    pub unsafe fn decode_status_array(
        self,
        start: *mut A::Status,
        length: usize,
        name: &str,
    ) -> Result<StatusArray<A>> {
        let length = if start.cast() == A::VALUES.status_ignore { 0 } else { length };
        if start.is_null() && length > 0 {
            return Err(make_null_pointer_error(name));
        }
        Ok(StatusArray { start, length })
    }

    /// Rejects a null `status` and `MPI_STATUS_IGNORE`.
    ///
    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `status`.
    pub unsafe fn require_status(
        self,
        status: *mut A::Status,
        name: &str,
    ) -> Result<ArgumentPointer<A::Status>> {
        if status.cast() == A::VALUES.status_ignore {
            let rule = "a status object is required";
            return Err(Error::argument(Class::Arg, name, "MPI_STATUS_IGNORE", rule));
        }
        // SAFETY: the caller's contract.
        unsafe { ArgumentPointer::new(status, name) }
    }

    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `status`.
    pub unsafe fn read_status(self, status: *mut A::Status, name: &str) -> Result<Status> {
        // SAFETY: the caller's contract.
        Ok(status::read::<A>(unsafe { self.require_status(status, name) }?.get()))
    }

    /// Returns `raw` with the private fields of `status`.
    pub fn with_private_fields(self, mut raw: A::Status, status: Status) -> A::Status {
        raw.set_private_fields(status.bytes, status.cancelled);
        raw
    }
}

impl<A: Abi> Statuses for StatusArray<A> {
    #[inline(always)]
    fn set(&mut self, index: usize, status: Status) {
        if index < self.length {
            // SAFETY: the array has `length` elements.
            status::write::<A>(unsafe { &mut *self.start.add(index) }, status);
        }
    }

    #[inline(always)]
    fn set_error(&mut self, index: usize, code: Code) {
        if index < self.length {
            let code = A::VALUES.encode_code(code);
            // SAFETY: the array has `length` elements.
            *unsafe { &mut *self.start.add(index) }.field(Field::Error) = code;
        }
    }
}
