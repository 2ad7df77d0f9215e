! Fortran passes device arrays, and strided sections of them in every kind of call.
program arrays
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  interface
    function create_device_copy(data, bytes) bind(c)
      import
      integer(c_int) :: data(*)
      integer(c_size_t), value :: bytes
      type(c_ptr) :: create_device_copy
    end function
    subroutine check_device_copy(memory, expected, bytes) bind(c)
      import
      type(c_ptr), value :: memory
      integer(c_int) :: expected(*)
      integer(c_size_t), value :: bytes
    end subroutine
  end interface
  integer, parameter :: n = 1000
  integer(c_int) :: expected(2, n)
  integer(c_int), pointer, asynchronous :: grid(:, :)
  type(c_ptr) :: memory
  type(MPI_Request) :: requests(2)
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  expected = rank + 1
  memory = create_device_copy(expected, c_sizeof(expected))
  call c_f_pointer(memory, grid, [2, n])
  call MPI_Irecv(grid(2, :), n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(grid(1, :), n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  expected(2, :) = 2 - rank
  call check_device_copy(memory, expected, c_sizeof(expected))
  call MPI_Allreduce(MPI_IN_PLACE, grid, 2*n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  expected = 3
  call check_device_copy(memory, expected, c_sizeof(expected))
  call test_blocking_calls()
  call test_collectives()
  call test_disjoint_receives()
  call MPI_Finalize()
contains
  subroutine reset_grid()
    expected = get_values(rank)
    call MPI_Sendrecv(expected, 2*n, MPI_INTEGER, 0, 0, grid, 2*n, MPI_INTEGER, 0, 0, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE)
  end subroutine

  ! The ranks have equal values in some elements, which a transfer leaves unchanged.
  function get_values(owner)
    integer, intent(in) :: owner
    integer :: get_values(2, n), i
    get_values = reshape([(i + 70000*owner*mod(i*i, 7), i=1, 2*n)], [2, n])
  end function

  subroutine check_grid()
    call check_device_copy(memory, expected, c_sizeof(expected))
  end subroutine

  subroutine test_blocking_calls()
    integer :: other(2, n)
    other = get_values(1 - rank)
    call reset_grid()
    call MPI_Sendrecv(grid(1, :), n - 5, MPI_INTEGER, 1 - rank, 0, grid(2, n:1:-1), n, &
                      MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    expected(2, n:6:-1) = other(1, :n - 5)
    call check_grid()
    call reset_grid()
    call MPI_Sendrecv_replace(grid(:, 1:n:3), 2*334, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, &
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    expected(:, 1:n:3) = other(:, 1:n:3)
    call check_grid()
  end subroutine

  subroutine test_collectives()
    integer :: first(2, n), second(2, n), round
    first = get_values(0)
    second = get_values(1)
    call reset_grid()
    call MPI_Allreduce(MPI_IN_PLACE, grid(1, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    expected(1, :) = first(1, :) + second(1, :)
    call check_grid()
    call MPI_Ibcast(grid(2, :), n, MPI_INTEGER, 1, MPI_COMM_WORLD, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    expected(2, :) = second(2, :)
    call check_grid()
    call MPI_Allgather_init(grid(1, :), n/2, MPI_INTEGER, grid(2, :), n/2, MPI_INTEGER, &
                            MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
    do round = 1, 2
      call reset_grid()
      call MPI_Start(requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      expected(2, :) = [first(1, :n/2), second(1, :n/2)]
      call check_grid()
    end do
    call MPI_Request_free(requests(1))
  end subroutine

  ! A call leaves alone the elements of its section that another receives in the meantime.
  subroutine test_disjoint_receives()
    integer :: first(2, n)
    first = get_values(0)
    call reset_grid()
    call MPI_Ibcast(grid(2, :), n/2, MPI_INTEGER, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Bcast(grid(2, n/2 + 1:), n/2, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    expected(2, :) = first(2, :)
    call check_grid()
  end subroutine
end program
