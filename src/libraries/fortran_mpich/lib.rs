//! The replacement for MPICH's Fortran library.

mod abi;
#[path = "../../fortran/shims/mod.rs"]
mod shims;
