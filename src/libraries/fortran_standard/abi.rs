//! Fortran on the standard ABI, as Ferry's `mpif.h` and modules declare it.

#[allow(dead_code)]
pub use ferry_constants::standard as constants;
#[path = "removed.rs"]
pub mod removed;

use crate::shims::Reference;
use crate::shims::handles::{Conversions, HandleKind};
use crate::shims::sentinels::Sentinel;
pub use constants::{MPI_BUFFER_AUTOMATIC, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use std::sync::atomic::AtomicPtr;

pub type RawHandle = usize;

/// A predefined attribute key's value in Fortran minus its value in C.
pub const KEY_OFFSET: i32 = 0;

/// A handle has the same value in C and in Fortran.
#[inline(always)]
pub fn conversions(_: HandleKind) -> Option<Conversions> {
    None
}

crate::define_sentinels! {
    include_str!("sentinels.s");
    Bottom: ferry_bottom_ + 0, ferry_bottom_;
    InPlace: ferry_in_place_ + 0, ferry_in_place_;
    BufferAutomatic: ferry_buffer_automatic_ + 0, ferry_buffer_automatic_;
    StatusIgnore: ferry_status_ignore_ + 0, ferry_f08_status_ignore_;
    StatusesIgnore: ferry_statuses_ignore_ + 0, ferry_f08_statuses_ignore_;
    ErrcodesIgnore: ferry_errcodes_ignore_ + 0, ferry_errcodes_ignore_;
    Unweighted: ferry_unweighted_ + 0, ferry_unweighted_;
    WeightsEmpty: ferry_weights_empty_ + 0, ferry_weights_empty_;
    ArgvNull: ferry_argv_null_ + 0, ferry_argv_null_;
    ArgvsNull: ferry_argvs_null_ + 0, ferry_argvs_null_;
}

// For C code that Fortran passes statuses to. The standard ABI's own library has none of these.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicPtr<()> = make_sentinel_pointer(Sentinel::StatusIgnore, 0);
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicPtr<()> = make_sentinel_pointer(Sentinel::StatusesIgnore, 0);
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: AtomicPtr<()> = make_sentinel_pointer(Sentinel::StatusIgnore, 1);
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: AtomicPtr<()> = make_sentinel_pointer(Sentinel::StatusesIgnore, 1);

const fn make_sentinel_pointer(sentinel: Sentinel, interface_index: usize) -> AtomicPtr<()> {
    AtomicPtr::new(addresses(sentinel)[interface_index].cast())
}
