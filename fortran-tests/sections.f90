! Strided array sections in mpi_f08, in blocking, nonblocking and persistent calls. Each result is
! compared with the same assignment in Fortran, over the whole array.
!
! abi: standard mpich
! ranks: 3
! portable: no
program sections
  use mpi_f08
  implicit none
  integer, parameter :: n = 12
  integer, asynchronous :: from(n, n, n), to(n, n, n)
  integer :: expected(n, n, n), rank, ranks, i
  type(MPI_Request) :: requests(2)
  type(MPI_Comm), parameter :: self = MPI_COMM_SELF, world = MPI_COMM_WORLD
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  from = reshape([(i, i=1, n**3)], shape(from))
  call test_every_count()
  call test_other_datatypes()
  call test_immediate_completion()
  call test_collectives()
  call test_persistent()
  call test_invalid_sections()
  call MPI_Finalize()
contains
  subroutine reset_arrays()
    to = -1
    expected = -1
  end subroutine

  ! A count may end anywhere in a row or a plane, and a stride may be negative.
  subroutine test_every_count()
    integer :: count, packed(60), received
    type(MPI_Status) :: statuses(2)
    do count = 0, 60
      call reset_arrays()
      call MPI_Irecv(to(2:6, 12:1:-3, 3:9:3), 60, MPI_INTEGER, 0, 0, self, requests(1))
      call MPI_Isend(from(11:1:-4, 1:9:2, 2:5), count, MPI_INTEGER, 0, 0, self, requests(2))
      call MPI_Waitall(2, requests, statuses)
      call MPI_Get_count(statuses(1), MPI_INTEGER, received)
      packed = reshape(from(11:1:-4, 1:9:2, 2:5), [60])
      packed(count + 1:) = -1
      expected(2:6, 12:1:-3, 3:9:3) = reshape(packed, [5, 4, 3])
      call check(all(to == expected) .and. received == count, 'a part of a section')
    end do
  end subroutine

  subroutine test_other_datatypes()
    type(MPI_Datatype) :: alternate
    logical :: done
    call reset_arrays()
    call MPI_Irecv(to(1, :, 1), 4_MPI_COUNT_KIND * n, MPI_BYTE, 0, 0, self, requests(1))
    call MPI_Send(from(:, 2, 2), 4 * n, MPI_BYTE, 0, 0, self)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    expected(1, :, 1) = from(:, 2, 2)
    call check(all(to == expected), 'a datatype smaller than an element')

    call MPI_Sendrecv(from(:, 3:3, 5:5), n, MPI_INTEGER, 0, 0, to(:, 7:7, 9:9), n, MPI_INTEGER, 0, 0, &
                      self, MPI_STATUS_IGNORE)
    expected(:, 7, 9) = from(:, 3, 5)
    call check(all(to == expected), 'a contiguous section')

    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    call MPI_Irecv(to(2, :, 2), 1, alternate, 0, 0, self, requests(1))
    call MPI_Test(requests(1), done, MPI_STATUS_IGNORE)
    call MPI_Isend(from(3, 3, :), 1, alternate, 0, 0, self, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    expected(2, 1:5:2, 2) = from(3, 3, 1:5:2)
    call check(all(to == expected) .and. .not. done, 'a datatype that spans elements')
  end subroutine

  ! Requests that are complete when their calls return may have one and the same handle.
  subroutine test_immediate_completion()
    type(MPI_Datatype) :: pair
    type(MPI_Win) :: win
    call reset_arrays()
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    call MPI_Win_create(from, 4_MPI_ADDRESS_KIND * size(from), 4, MPI_INFO_NULL, self, win)
    call MPI_Win_lock_all(0, win)
    do i = 1, 2
      call MPI_Rget(to(i, :, 1), 1, pair, 0, int(i, MPI_ADDRESS_KIND), 1, pair, win, requests(i))
      expected(i, 1:2, 1) = from(i + 1:i + 2, 1, 1)
    end do
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(to == expected), 'two requests that work on copies')
    call MPI_Win_unlock_all(win)
    call MPI_Win_free(win)
  end subroutine

  subroutine test_collectives()
    integer :: index
    call reset_arrays()
    call MPI_Iallreduce(from(1, :, 1), to(::2, 1:2, 1), n, MPI_INTEGER, MPI_SUM, world, requests(1))
    call MPI_Iallgather(from(1, 1, 1:2), 2, MPI_INTEGER, to(3, 1:6, 3), 2, MPI_INTEGER, world, &
                        requests(2))
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE)
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE)
    expected(::2, 1:2, 1) = ranks * reshape(from(1, :, 1), [6, 2])
    expected(3, 1:6, 3) = [(from(1, 1, 1:2), i=1, ranks)]
    call check(all(to == expected), 'nonblocking collectives')
    call MPI_Allreduce(MPI_IN_PLACE, to(3, 1:6, 3), 5, MPI_INTEGER, MPI_SUM, world)
    expected(3, 1:5, 3) = ranks * expected(3, 1:5, 3)
    call check(all(to == expected), 'a blocking collective')
  end subroutine

  subroutine test_persistent()
    integer :: round
    call reset_arrays()
    call MPI_Allreduce_init(from(4, :, 4), to(5, :, 5), n, MPI_INTEGER, MPI_SUM, world, &
                            MPI_INFO_NULL, requests(1))
    do round = 1, 3
      from(4, :, 4) = round
      call MPI_Start(requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      expected(5, :, 5) = round * ranks
      call check(all(to == expected), 'a persistent collective')
    end do
    call reset_arrays()
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call MPI_Request_free(requests(1))
    call check(all(to == expected), 'an inactive request')
  end subroutine

  subroutine test_invalid_sections()
    character(len=MPI_MAX_ERROR_STRING) :: text
    integer :: code, class, length
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Irecv(to(1, :, 1), n + 1, MPI_INTEGER, rank, 0, world, requests(1), code)
    call MPI_Error_class(code, class)
    call MPI_Error_string(code, text, length)
    call check(class == MPI_ERR_COUNT .and. index(text, 'array section') > 0, 'too long a count')
    call MPI_Buffer_attach(to(1, :, :), 400, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'a section to keep')
  end subroutine
end program

include 'check.inc'
