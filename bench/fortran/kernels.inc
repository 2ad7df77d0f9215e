  ! The calls of calls.c. The including subroutine chooses the module, and declares the requests.
  integer, intent(in) :: row, rounds
  integer :: sent(1), received(1), rank, i, ierror
  sent = 0
  select case (row)
  case (1)
    do i = 1, rounds
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    end do
  case (2)
    do i = 1, rounds
      call MPI_Send(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
      call MPI_Recv(received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
    end do
  case (3)
    do i = 1, rounds
      call MPI_Irecv(received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1), ierror)
      call MPI_Isend(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2), ierror)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    end do
  case (4)
    do i = 1, rounds
      call MPI_Allreduce(sent, received, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, ierror)
    end do
  end select
