module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_double, c_ptr
  use ferry_mpi_types
  implicit none
  private :: c_double, c_ptr

#include "mpi_f08_constants.inc"
#include "callbacks.inc"

! gfortran passes a temporary for a component section, such as cells(:)%id. A BIND(C) interface
! avoids that, but then gfortran 12 crashes on polymorphic buffers or passes a wrong address.
  logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .false.

! The library reads gfortran's array descriptors. Other compilers, and Open MPI's ABI, pass an address.
#if defined(__GFORTRAN__) && !defined(FERRY_ABI_openmpi)
  logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .true.
#include "mpi_f08ts_interfaces.inc"
#else
  logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .false.
#include "mpi_f08_interfaces.inc"
#endif

end module
