//! The library for the Open MPI ABI.

mod variables;

ferry_bindings::entry_points!(ferry_bindings::abi::OpenMpi);
