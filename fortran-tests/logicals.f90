! Only a LOGICAL's lowest bit counts, as in Intel's compilers, where .NOT. 1 may be -2. mpif.h checks
! no types, so integers stand in for those values.
!
! abi: all
! portable: no
program logicals
  implicit none
  include 'mpif.h'
  integer, parameter :: true = -1, false = -2
  integer :: ierror, rank, grid, row, operation, key, copy, periods(2), sizes(2), coordinates(2)
  integer :: flag, values(40), results(40)
  integer(MPI_ADDRESS_KIND) :: attribute = 0
  external :: decline_copy
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)

  call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [false, true], false, grid, ierror)
  call MPI_Cart_get(grid, 2, sizes, periods, coordinates, ierror)
  call check(all(periods == [0, 1]), 'periods')
  call MPI_Cart_sub(grid, [false, true], row, ierror)
  call MPI_Comm_size(row, sizes(1), ierror)
  call check(sizes(1) == 1, 'remain_dims')
  call MPI_Op_create(decline_copy, false, operation, ierror)
  call MPI_Op_commutative(operation, flag, ierror)
  call check(flag == 0, 'commute')

  call MPI_Comm_create_keyval(decline_copy, MPI_COMM_NULL_DELETE_FN, key, attribute, ierror)
  call MPI_Comm_set_attr(row, key, attribute, ierror)
  call MPI_Comm_dup(row, copy, ierror)
  call MPI_Comm_get_attr(copy, key, attribute, flag, ierror)
  call check(flag == 0, 'the flag of a copy callback')

  values = reshape(merge([true, 1, false, false], [true, false, 1, 0], rank == 0), [40], pad=[false])
  call check_reduction(MPI_LAND, [1, 0, 0, 0], 'MPI_LAND')
  call check_reduction(MPI_LOR, [1, 1, 1, 0], 'MPI_LOR')
  call check_reduction(MPI_LXOR, [0, 1, 1, 0], 'MPI_LXOR')
  call MPI_Finalize(ierror)
contains
  subroutine check_reduction(reduction, expected, description)
    integer, intent(in) :: reduction, expected(4)
    character(*), intent(in) :: description
    call MPI_Allreduce(values, results, 40, MPI_LOGICAL, reduction, MPI_COMM_WORLD, ierror)
    call check(all(results(:4) == expected) .and. all(results(5:) == 0), description)
  end subroutine
end program

subroutine decline_copy(comm, key, extra_state, value, copy, flag, ierror)
  integer :: comm, key, flag, ierror
  integer(8) :: extra_state, value, copy
  flag = -2
  ierror = 0
end subroutine

include 'check.inc'
