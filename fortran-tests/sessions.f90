! A Fortran program with no MPI_Init: process sets, a session's handler, and partitions.
!
! portable: no
module session_errors
  use mpi_f08
  use mpi_f08, only: MPI_Session, Handle => MPI_Session
  include 'error_handler.inc'
end module

program sessions
  use session_errors
  implicit none
  type(MPI_Session) :: session
  type(MPI_Errhandler) :: handler
  type(MPI_Group) :: group
  type(MPI_Comm) :: comm
  type(MPI_Request) :: request
  character(80) :: name
  integer, asynchronous :: numbers(4)
  integer :: length, rank, ierror
  logical :: arrived

  call MPI_Session_create_errhandler(record_error, handler)
  call MPI_Session_init(MPI_INFO_NULL, handler, session)
  length = 0
  name = 'untouched'
  call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
  call check(length == len('mpi://WORLD') .and. name == 'untouched', 'the length of a name')
  call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
  call check(name == 'mpi://WORLD', 'a name')
  call MPI_Group_from_session_pset(session, 'mpi://NOBODY', group, ierror)
  call check(ierror /= MPI_SUCCESS .and. handler_code == ierror, 'an unknown process set')
  call check(handler_object%MPI_VAL == session%MPI_VAL, 'the handler receives the session')
  call MPI_Group_from_session_pset(session, name, group)
  call MPI_Comm_create_from_group(group, 'tag', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm)
  call MPI_Comm_rank(comm, rank)

  if (rank == 0) then
    numbers = [1, 2, 3, 4]
    call MPI_Psend_init(numbers, 2, 2_8, MPI_INTEGER, 1, 0, comm, MPI_INFO_NULL, request)
    call MPI_Start(request)
    call MPI_Pready_list(1, [1], request)
    call MPI_Barrier(comm)
    call MPI_Pready(0, request)
  else
    numbers = 0
    call MPI_Precv_init(numbers, 2, 2_8, MPI_INTEGER, 0, 0, comm, MPI_INFO_NULL, request)
    call MPI_Start(request)
    do
      call MPI_Parrived(request, 1, arrived)
      if (arrived) exit
    end do
    call check(all(numbers == [0, 0, 3, 4]), 'partitions count from 0')
    call MPI_Barrier(comm)
  end if
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call check(all(numbers == [1, 2, 3, 4]), 'all partitions')
  call MPI_Request_free(request)
  call MPI_Session_finalize(session)
end program

include 'check.inc'
