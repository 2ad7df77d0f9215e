! As mismatch.c, with the calls on the same lines.
program mismatch
  use mpi_f08
  implicit none
  integer :: rank, rank_count, source, value = 0

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, rank_count)

  if (rank > 0) call MPI_Send(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD)
  do source = 1, merge(rank_count - 1, 0, rank == 0)
    call MPI_Recv(value, 1, MPI_REAL, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end do
  call MPI_Finalize()
end program
