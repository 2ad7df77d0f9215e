! What the mpi and mpi_f08 modules share: the handle and status types, and MPI_Sizeof.
module ferry_mpi_types
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

  type, bind(C) :: MPI_Status
#include "status_fields.inc"
  end type

#include "handle_types.inc"
#include "sizeof.inc"

contains

#include "handle_comparisons.inc"

end module
