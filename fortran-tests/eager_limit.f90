! From a user's report: finds the eager limit by timing MPI_Send to a receiver that is busy outside
! MPI. A send that takes all of that time waited for the receive. The first argument is the limit
! that was set, and the second the receiver's busy time in seconds.
!
! abi: standard
! portable: no
! variant: FERRY_TRANSPORTS=shm FERRY_SHM_EAGER_LIMIT=5000 -- 5000 0.03
! variant: FERRY_TRANSPORTS=tcp --mca btl_tcp_eager_limit 70001 -- 70001 0.03
program eager_limit
  implicit none
  include 'mpif.h'
  integer, parameter :: max_bytes = 2**18
  character :: message(max_bytes) = 'x'
  integer :: rank, expected, eager, waits, bytes, ierror
  double precision :: busy_seconds
  character(len=16) :: argument

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call get_command_argument(1, argument)
  read (argument, *) expected
  call get_command_argument(2, argument)
  read (argument, *) busy_seconds

  ! A loaded machine can make any send slow, but cannot make a blocked send fast. So the size that
  ! seemed to wait is tried again with a far longer busy time, and the search continues if it did
  ! not.
  eager = 0
  do
    waits = max_bytes + 1
    do while (waits - eager > 1)
      bytes = (eager + waits) / 2
      if (is_eager(bytes, busy_seconds)) then
        eager = bytes
      else
        waits = bytes
      end if
    end do
    if (eager == max_bytes) exit
    if (.not. is_eager(waits, 50 * busy_seconds)) exit
    eager = waits
    busy_seconds = 2 * busy_seconds
  end do
  if (rank == 0) print '(a, i0, a)', 'the eager limit is ', eager, ' bytes'
  call check(eager == expected, 'the limit that was set')
  call MPI_Finalize(ierror)
contains
  logical function is_eager(bytes, seconds)
    integer, intent(in) :: bytes
    double precision, intent(in) :: seconds
    double precision :: start
    ! After an eager send, the receiver is still busy with the last round.
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    start = MPI_Wtime()
    if (rank == 0) then
      ! The receiver's busy time starts after the sender's clock does.
      call MPI_Send(message, 0, MPI_CHARACTER, 1, 0, MPI_COMM_WORLD, ierror)
      call MPI_Recv(message, 0, MPI_CHARACTER, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      call MPI_Send(message, bytes, MPI_CHARACTER, 1, 1, MPI_COMM_WORLD, ierror)
      is_eager = MPI_Wtime() - start < seconds
    else
      call MPI_Recv(message, 0, MPI_CHARACTER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      call MPI_Send(message, 0, MPI_CHARACTER, 0, 0, MPI_COMM_WORLD, ierror)
      start = MPI_Wtime()
      do while (MPI_Wtime() - start < seconds)
      end do
      call MPI_Recv(message, bytes, MPI_CHARACTER, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    end if
    call MPI_Bcast(is_eager, 1, MPI_LOGICAL, 0, MPI_COMM_WORLD, ierror)
  end function
end program

include 'check.inc'
