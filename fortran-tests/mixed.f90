! Fortran and C (mixed.c) in one program: handles, statuses, attributes, and profiling wrappers.
!
! abi: all
! portable: no
program mixed
  use mpi
  implicit none
  integer :: comm, request, number, status(MPI_STATUS_SIZE), key, ierror
  integer(MPI_ADDRESS_KIND) :: value, address
  integer :: fortran_barriers
  common /profile/ fortran_barriers
  logical :: found
  integer, external :: c_get_send_count, c_get_barrier_count, c_is_status_ignore, c_read_integer
  integer(MPI_ADDRESS_KIND), external :: c_read_address
  call MPI_Init(ierror)

  call c_post_receive(MPI_COMM_SELF, MPI_INTEGER, comm, request)
  call MPI_Send(5, 1, MPI_INTEGER, 0, 12, comm, ierror)
  call MPI_Wait(request, status, ierror)
  call c_increment_tag(status)
  call MPI_Get_count(status, MPI_INTEGER, number, ierror)
  call check(status(MPI_TAG) == 13 .and. number == 1, 'handles and a status')
  call check(c_is_status_ignore(MPI_STATUS_IGNORE) == 1 .and. c_is_status_ignore(status) == 0, &
    'MPI_F_STATUS_IGNORE')

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8, ierror)
  call MPI_Comm_set_attr(comm, key, 2_8**40, ierror)
  call check(c_read_address(comm, key) == 2_8**40, 'C reads what Fortran set')
  call MPI_Attr_put(comm, key, -7, ierror)
  call check(c_read_integer(comm, key) == -7, 'C reads what MPI_ATTR_PUT set')
  call c_set_attribute(comm, key, number)
  call MPI_Comm_get_attr(comm, key, value, found, ierror)
  call MPI_Get_address(number, address, ierror)
  call check(found .and. value == address, 'Fortran reads what C set')

  call PMPI_Send(5, 1, MPI_INTEGER, MPI_PROC_NULL, 0, comm, ierror)
  call check(c_get_send_count() == 1, 'a wrapper in C sees MPI_SEND once, and not PMPI_SEND')
  fortran_barriers = 0
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call check(fortran_barriers == 1 .and. c_get_barrier_count() == 0, &
    'wrappers in both see a call once')
  call MPI_Finalize(ierror)
end program

subroutine MPI_Barrier(comm, ierror)
  integer :: comm, ierror, fortran_barriers
  common /profile/ fortran_barriers
  fortran_barriers = fortran_barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

include 'check.inc'
