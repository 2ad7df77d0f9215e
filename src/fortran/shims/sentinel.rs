//! The Fortran variables that MPI identifies by their addresses.

#[derive(Clone, Copy, PartialEq)]
pub enum Sentinel {
    Bottom,
    InPlace,
    BufferAutomatic,
    StatusIgnore,
    StatusesIgnore,
    ErrcodesIgnore,
    Unweighted,
    WeightsEmpty,
    ArgvNull,
    ArgvsNull,
}
