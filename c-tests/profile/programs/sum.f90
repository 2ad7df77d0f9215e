program sum
  use mpi_f08
  implicit none
  integer :: values(8), round
  values = 0
  call MPI_Init()
  do round = 1, 4
    call MPI_Allreduce(MPI_IN_PLACE, values, 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end do
  call MPI_Finalize()
end program
