! Passes each sentinel to MPI, and stops if one is treated as an ordinary variable. One of MPIF_H,
! USE_MPI and USE_MPI_F08 selects the interface.
#ifdef USE_MPI_F08
#define HANDLE(name) type(name)
#else
#define HANDLE(name) integer
#endif

subroutine check_sentinels() bind(C)
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer :: ierror, rank_count, source_count, destination_count
  integer, volatile :: value
  integer(MPI_ADDRESS_KIND) :: address
  logical :: is_weighted
  HANDLE(MPI_Comm) :: graph, children
  HANDLE(MPI_Request) :: requests(1)
  call MPI_Comm_size(MPI_COMM_WORLD, rank_count, ierror)

  value = 3
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (value /= 3 * rank_count) error stop 'CHECK FAILED: MPI_IN_PLACE'

  call MPI_Get_address(MPI_BOTTOM, address, ierror)
  if (address /= 0) error stop 'CHECK FAILED: MPI_BOTTOM'

  call MPI_Irecv(value, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, requests(1), ierror)
  call MPI_Send(rank_count, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, ierror)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
  if (any(transfer(MPI_STATUSES_IGNORE, [0]) /= 0)) error stop 'CHECK FAILED: MPI_STATUSES_IGNORE'
  call MPI_Recv(value, 1, MPI_INTEGER, MPI_PROC_NULL, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
  if (any(transfer(MPI_STATUS_IGNORE, [0]) /= 0)) error stop 'CHECK FAILED: MPI_STATUS_IGNORE'

  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, ierror)
  call MPI_Dist_graph_neighbors_count(graph, source_count, destination_count, is_weighted, ierror)
  if (is_weighted) error stop 'CHECK FAILED: MPI_UNWEIGHTED'

  ! The child fails if it gets an argument.
  MPI_ERRCODES_IGNORE(1) = 9
  call MPI_Comm_spawn('./loader', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                      MPI_ERRCODES_IGNORE, ierror)
  call MPI_Comm_disconnect(children, ierror)
  if (MPI_ERRCODES_IGNORE(1) /= 9) error stop 'CHECK FAILED: MPI_ERRCODES_IGNORE'
end subroutine
