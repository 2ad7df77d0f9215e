! The mpi_f08 module: handle types, optional ierror, statuses, pointers and callbacks.
!
! abi: all
! ranks: 3
module operations
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer, target :: buffer(100)
contains
  subroutine add(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    real, pointer :: left(:), right(:)
    call check(datatype == MPI_REAL, 'the datatype of a reduction')
    call c_f_pointer(invec, left, [len])
    call c_f_pointer(inoutvec, right, [len])
    right = left + right
  end subroutine

  logical function same_type(left, right)
    class(*), intent(in) :: left, right
    same_type = same_type_as(left, right)
  end function
end module

program use_mpi_f08
  use operations
  implicit none
  integer :: rank, ranks, provided, ierror, key, received(3), count, index, bytes
  integer(MPI_ADDRESS_KIND) :: value
  integer, pointer :: memory(:)
  real :: total
  logical :: flag
  type(c_ptr) :: address
  type(MPI_Comm) :: comm
  type(MPI_Op) :: op
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: status, statuses(2)
  character(len=MPI_MAX_PROCESSOR_NAME) :: host

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  ierror = -1
  call MPI_Comm_size(size=ranks, comm=MPI_COMM_WORLD, ierror=ierror)
  call check(ierror == MPI_SUCCESS .and. provided >= MPI_THREAD_FUNNELED, 'ierror')
  call MPI_Get_processor_name(host, count)
  call check(count > 0 .and. len_trim(host) == count, 'a string without ierror')

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 99_8)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Comm_get_attr(comm, key, value, flag)
  call check(flag .and. value == 99, 'MPI_COMM_DUP_FN')
  call check(comm /= MPI_COMM_WORLD .and. .not. comm == MPI_COMM_WORLD, 'comparisons')
  call check(same_type(comm, MPI_COMM_WORLD) .and. .not. same_type(comm, MPI_SUM), 'class(*)')

  requests(1) = MPI_REQUEST_NULL
  call MPI_Irecv(received, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests(2))
  call MPI_Send([rank, 8], 2, MPI_INTEGER, mod(rank + 1, ranks), 6, comm)
  call MPI_Waitany(2, requests, index, status)
  call MPI_F_sync_reg(received)
  call MPI_Get_count(status, MPI_INTEGER, count)
  call check(index == 2 .and. count == 2 .and. status%MPI_TAG == 6, 'a status')
  call check(status%MPI_SOURCE == received(1) .and. received(2) == 8, 'a message')
  call MPI_Testall(2, requests, flag, statuses)
  call check(flag .and. statuses(2)%MPI_SOURCE == MPI_ANY_SOURCE, 'an empty status')
  call MPI_Sendrecv_replace(received, 1, MPI_INTEGER, rank, 3, rank, 3, comm, MPI_STATUS_IGNORE)
  call check(MPI_STATUS_IGNORE%MPI_TAG == 0, 'MPI_STATUS_IGNORE')

  received = 10 * rank + [0, 1, 2]
  call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [MPI_DATATYPE_NULL], received, [1, 1, 1], [0, 4, 8], &
                     [MPI_INTEGER, MPI_INTEGER, MPI_INTEGER], comm)
  call check(all(received == rank + [0, 10, 20]), 'MPI_Alltoallw in place')
  call MPI_Op_create(add, .true., op)
  call MPI_Allreduce(1.5, total, 1, MPI_REAL, op, comm)
  call MPI_Sizeof(total, bytes)
  call check(total == 4.5 .and. bytes == 4, 'a reduction')

  call MPI_Alloc_mem(40_8, MPI_INFO_NULL, address)
  call c_f_pointer(address, memory, [10])
  memory = 1
  call MPI_Free_mem(memory)
  call MPI_Buffer_attach(buffer, 400)
  call MPI_Buffer_detach(address, bytes)
  call check(c_associated(address, c_loc(buffer)) .and. bytes == 400, 'MPI_Buffer_detach')

  call MPI_Comm_free(comm)
  call check(comm == MPI_COMM_NULL, 'a freed handle')
  call MPI_Finalize()
end program

include 'check.inc'
