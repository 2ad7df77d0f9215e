program hello
  use mpi_f08
  implicit none
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length, ranks
  call MPI_Init()
  call MPI_Get_library_version(version, length)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  print '(a, 1x, i0)', version(1:5), ranks
  call MPI_Finalize()
end program
