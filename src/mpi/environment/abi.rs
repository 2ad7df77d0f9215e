//! The `MPI_Abi_*` calls. The version differs by ABI, so that call is not here.
//!
//! Ferry's Fortran types are fixed at the common compiler defaults. The standard requires such a
//! library to report them, and to reject attempts to set them.

use crate::info::Info;
use crate::{Class, Error, Mpi, Result};
use std::rc::Rc;

const FORTRAN_SIZES: [(&str, usize); 4] =
    [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];

const SIZED_FORTRAN_TYPES: [(&str, &[usize]); 4] = [
    ("logical", &[1, 2, 4, 8, 16]),
    ("integer", &[1, 2, 4, 8, 16]),
    ("real", &[2, 4, 8, 16]),
    ("complex", &[4, 8, 16, 32]),
];

fn create_sizes_info(sizes: &[(&str, usize)]) -> Rc<Info> {
    Info::from_entries(sizes.iter().map(|(name, size)| (format!("mpi_{name}_size"), size)))
}

pub fn get_info(_: &Mpi) -> Result<Rc<Info>> {
    let (aint_size, count_size) = (size_of::<isize>(), size_of::<i64>());
    Ok(create_sizes_info(&[("aint", aint_size), ("count", count_size), ("offset", count_size)]))
}

pub fn get_fortran_info(_: &Mpi) -> Result<Rc<Info>> {
    let info = create_sizes_info(&FORTRAN_SIZES);
    for (name, sizes) in SIZED_FORTRAN_TYPES {
        for size in sizes {
            info.insert(format_args!("mpi_{name}{size}_supported"), true);
        }
    }
    info.insert("mpi_double_complex_supported", true);
    Ok(info)
}

/// The bytes of `.TRUE.` and of `.FALSE.`, and that they are set.
pub fn get_fortran_booleans(_: &Mpi, logical_size: i32) -> Result<(Vec<u8>, Vec<u8>, bool)> {
    if ![1, 2, 4, 8, 16].contains(&logical_size) {
        let rule = "a LOGICAL has 1, 2, 4, 8 or 16 bytes";
        return Err(Error::argument(Class::Arg, "logical_size", logical_size, rule));
    }
    let zero = vec![0; logical_size as usize];
    let mut one = zero.clone();
    one[if cfg!(target_endian = "little") { 0 } else { zero.len() - 1 }] = 1;
    Ok((one, zero, true))
}

pub fn set_fortran_info(_: &Mpi, _info: &Rc<Info>) -> Result<()> {
    let message = "the Fortran types are already set: MPI_Abi_get_fortran_info lists them";
    Err(Error::new(Class::Abi, message))
}

pub fn set_fortran_booleans(_: &Mpi) -> Result<()> {
    Err(Error::new(Class::Abi, "the Fortran booleans are already set: .TRUE. is 1, .FALSE. is 0"))
}
