//! The fast conversions that `kinds.list` names.
//!
//! Each returns `None`, with no side effect, for an argument that is invalid or unsuitable. The
//! general entry point then reports the error or handles the call.

use crate::abi::Abi;
use crate::abi::handles::Bits;
use crate::call::Call;
use crate::numbers::is_peer;
use ferry_memory::Span;
use ferry_mpi::arguments::{ArgumentNames, BufferArguments, Statuses};
use ferry_mpi::collective::SharedFastPath;
use ferry_mpi::comm::Comm;
use ferry_mpi::point_to_point::fast_path::{Destination, Source};
use ferry_mpi::window::{Target, TargetLocation, Window};
use ferry_mpi::{ANY_SOURCE, ANY_TAG, Result};
use std::ffi::{c_int, c_void};

/// Fast paths report no argument errors, so no argument needs a name.
const UNNAMED_ARGUMENTS: &ArgumentNames =
    &ArgumentNames { buffer: "", count: "", displacements: "", datatype: "" };

/// The result of a fast path's core function. One that always applies has no `Option`, and one that
/// cannot fail has no `Result`.
pub trait FastPathResult<T> {
    fn into_fast_path_result(self) -> Option<Result<T>>;
}

impl FastPathResult<()> for () {
    #[inline(always)]
    fn into_fast_path_result(self) -> Option<Result<()>> {
        Some(Ok(()))
    }
}

impl<T> FastPathResult<T> for Result<T> {
    #[inline(always)]
    fn into_fast_path_result(self) -> Option<Result<T>> {
        Some(self)
    }
}

impl<T> FastPathResult<T> for Option<Result<T>> {
    #[inline(always)]
    fn into_fast_path_result(self) -> Self {
        self
    }
}

impl<A: Abi> Call<A> {
    /// # Safety
    /// As for [`ferry_mpi::arguments::Address::new`].
    #[inline(always)]
    pub unsafe fn decode_unnamed_buffer(
        self,
        start: *mut c_void,
        count: impl Into<i64>,
        datatype: A::Handle,
    ) -> BufferArguments {
        // SAFETY: the caller's contract.
        unsafe { self.decode_buffer(start, count, datatype, UNNAMED_ARGUMENTS) }
    }

    /// # Safety
    /// As for [`ferry_mpi::arguments::Address::new`].
    #[inline(always)]
    pub unsafe fn get_span(
        self,
        start: *mut c_void,
        count: impl Into<i64>,
        datatype: A::Handle,
    ) -> Option<Span> {
        // SAFETY: the caller's contract.
        unsafe { self.decode_unnamed_buffer(start, count, datatype) }.span(self.mpi)
    }

    #[inline(always)]
    pub fn try_decode_destination(
        self,
        dest: c_int,
        tag: c_int,
        comm: A::Handle,
    ) -> Option<Destination> {
        Comm::table(self.mpi).peek(
            A::decode(comm),
            #[inline(always)]
            |comm| (is_peer(dest, comm) && tag >= 0).then(|| Destination::new(comm, dest, tag)),
        )
    }

    #[inline(always)]
    pub fn try_decode_source(self, source: c_int, tag: c_int, comm: A::Handle) -> Option<Source> {
        let tag = if tag >= 0 { tag } else { (tag == A::VALUES.any_tag).then_some(ANY_TAG)? };
        Comm::table(self.mpi).peek(
            A::decode(comm),
            #[inline(always)]
            |comm| match is_peer(source, comm) {
                true => Some(Source::new(comm, source, tag)),
                false => {
                    (source == A::VALUES.any_source).then(|| Source::new(comm, ANY_SOURCE, tag))
                }
            },
        )
    }

    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `status`.
    #[inline(always)]
    pub unsafe fn try_decode_status(self, status: *mut A::Status) -> Option<impl Statuses> {
        let is_valid = !status.is_null() || status.cast() == A::VALUES.status_ignore;
        // SAFETY: the caller's contract.
        is_valid.then(|| unsafe { self.decode_status_array(status, 1, "") }.ok())?
    }

    #[inline(always)]
    pub fn get_shared_path(self, comm: A::Handle) -> Option<SharedFastPath> {
        SharedFastPath::try_new(self.mpi, A::decode(comm))
    }

    /// A local buffer, if it has the target's datatype.
    ///
    /// # Safety
    /// As for [`ferry_mpi::arguments::Address::new`].
    #[inline(always)]
    pub unsafe fn decode_matching_buffer(
        self,
        start: *mut c_void,
        count: impl Into<i64>,
        local_datatype: A::Handle,
        target: A::Handle,
    ) -> Option<BufferArguments> {
        // SAFETY: the caller's contract.
        (local_datatype.bits() == target.bits())
            .then_some(unsafe { self.decode_unnamed_buffer(start, count, target) })
    }

    #[inline(always)]
    pub fn try_on_window(
        self,
        win: A::Handle,
        operation: impl FnOnce(&Window) -> Option<()>,
    ) -> Option<Result<()>> {
        Window::table(self.mpi).peek(A::decode(win), operation).map(Ok)
    }
}

#[inline(always)]
pub fn decode_target_location(rank: c_int, displacement: isize) -> TargetLocation {
    TargetLocation { rank, displacement }
}

#[inline(always)]
pub fn decode_target<A: Abi>(
    rank: c_int,
    displacement: isize,
    count: impl Into<i64>,
    datatype: A::Handle,
) -> Target {
    let location = decode_target_location(rank, displacement);
    Target { location, count: count.into(), datatype: A::decode(datatype) }
}
