//! A file's view, with the name of its representation.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::ArgumentPointer;
use ferry_mpi::Result;
use ferry_mpi::datatype::Datatype;
use ferry_mpi::file;
use ferry_mpi::file::File;
use std::ffi::c_char;
use std::rc::Rc;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `datarep`.
pub unsafe fn get_file_view<A: Abi>(
    call: Call<A>,
    file: &Rc<File>,
    datarep: *mut c_char,
) -> Result<(i64, Rc<Datatype>, Rc<Datatype>)> {
    let (displacement, etype, filetype, name) = file::get_view(call.mpi, file)?;
    // SAFETY: the standard requires a buffer of `MPI_MAX_DATAREP_STRING` bytes.
    unsafe {
        call.write_string(
            &name,
            ArgumentPointer::new(datarep, "datarep")?,
            A::VALUES.max_datarep_string,
        )
    };
    Ok((displacement, etype, filetype))
}
