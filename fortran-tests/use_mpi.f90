! The mpi module: strings, logicals, sentinels, arrays of handles and each kind of callback.
!
! abi: all
! ranks: 3
module callbacks
  use mpi
  implicit none
  integer :: last_comm = 0, last_code = 0
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine add_state(comm, key, state, old, new, flag, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: flag
    last_comm = comm
    new = old + state
    flag = key /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine record_deletion(comm, key, value, state, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value - state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine append_digit(left, right, length, datatype)
    integer :: length, datatype, left(length), right(length)
    call check(datatype == MPI_INTEGER, 'the datatype of a reduction')
    right = left * 10**(1 + int(log10(real(right)))) + right
  end subroutine

  subroutine record_error(comm, code)
    integer :: comm, code
    last_comm = comm
    last_code = code
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    deleted = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    last_code = merge(1, 2, complete)
    ierror = MPI_SUCCESS
  end subroutine
end module

program use_mpi
  use mpi
  use callbacks
  implicit none
  integer :: rank, ranks, ierror
  call MPI_Init(ierror)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call test_strings()
  call test_topologies()
  call test_absolute_addresses()
  call test_many_requests()
  call test_memory()
  call test_attributes()
  call test_other_callbacks()
  call MPI_Finalize(ierror)
contains
  subroutine test_strings()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: value
    character(len=3) :: short(2)
    integer :: length, info
    logical :: found
    call MPI_Comm_set_name(MPI_COMM_WORLD, ' a name   ', ierror)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierror)
    call check(name == ' a name' .and. length == 7, 'a name')
    short = 'xxx'
    call MPI_Comm_get_name(MPI_COMM_WORLD, short(1), length, ierror)
    call check(short(1) == ' a ' .and. short(2) == 'xxx', 'a short variable')
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  key ', '  a b  ', ierror)
    call MPI_Info_get(info, 'key', len(value), value, found, ierror)
    call check(found .and. value == 'a b', 'blanks around an info value')
    call MPI_Info_get(info, 'other', len(value), value, found, ierror)
    call check(.not. found .and. value == 'a b', 'a missing key')
    call MPI_Info_free(info, ierror)
  end subroutine

  subroutine test_topologies()
    integer :: ring, graph, dims(1), coords(1), received(2), sources, destinations
    logical :: periods(1), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, ierror)
    call MPI_Cart_get(ring, 1, dims, periods, coords, ierror)
    call check(periods(1) .eqv. .true., 'periods')
    call MPI_Neighbor_alltoallw([rank], [1, 1], [0_8, 0_8], [MPI_INTEGER, MPI_INTEGER], &
                                received, [1, 1], [0_8, 4_8], [MPI_INTEGER, MPI_INTEGER], ring, &
                                ierror)
    call check(all(received == modulo([rank - 1, rank + 1], ranks)), 'MPI_Neighbor_alltoallw')
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, ierror)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, ierror)
    call check(.not. weighted, 'MPI_UNWEIGHTED')
  end subroutine

  subroutine test_absolute_addresses()
    integer, volatile :: number
    double precision, volatile :: fraction
    integer(MPI_ADDRESS_KIND) :: addresses(2), found(2)
    integer :: both, integers(3), types(3)
    call MPI_Get_address(number, addresses(1), ierror)
    call MPI_Get_address(fraction, addresses(2), ierror)
    call check(MPI_Aint_diff(MPI_Aint_add(addresses(1), 5_8), addresses(1)) == 5, 'MPI_Aint_add')
    call MPI_Type_create_struct(2, [1, 1], addresses, [MPI_INTEGER, MPI_REAL8], both, ierror)
    call MPI_Type_commit(both, ierror)
    number = rank + 5
    fraction = rank + 0.5d0
    call MPI_Bcast(MPI_BOTTOM, 1, both, 1, MPI_COMM_WORLD, ierror)
    call check(number == 6 .and. fraction == 1.5d0, 'MPI_BOTTOM')
    types = -7
    call MPI_Type_get_contents(both, 3, 2, 3, integers, found, types, ierror)
    call check(all(types == [MPI_INTEGER, MPI_REAL8, -7]), 'MPI_Type_get_contents')
  end subroutine

  subroutine test_many_requests()
    integer, parameter :: n = 300
    integer :: requests(2 * n), statuses(MPI_STATUS_SIZE, 2 * n), sent(n), received(n), i
    do i = 1, n
      sent(i) = -i
      call MPI_Irecv(received(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), ierror)
      call MPI_Isend(sent(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(n + i), ierror)
    end do
    call MPI_Waitall(2 * n, requests, statuses, ierror)
    call MPI_F_sync_reg(received)
    call check(all(received == sent) .and. all(statuses(MPI_TAG, :n) == -sent), 'MPI_Waitall')
    call check(all(requests == MPI_REQUEST_NULL), 'completed requests')
  end subroutine

  subroutine test_memory()
    integer(MPI_ADDRESS_KIND) :: address
    integer :: sizes(3), buffer(200), length
    complex :: pairs(3)
    call MPI_Sizeof(1_2, sizes(1), ierror)
    call MPI_Sizeof(1.0d0, sizes(2), ierror)
    call MPI_Sizeof(pairs, sizes(3), ierror)
    call check(all(sizes == [2, 8, 8]), 'MPI_Sizeof')
    address = 0
    call MPI_Alloc_mem(64_8, MPI_INFO_NULL, address, ierror)
    call check(address /= 0, 'MPI_Alloc_mem')
    call MPI_Buffer_attach(buffer, 800, ierror)
    buffer(1) = 11
    call MPI_Buffer_detach(buffer, length, ierror)
    call check(length == 800 .and. buffer(1) == 11, 'MPI_Buffer_detach')
  end subroutine

  subroutine test_attributes()
    integer(MPI_ADDRESS_KIND), parameter :: big = 2_8**40
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key, copy
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
    call check(found .and. value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB')
    call MPI_Comm_create_keyval(add_state, record_deletion, key, rank + 3_8, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, big, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
    call MPI_Comm_get_attr(copy, key, value, found, ierror)
    call check(found .and. value == big + rank + 3 .and. last_comm == MPI_COMM_WORLD, 'a copy')
    call MPI_Comm_free_keyval(key, ierror)
    call MPI_Comm_free(copy, ierror)
    call check(deleted == big .and. key == MPI_KEYVAL_INVALID, 'a deletion')
  end subroutine

  subroutine test_other_callbacks()
    integer :: op, digits, handler, comm, class, request, status(MPI_STATUS_SIZE), count
    call MPI_Op_create(append_digit, .false., op, ierror)
    call MPI_Allreduce(rank + 1, digits, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
    call check(digits == 123, 'a reduction in rank order')

    call MPI_Comm_dup(MPI_COMM_SELF, comm, ierror)
    call MPI_Comm_create_errhandler(record_error, handler, ierror)
    call MPI_Comm_set_errhandler(comm, handler, ierror)
    call MPI_Send(digits, 1, MPI_INTEGER, 5, 0, comm, ierror)
    call check(last_comm == comm .and. last_code == ierror, 'an error handler')
    call MPI_Error_class(last_code, class, ierror)
    call check(class == MPI_ERR_RANK, 'the class of an error')

    call MPI_Grequest_start(query, release, cancel, rank + 20_8, request, ierror)
    call MPI_Cancel(request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    call check(status(MPI_TAG) == rank + 20 .and. count == 3, 'the query callback')
    call check(last_code == 2 .and. deleted == rank + 20, 'the cancel and free callbacks')
  end subroutine
end program

include 'check.inc'
