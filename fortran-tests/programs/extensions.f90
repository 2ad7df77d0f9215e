! The vendors' MPIX_ procedures: one with a result, and one that raises an error.
program extensions
  use mpi
  implicit none
  integer :: rank, flag, error_class, ierror
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  flag = 5 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, ierror)
  if (flag /= 4 .or. ierror /= MPI_SUCCESS) error stop 'MPIX_Comm_agree'
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
  call MPIX_Comm_revoke(MPI_COMM_WORLD, ierror)
  call MPI_Error_class(ierror, error_class, flag)
  if (error_class /= MPI_ERR_UNSUPPORTED_OPERATION) error stop 'MPIX_Comm_revoke'
  call MPI_Finalize(ierror)
end program
