! INTEGER_KIND is the kind of MPI's arguments, RANK_KIND that of one of them. One of MPIF_H,
! USE_MPI and USE_MPI_F08 selects the interface.
program integer_kind
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer, parameter :: k = INTEGER_KIND
  integer(RANK_KIND) :: rank
  integer(k) :: ierror, length
  logical(k) :: is_initialized
  integer :: values(2)
  character(MPI_MAX_OBJECT_NAME) :: name
  rank = -1
  call MPI_Init(ierror)
  call MPI_Initialized(is_initialized, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierror)
  values(rank + 1) = 2**40 + rank
  call MPI_Allgatherv(MPI_IN_PLACE, 0_k, MPI_INTEGER8, values, [1_k, 1_k], [0_k, 1_k], MPI_INTEGER8, &
                      MPI_COMM_WORLD, ierror)
  call MPI_Sendrecv_replace(values, 2_k, MPI_INTEGER8, 0_k, 0_k, 0_k, 0_k, MPI_COMM_SELF, &
                            MPI_STATUS_IGNORE, ierror)
  if (any(values /= 2**40 + [0, 1]) .or. .not. is_initialized .or. name /= 'MPI_COMM_WORLD') &
    error stop 'CHECK FAILED: wrong results'
  call MPI_Finalize(ierror)
end program
