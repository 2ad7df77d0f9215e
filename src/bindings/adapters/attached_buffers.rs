//! The buffers of buffered sends.

use crate::abi::Abi;
use crate::call::Call;
use ferry_mpi::Result;
use ferry_mpi::point_to_point::buffered;
use ferry_mpi::point_to_point::buffered::{BufferOwner, BufferSpace};
use std::ffi::c_void;

/// # Safety
/// `buffer` is `MPI_BUFFER_AUTOMATIC`, or valid for writes of `size` bytes until it is detached.
pub unsafe fn attach_buffer<A: Abi>(
    call: Call<A>,
    holder: impl BufferOwner,
    buffer: *mut c_void,
    size: usize,
) -> Result<()> {
    let space = match buffer == A::VALUES.buffer_automatic {
        true => BufferSpace::Automatic,
        false => BufferSpace::At { address: buffer.cast(), size },
    };
    buffered::attach(call.mpi, holder, space)
}

pub fn detach_buffer<A: Abi>(
    call: Call<A>,
    holder: impl BufferOwner,
) -> Result<(*mut c_void, usize)> {
    Ok(match buffered::detach(call.mpi, holder)? {
        BufferSpace::Automatic => (A::VALUES.buffer_automatic, 0),
        BufferSpace::At { address, size } => (address.cast(), size),
    })
}
