//! The constants and `MPI_Status` of each ABI, for the C and the Fortran libraries.

pub mod mpich;
pub mod open_mpi;
pub mod standard;

/// The types of handle, and attribute keys.
#[derive(Clone, Copy, PartialEq)]
pub enum HandleKind {
    Comm = 1,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Keyval,
    Message,
    Op,
    Request,
    Session,
    Win,
}
