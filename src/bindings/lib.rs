//! Runtime support for the generated entry points.
//!
//! `ferry-codegen` writes the entry points from the function table, and each crate of
//! `src/libraries` compiles them for one ABI. An entry point converts its arguments with the
//! helpers here, calls `ferry-mpi`, and writes the results back.
//!
//! # Pointer contract
//! A pointer argument is null, a sentinel, or valid for the access that the standard specifies for
//! that argument, for as long as the standard lets the library use it.

pub mod abi;
pub mod adapters;
mod buffers;
mod call;
pub mod direct;
pub mod fast_path;
mod files;
mod hook_arguments;
mod numbers;
mod objects;
mod pointers;
mod sessions;
mod statuses;
mod strings;
pub mod tool_interface;
mod windows;

/// The names that the table may use.
pub mod prelude {
    pub use super::buffers::make_argument_names;
    pub use super::call::{Call, CallPhase, try_lock_free};
    pub use super::fast_path::FastPathResult;
    pub use super::pointers::{ArgumentArray, ArgumentPointer};
    pub use super::strings::write_string_and_length;
    pub use super::{adapters, direct, fast_path, tool_interface};
    pub use crate::abi::handles::HandleKind;
    pub use crate::abi::status::Field;
    pub use crate::abi::values::AbiEnum;
    pub use crate::abi::{Abi, callbacks, file_callbacks};
    pub use ferry_mpi::attribute::Keyval;
    pub use ferry_mpi::collective::SharedFastPath;
    pub use ferry_mpi::comm::Comm;
    pub use ferry_mpi::datatype::Datatype;
    pub use ferry_mpi::datatype::contents::Width;
    pub use ferry_mpi::errhandler::Errhandler;
    pub use ferry_mpi::file::File;
    pub use ferry_mpi::group::Group;
    pub use ferry_mpi::info::Info;
    pub use ferry_mpi::op::Op;
    pub use ferry_mpi::request::completion;
    pub use ferry_mpi::session::Session;
    pub use ferry_mpi::tool::ToolError;
    pub use ferry_mpi::window::{Flush, Window};
    pub use ferry_mpi::*;
    pub use ferry_sys::heap::CheckedAllocator;
    pub use std::ffi::{c_char, c_int, c_void};
}

/// Includes the entry points that the crate's build script generated, for the ABI `$abi`.
#[macro_export]
macro_rules! entry_points {
    ($abi:ty) => {
        #[global_allocator]
        static HEAP: $crate::prelude::CheckedAllocator = $crate::prelude::CheckedAllocator;

        #[allow(
            unsafe_op_in_unsafe_fn,
            non_snake_case,
            unused_mut,
            unused_parens,
            unused_variables,
            clippy::all
        )]
        mod entry_points {
            use $crate::prelude::*;

            type A = $abi;
            type RawHandle = <A as Abi>::Handle;
            type RawStatus = <A as Abi>::Status;

            include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
        }
    };
}
