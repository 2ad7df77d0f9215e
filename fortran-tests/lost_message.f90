! From a user's report: after several thousand rounds of this exchange, another MPI lost a message
! and hung. Each round, every rank posts receives from a new set of peers, sends with MPI_Ssend,
! waits, and joins a barrier. The argument is the number of rounds.
!
! abi: standard
! ranks: 30
! variant: -- 300
! variant: FERRY_TRANSPORTS=tcp -- 100
! variant: -- 10000
!   slow: yes
!   timeout: 900
! variant: FERRY_TRANSPORTS=tcp -- 10000
!   slow: yes
!   timeout: 1800
program lost_message
  implicit none
  include 'mpif.h'
  integer, parameter :: max_peers = 4
  ! In integers: on both sides of every transport's default eager limit.
  integer, parameter :: lengths(16) = [0, 1, 1, 2, 3, 7, 12, 30, 64, 250, 500, 1000, 3100, 9000, &
                                       17000, 70000]
  integer, allocatable :: incoming(:, :), outgoing(:)
  integer :: requests(max_peers), statuses(MPI_STATUS_SIZE, max_peers)
  integer :: rank, ranks, rounds, round, peers, k, peer, length, count, ierror
  character(len=16) :: argument

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call get_command_argument(1, argument)
  read (argument, *) rounds
  allocate (incoming(maxval(lengths), max_peers), outgoing(maxval(lengths)))

  do round = 1, rounds
    peers = 1 + mod(hash_values(round, 0, 0), max_peers)
    do k = 1, peers
      call MPI_Irecv(incoming(1, k), size(incoming, 1), MPI_INTEGER, &
        modulo(rank - get_distance(k), ranks), &
                     k, MPI_COMM_WORLD, requests(k), ierror)
    end do
    do k = 1, peers
      length = get_length(rank, k)
      call fill_message(outgoing(:length), rank, k)
      call MPI_Ssend(outgoing, length, MPI_INTEGER, mod(rank + get_distance(k), ranks), k, &
                     MPI_COMM_WORLD, ierror)
    end do
    call MPI_Waitall(peers, requests, statuses, ierror)
    do k = 1, peers
      peer = modulo(rank - get_distance(k), ranks)
      length = get_length(peer, k)
      call MPI_Get_count(statuses(1, k), MPI_INTEGER, count, ierror)
      call check(count == length .and. statuses(MPI_SOURCE, k) == peer, 'an envelope')
      call fill_message(outgoing(:length), peer, k)
      call check(all(incoming(:length, k) == outgoing(:length)), 'a payload')
    end do
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
  end do
  if (rank == 0) print '(i0, a, i0, a)', rounds, ' rounds on ', ranks, ' ranks'
  call MPI_Finalize(ierror)
contains
  ! The same number on every rank, with no pattern from one round to the next.
  integer function hash_values(a, b, c)
    integer, intent(in) :: a, b, c
    integer(8), parameter :: prime = 2147483647
    integer(8) :: x
    x = mod(a * 1000003_8 + b * 10007_8 + c * 101_8 + 12345, prime)
    x = mod(x * x + 7, prime)
    hash_values = int(mod(x * x + 11, prime))
  end function

  integer function get_distance(k)
    integer, intent(in) :: k
    get_distance = 1 + mod(hash_values(round, 0, k), ranks - 1)
  end function

  integer function get_length(sender, k)
    integer, intent(in) :: sender, k
    get_length = lengths(1 + mod(hash_values(round, sender + 1, k), size(lengths)))
  end function

  subroutine fill_message(message, sender, k)
    integer, intent(out) :: message(:)
    integer, intent(in) :: sender, k
    integer :: seed, i
    seed = hash_values(round, sender + 1, k)
    do i = 1, size(message)
      message(i) = ieor(seed, i)
    end do
  end subroutine
end program

include 'check.inc'
