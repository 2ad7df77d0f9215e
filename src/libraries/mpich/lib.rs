//! The library for the MPICH ABI.

mod variables;

ferry_bindings::entry_points!(ferry_bindings::abi::Mpich);
