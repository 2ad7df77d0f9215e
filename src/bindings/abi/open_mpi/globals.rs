//! The globals whose addresses are the predefined handles in C.
//!
//! The loader may move each into the executable, so they have Open MPI's sizes, and their addresses
//! are known only at run time. Their contents are never read, so a wild pointer is an error, not a
//! crash.

#![allow(non_upper_case_globals)]

use crate::abi::handles::HandleKind;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The alignment leaves the low bit of a handle free to tag those that are not addresses.
#[repr(C, align(8))]
struct Global<const SIZE: usize>([u8; SIZE]);

macro_rules! globals {
    ($($kind:ident, $size:literal: $($symbol:ident)*;)*) => {
        $($(
            #[unsafe(no_mangle)]
            static mut $symbol: Global<$size> = Global([0; _]);
        )*)*

        /// In the order of their numbers in Fortran.
        #[inline(always)]
        pub fn addresses(kind: HandleKind) -> &'static [*const u8] {
            match kind {
                $(HandleKind::$kind => const { &[$((&raw const $symbol).cast()),*] },)*
            }
        }
    };
}

globals! {
    Comm, 512: ompi_mpi_comm_world ompi_mpi_comm_self ompi_mpi_comm_null;
    Datatype, 512: ompi_mpi_datatype_null ompi_mpi_byte ompi_mpi_packed ompi_mpi_ub ompi_mpi_lb
        ompi_mpi_character ompi_mpi_logical ompi_mpi_integer ompi_mpi_integer1 ompi_mpi_integer2
        ompi_mpi_integer4 ompi_mpi_integer8 ompi_mpi_integer16 ompi_mpi_real ompi_mpi_real4
        ompi_mpi_real8 ompi_mpi_real16 ompi_mpi_dblprec ompi_mpi_cplex ompi_mpi_complex8
        ompi_mpi_complex16 ompi_mpi_complex32 ompi_mpi_dblcplex ompi_mpi_2real ompi_mpi_2dblprec
        ompi_mpi_2integer ompi_mpi_2cplex ompi_mpi_2dblcplex ompi_mpi_real2 ompi_mpi_logical1
        ompi_mpi_logical2 ompi_mpi_logical4 ompi_mpi_logical8 ompi_mpi_wchar ompi_mpi_char
        ompi_mpi_unsigned_char ompi_mpi_signed_char ompi_mpi_short ompi_mpi_unsigned_short
        ompi_mpi_int ompi_mpi_unsigned ompi_mpi_long ompi_mpi_unsigned_long ompi_mpi_long_long_int
        ompi_mpi_unsigned_long_long ompi_mpi_float ompi_mpi_double ompi_mpi_long_double
        ompi_mpi_float_int ompi_mpi_double_int ompi_mpi_longdbl_int ompi_mpi_long_int ompi_mpi_2int
        ompi_mpi_short_int ompi_mpi_cxx_bool ompi_mpi_cxx_cplex ompi_mpi_cxx_dblcplex
        ompi_mpi_cxx_ldblcplex ompi_mpi_int8_t ompi_mpi_uint8_t ompi_mpi_int16_t ompi_mpi_uint16_t
        ompi_mpi_int32_t ompi_mpi_uint32_t ompi_mpi_int64_t ompi_mpi_uint64_t ompi_mpi_aint
        ompi_mpi_offset ompi_mpi_c_bool ompi_mpi_c_float_complex ompi_mpi_c_double_complex
        ompi_mpi_c_long_double_complex ompi_mpi_count ompi_mpi_complex4 ompi_mpi_short_float
        ompi_mpi_c_short_float_complex ompi_mpi_cxx_sfltcplex ompi_mpi_c_complex ompi_mpi_ldblcplex;
    Errhandler, 1024: ompi_mpi_errhandler_null ompi_mpi_errors_are_fatal ompi_mpi_errors_return
        ompi_mpi_errors_abort;
    File, 1536: ompi_mpi_file_null;
    Group, 256: ompi_mpi_group_null ompi_mpi_group_empty;
    Info, 256: ompi_mpi_info_null ompi_mpi_info_env;
    Keyval, 0: ;
    Message, 256: ompi_message_null ompi_message_no_proc;
    Op, 2048: ompi_mpi_op_null ompi_mpi_op_max ompi_mpi_op_min ompi_mpi_op_sum ompi_mpi_op_prod
        ompi_mpi_op_land ompi_mpi_op_band ompi_mpi_op_lor ompi_mpi_op_bor ompi_mpi_op_lxor
        ompi_mpi_op_bxor ompi_mpi_op_maxloc ompi_mpi_op_minloc ompi_mpi_op_replace
        ompi_mpi_op_no_op;
    Request, 256: ompi_request_null;
    Session, 512: ompi_mpi_instance_null;
    Win, 512: ompi_mpi_win_null;
}

/// Caches the number last found for each 512 bytes of address space, which is the size of a
/// datatype.
static NUMBER_CACHE: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];

/// The number of the global at `address`.
#[inline(always)]
pub fn find_number(kind: HandleKind, address: usize) -> Option<usize> {
    let addresses = addresses(kind);
    if addresses.len() <= 4 {
        return addresses.iter().position(|global| global.addr() == address);
    }
    let cache_entry = &NUMBER_CACHE[address / 512 % NUMBER_CACHE.len()];
    let number = usize::from(cache_entry.load(Relaxed));
    if addresses.get(number).is_some_and(|global| global.addr() == address) {
        return Some(number);
    }
    search_and_cache(addresses, address, cache_entry)
}

#[cold]
#[inline(never)]
fn search_and_cache(
    addresses: &[*const u8],
    address: usize,
    cache_entry: &AtomicU8,
) -> Option<usize> {
    let number = addresses.iter().position(|global| global.addr() == address)?;
    cache_entry.store(number as u8, Relaxed);
    Some(number)
}
