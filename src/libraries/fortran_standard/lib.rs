//! Ferry's own Fortran library.

mod abi;
#[path = "../../fortran/shims/mod.rs"]
mod shims;
