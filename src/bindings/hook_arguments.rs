//! Conversions that only the hooks need. They are not inlined, since every entry point has some.

use super::call::Call;
use crate::abi::Abi;
use crate::abi::handles::{Bits, Encoded};
use ferry_mpi::hooks::RequestArray;
use ferry_mpi::request::Request;
use ferry_mpi::{ANY_TAG, Handle};
use std::ffi::c_int;

impl<A: Abi> Call<A> {
    #[inline(never)]
    pub fn decode_hook_handle<T: Encoded>(self, raw: impl Bits) -> Handle<T> {
        A::decode(raw)
    }

    #[inline(never)]
    pub fn decode_hook_rank(self, raw: c_int) -> i32 {
        A::VALUES.decode_rank(raw)
    }

    /// Every invalid tag becomes `i32::MIN`, so that none is taken for the core's `ANY_TAG`.
    #[inline(never)]
    pub fn decode_hook_tag(self, raw: c_int) -> i32 {
        match raw {
            0.. => raw,
            _ if raw == A::VALUES.any_tag => ANY_TAG,
            _ => i32::MIN,
        }
    }

    /// The array is empty if `start` is null or `count` is negative.
    ///
    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `start` with `count` handles.
    #[inline(never)]
    pub unsafe fn decode_hook_requests(self, start: *mut A::Handle, count: c_int) -> RequestArray {
        /// # Safety
        /// `start` is an array of more than `index` handles, which is writable if there is a
        /// `new_value`.
        unsafe fn access<A: Abi>(
            start: *mut u8,
            index: usize,
            new_value: Option<Handle<Request>>,
        ) -> Handle<Request> {
            // SAFETY: the caller's contract.
            unsafe {
                let element = start.cast::<A::Handle>().add(index);
                if let Some(request) = new_value {
                    element.write(A::encode(request));
                }
                A::decode(element.read())
            }
        }
        let count = if start.is_null() { 0 } else { count.try_into().unwrap_or(0) };
        // SAFETY: the caller's contract.
        unsafe { RequestArray::new(start.cast(), count, access::<A>) }
    }
}
