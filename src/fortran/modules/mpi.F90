module mpi
  use, intrinsic :: iso_c_binding, only: c_double, c_ptr
  use ferry_mpi_types
  implicit none
  private :: c_double, c_ptr

#include "mpi_constants.inc"
#include "mpi_interfaces.inc"

end module
