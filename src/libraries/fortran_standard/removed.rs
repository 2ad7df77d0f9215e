//! The C functions that MPI 3.0 removed. The standard ABI lacks them, and old Fortran calls them.

#![allow(non_snake_case)]

use crate::shims::c;
pub use crate::shims::c::{
    MPI_Comm_create_errhandler as MPI_Errhandler_create,
    MPI_Comm_get_errhandler as MPI_Errhandler_get, MPI_Comm_set_errhandler as MPI_Errhandler_set,
    MPI_Get_address as MPI_Address, MPI_Type_create_hindexed as MPI_Type_hindexed,
    MPI_Type_create_hvector as MPI_Type_hvector, MPI_Type_create_struct as MPI_Type_struct,
    PMPI_Comm_create_errhandler as PMPI_Errhandler_create,
    PMPI_Comm_get_errhandler as PMPI_Errhandler_get,
    PMPI_Comm_set_errhandler as PMPI_Errhandler_set, PMPI_Get_address as PMPI_Address,
    PMPI_Type_create_hindexed as PMPI_Type_hindexed, PMPI_Type_create_hvector as PMPI_Type_hvector,
    PMPI_Type_create_struct as PMPI_Type_struct,
};
use std::ffi::c_int;

macro_rules! bounds {
    ($($name:ident = $get_extent:ident, $select:expr;)*) => {$(
        pub unsafe extern "C" fn $name(datatype: usize, result: *mut isize) -> c_int {
            let (mut lb, mut extent) = (0, 0);
            // SAFETY: the shim passes a live `result`.
            unsafe {
                let code = c::$get_extent(datatype, &mut lb, &mut extent);
                *result = $select(lb, extent);
                code
            }
        }
    )*};
}

bounds! {
    MPI_Type_extent = MPI_Type_get_extent, |_, extent| extent;
    PMPI_Type_extent = PMPI_Type_get_extent, |_, extent| extent;
    MPI_Type_lb = MPI_Type_get_extent, |lb, _| lb;
    PMPI_Type_lb = PMPI_Type_get_extent, |lb, _| lb;
    MPI_Type_ub = MPI_Type_get_extent, isize::wrapping_add;
    PMPI_Type_ub = PMPI_Type_get_extent, isize::wrapping_add;
}
