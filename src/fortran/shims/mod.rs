//! Runtime support for the generated Fortran entry points. Each library's crate compiles this with
//! its own `abi` module.
//!
//! An entry point converts its arguments and calls the C library, through its exported names
//! alone. So this code holds no second copy of the core, and C and Fortran share every object.
//!
//! # Reference contract
//! A [`Reference`] is a sentinel, or points to the Fortran type that the standard specifies for
//! that argument. An array or a string has the length that is passed with it.

mod attributes;
mod callbacks;
#[allow(dead_code, reason = "Open MPI's applications pass no descriptors")]
mod descriptor;
mod device_sections;
#[allow(dead_code, reason = "some are for the vendors' libraries only")]
mod extras;
pub mod handles;
mod lengths;
mod logicals;
mod numbers;
#[allow(dead_code, reason = "Open MPI's applications pass no descriptors")]
mod section_types;
#[allow(dead_code, reason = "Open MPI's applications pass no descriptors")]
mod sections;
mod sentinel;
mod sentinel_copies;
pub mod sentinels;
mod staging;
mod strings;
mod thunks;
#[allow(dead_code, reason = "Open MPI's applications pass no descriptors")]
mod type_map;

use std::ffi::c_void;

/// Fortran passes every argument by reference.
pub type Reference = *mut c_void;

// Callbacks and attributes read an `INTEGER` from the start of something wider.
const _: () = assert!(cfg!(target_endian = "little"));

/// The C library's functions.
#[allow(dead_code)]
pub mod c {
    use crate::abi::{RawHandle, constants::MPI_Status as RawStatus};
    use std::ffi::{c_char, c_int, c_void};

    include!(concat!(env!("OUT_DIR"), "/c.rs"));
}

#[allow(non_snake_case, non_upper_case_globals, unsafe_op_in_unsafe_fn, unused, clippy::all)]
mod entry_points {
    use super::handles::HandleKind;
    use super::*;
    use crate::abi::{self, RawHandle, constants::MPI_Status as RawStatus};
    use std::ffi::{c_char, c_int};
    use std::ptr::null_mut;

    include!(concat!(env!("OUT_DIR"), "/shims.rs"));
}
