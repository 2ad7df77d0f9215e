//! The replacement for Open MPI's Fortran libraries.

mod abi;
#[path = "../../fortran/shims/mod.rs"]
mod shims;
