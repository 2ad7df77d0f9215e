! Windows from Fortran: pointers to their memory, attributes, atomics, and an error handler.
!
! abi: all
module window_errors
  use mpi_f08
  use mpi_f08, only: MPI_Win, Handle => MPI_Win
  include 'error_handler.inc'
end module

program windows
  use, intrinsic :: iso_c_binding
  use window_errors
  implicit none
  type(MPI_Win) :: win
  type(MPI_Errhandler) :: handler
  type(MPI_Request) :: request
  type(c_ptr) :: base
  integer, pointer :: own(:), others(:)
  integer, asynchronous :: old, fetched(2)
  integer :: rank, unit, ierror
  integer(MPI_ADDRESS_KIND) :: bytes, value
  logical :: found
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)

  call MPI_Win_allocate_shared(8_8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win)
  call c_f_pointer(base, own, [2])
  own = [10, 20] + rank
  call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
  call MPI_Win_shared_query(win, 1 - rank, bytes, unit, base)
  call c_f_pointer(base, others, [2])
  call check(bytes == 8 .and. unit == 4 .and. all(others == [11, 21] - rank), 'a shared part')
  call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found)
  call check(found .and. value == MPI_WIN_FLAVOR_SHARED, 'the flavor')
  call MPI_Barrier(MPI_COMM_WORLD)

  call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win)
  call MPI_Fetch_and_op(5, old, MPI_INTEGER, 1 - rank, 0_8, MPI_SUM, win)
  call MPI_Compare_and_swap(7, 21 - rank, old, MPI_INTEGER, 1 - rank, 1_8, win)
  call MPI_Win_flush(1 - rank, win)
  call MPI_Rget(fetched, 2, MPI_INTEGER, 1 - rank, 0_8, 2, MPI_INTEGER, win, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Win_unlock(1 - rank, win)
  call check(all(fetched == [16 - rank, 7]), 'atomics')

  call MPI_Win_create_errhandler(record_error, handler)
  call MPI_Win_set_errhandler(win, handler)
  call MPI_Win_unlock(rank, win, ierror)
  call check(ierror /= MPI_SUCCESS .and. handler_code == ierror .and. handler_object == win, &
    'the handler')
  call MPI_Win_free(win)
  call check(win == MPI_WIN_NULL, 'a freed window')
  call MPI_Finalize()
end program

include 'check.inc'
