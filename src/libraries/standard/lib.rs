//! The library for the MPI 5.0 standard ABI.

ferry_bindings::entry_points!(ferry_bindings::abi::Standard);
