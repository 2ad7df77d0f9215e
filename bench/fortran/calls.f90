! What a call costs from C, and how much more from Fortran. One rank sends to itself, so that the
! difference is not lost in the noise between cores. mpif.h reaches the same code as "use mpi".
program calls
  use mpi
  implicit none
  character(len=*), parameter :: names(4) = [character(len=24) :: 'fortran-rank', &
    'fortran-send-recv', 'fortran-waitall', 'fortran-allreduce']
  integer, parameter :: calls_in_round(4) = [1, 2, 3, 1], rounds = 10000, trials = 100
  double precision :: best(3)
  integer :: row, trial, ierror
  external :: from_c, from_mpi, from_mpi_f08

  call MPI_Init(ierror)
  print '(a, t25, 3a14)', 'ns a call', 'C', 'use mpi', 'use mpi_f08'
  do row = 1, size(names)
    best = huge(best)
    do trial = 1, trials
      best(1) = min(best(1), measure_call_ns(from_c))
      best(2) = min(best(2), measure_call_ns(from_mpi))
      best(3) = min(best(3), measure_call_ns(from_mpi_f08))
    end do
    print '(a, f14.1, sp, 2f14.1)', names(row), best(1), best(2:) - best(1)
  end do
  call MPI_Finalize(ierror)
contains
  double precision function measure_call_ns(kernel)
    external :: kernel
    double precision :: start
    start = MPI_Wtime()
    call kernel(row, rounds)
    measure_call_ns = (MPI_Wtime() - start) * 1d9 / rounds / calls_in_round(row)
  end function
end program

subroutine from_mpi(row, rounds)
  use mpi
  implicit none
  integer :: requests(2)
  include 'kernels.inc'
end subroutine

subroutine from_mpi_f08(row, rounds)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  include 'kernels.inc'
end subroutine
