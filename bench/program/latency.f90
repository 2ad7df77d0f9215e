! The latency kernel, through the Fortran binding.
integer(c_int) function fortran_latency(bytes, seed) bind(C)
  use iso_c_binding
  implicit none
  include 'mpif.h'
  integer(c_int), value :: bytes
  integer(c_int64_t), value :: seed
  integer(c_int64_t), save :: words(2**17)
  integer, save :: rank = -1
  integer :: sender, count, i, ierror

  if (rank < 0) call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  count = bytes / 8
  do sender = 0, 1
    if (rank == sender) then
      do i = 1, count
        words(i) = seed + sender + i
      end do
      call MPI_Send(words, count, MPI_INTEGER8, 1 - rank, 0, MPI_COMM_WORLD, ierror)
    else
      call MPI_Recv(words, count, MPI_INTEGER8, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      if (words(1) /= seed + sender + 1 .or. sum(words(:count) - words(1)) /= count * (count - 1_8) / 2) &
        error stop 'wrong data received'
    end if
  end do
  fortran_latency = 2
end function
