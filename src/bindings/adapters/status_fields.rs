//! A status's public fields, and its copies for Fortran.

use crate::abi::Abi;
use crate::abi::status::{Field, RawStatus};
use crate::call::Call;
use crate::pointers::ArgumentPointer;
use ferry_mpi::Result;
use std::ffi::c_int;

pub fn get_status_field<A: Abi>(
    _: Call<A>,
    field: Field,
    status: ArgumentPointer<A::Status>,
) -> Result<c_int> {
    Ok(*status.get().field(field))
}

pub fn set_status_field<A: Abi>(
    _: Call<A>,
    field: Field,
    status: ArgumentPointer<A::Status>,
    value: c_int,
) -> Result<()> {
    let mut raw = status.get();
    *raw.field(field) = value;
    status.set(raw);
    Ok(())
}

/// A status has the same layout in C and in both of Fortran's forms.
pub fn copy_status<A: Abi>(
    _: Call<A>,
    from: ArgumentPointer<A::Status>,
    to: ArgumentPointer<A::Status>,
) -> Result<()> {
    to.set(from.get());
    Ok(())
}
