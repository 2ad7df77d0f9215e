! A call on a strided section writes only the elements that it receives, and a transfer does not
! depend on how its request is completed.
!
! abi: standard mpich
! ranks: 2
! portable: no
program section_writes
  use mpi_f08
  implicit none
  integer, parameter :: n = 60
  type(MPI_Comm), parameter :: self = MPI_COMM_SELF, world = MPI_COMM_WORLD
  integer, asynchronous :: grid(3, 6, 10), source(n)
  integer :: rank, i
  type(MPI_Datatype) :: even_elements
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  source = [(100 + i, i=1, n)]
  call MPI_Type_vector(3, 1, 2, MPI_INTEGER, even_elements)
  call MPI_Type_commit(even_elements)
  call test_constructors()
  call test_short_and_cancelled_receives()
  call test_freed_request()
  call test_collectives()
  call test_one_sided()
  call test_file()
  call MPI_Finalize()
contains
  ! The section starts with `expected`, and every other element of grid is 7.
  subroutine check_grid(expected, description)
    integer, intent(in) :: expected(:)
    character(*), intent(in) :: description
    integer :: whole(3, 6, 10)
    whole = 7
    whole(2, :, :) = reshape(expected, [6, 10], pad=[7])
    call check(all(grid == whole), description)
  end subroutine

  ! Compares with the same receive into a contiguous array. The application overwrites the other
  ! elements while the receive is pending.
  subroutine check_datatype(datatype, count, description)
    type(MPI_Datatype) :: datatype
    integer, intent(in) :: count
    character(*), intent(in) :: description
    integer :: expected(n), byte_count
    type(MPI_Request) :: request
    call MPI_Type_commit(datatype)
    call MPI_Type_size(datatype, byte_count)
    expected = 7
    call MPI_Sendrecv(source, count * byte_count / 4, MPI_INTEGER, 0, 0, expected, count, datatype, &
                      0, 0, self, MPI_STATUS_IGNORE)
    grid = -1
    call MPI_Irecv(grid(2, :, :), count, datatype, 0, 0, self, request)
    grid(1::2, :, :) = 7
    where (reshape(expected, [6, 10]) == 7) grid(2, :, :) = 7
    call MPI_Send(source, count * byte_count / 4, MPI_INTEGER, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check_grid(expected, description)
    call MPI_Type_free(datatype)
  end subroutine

  subroutine test_constructors()
    integer, parameter :: a = MPI_ADDRESS_KIND, c = MPI_COUNT_KIND
    integer, parameter :: default = MPI_DISTRIBUTE_DFLT_DARG
    integer, parameter :: block = MPI_DISTRIBUTE_BLOCK, cyclic = MPI_DISTRIBUTE_CYCLIC
    type(MPI_Datatype) :: new
    integer :: process
    call MPI_Type_contiguous(4, MPI_INTEGER, new)
    call check_datatype(new, 5, 'contiguous')
    call MPI_Type_vector(12, 1, 2, MPI_INTEGER, new)
    call check_datatype(new, 2, 'vector')
    call MPI_Type_dup(even_elements, new)
    call check_datatype(new, 3, 'dup of a vector')
    call MPI_Type_create_hvector(2, 2, 48_a, even_elements, new)
    call check_datatype(new, 2, 'hvector')
    call MPI_Type_indexed(3, [2, 0, 1], [5, 3, 1], even_elements, new)
    call check_datatype(new, 1, 'indexed')
    call MPI_Type_create_hindexed(2, [3, 1], [40_a, 8_a], MPI_INTEGER, new)
    call check_datatype(new, 2, 'hindexed')
    call MPI_Type_create_indexed_block(2, 3, [9, 2], MPI_INTEGER, new)
    call check_datatype(new, 2, 'indexed_block')
    call MPI_Type_create_hindexed_block(2, 3, [4_a, 44_a], MPI_INTEGER, new)
    call check_datatype(new, 2, 'hindexed_block')
    call MPI_Type_create_struct(2, [1, 2], [60_a, 4_a], [MPI_INTEGER, even_elements], new)
    call check_datatype(new, 2, 'struct')
    call MPI_Type_create_resized(even_elements, 0_a, 4_a, new)
    call check_datatype(new, 2, 'resized')
    call MPI_Type_create_subarray(3, [3, 4, 5], [2, 2, 3], [1, 0, 2], MPI_ORDER_FORTRAN, MPI_INTEGER, new)
    call check_datatype(new, 1, 'subarray')
    call MPI_Type_create_subarray(2, [5_c, 6_c], [2_c, 3_c], [1_c, 2_c], MPI_ORDER_C, MPI_INTEGER, new)
    call check_datatype(new, 2, 'subarray with large counts')
    do process = 0, 5
      call MPI_Type_create_darray(6, process, 2, [7, 8], [cyclic, block], [2, default], [2, 3], &
                                  MPI_ORDER_FORTRAN, MPI_INTEGER, new)
      call check_datatype(new, 1, 'darray')
      call MPI_Type_create_darray(6, process, 3, [4_c, 2_c, 7_c], [block, MPI_DISTRIBUTE_NONE, cyclic], &
                                  [3, default, default], [2, 1, 3], MPI_ORDER_C, MPI_INTEGER, new)
      call check_datatype(new, 1, 'darray with large counts')
    end do
  end subroutine

  subroutine test_short_and_cancelled_receives()
    type(MPI_Request) :: request
    call MPI_Recv_init(grid(2, :, :), 1, even_elements, 0, 0, self, request)
    grid = -1
    call MPI_Start(request)
    call MPI_Cancel(request)
    grid = 7
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check_grid([7], 'a cancelled receive')
    grid = -1
    call MPI_Start(request)
    grid = 7
    call MPI_Send(source, 2, MPI_INTEGER, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check_grid([101, 7, 102], 'a short receive')
    call MPI_Request_free(request)
  end subroutine

  ! The freed receive completes during a blocking one on the same section.
  subroutine test_freed_request()
    type(MPI_Request) :: request
    grid = 7
    call MPI_Irecv(grid(2, :, :), 1, even_elements, 1 - rank, 0, world, request)
    call MPI_Request_free(request)
    call MPI_Barrier(world)
    call MPI_Send(source(2:), 3, MPI_INTEGER, 1 - rank, 0, world)
    call MPI_Sendrecv(source, 0, MPI_INTEGER, 1 - rank, 0, grid(2, :, :), 0, MPI_INTEGER, 1 - rank, 0, &
                      world, MPI_STATUS_IGNORE)
    call check_grid([102, 7, 103, 7, 104], 'a freed request')
  end subroutine

  subroutine test_collectives()
    type(MPI_Request) :: requests(2)
    integer, asynchronous :: counts(2) = 1, displacements(2, 2) = reshape([0, 3, 1, 4], [2, 2])
    integer :: round
    do i = 1, 2
      call MPI_Allgatherv_init(source(i:), 1, MPI_INTEGER, grid(2, :, :), counts, displacements(:, i), &
                               MPI_INTEGER, world, MPI_INFO_NULL, requests(i))
    end do
    ! In round 101 one received value equals the value that it replaces.
    do round = 100, 101
      grid = round
      call MPI_Startall(2, requests)
      grid(1::2, :, :) = 7
      grid(2, 3::3, 1) = 7
      grid(2, :, 2:) = 7
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call check_grid([101, 102, 7, 101, 102], 'two persistent collectives')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))

    grid = -1
    call MPI_Ireduce(source, grid(2, :, :), 2, MPI_INTEGER, MPI_SUM, 0, world, requests(1))
    grid(1::2, :, :) = 7
    grid(2, merge(3, 1, rank == 0):, 1) = 7
    grid(2, :, 2:) = 7
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call check_grid(merge([202, 204], 7, rank == 0), 'a reduction, at the root and elsewhere')
  end subroutine

  subroutine test_one_sided()
    type(MPI_Win) :: window
    integer, asynchronous :: memory(3)
    memory = [1, 2, 3]
    grid = 7
    call MPI_Win_create(memory, 12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(grid(2, :, :), 1, even_elements, 1 - rank, 0_MPI_ADDRESS_KIND, 3, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call check_grid([1, 7, 2, 7, 3], 'MPI_Get')
    call MPI_Accumulate(grid(2, :, :), 1, even_elements, 1 - rank, 0_MPI_ADDRESS_KIND, 3, MPI_INTEGER, &
                        MPI_SUM, window)
    call MPI_Win_fence(0, window)
    call check(all(memory == [2, 4, 6]), 'MPI_Accumulate')
    call MPI_Win_free(window)
  end subroutine

  ! The file ends before the datatype does.
  subroutine test_file()
    type(MPI_File) :: file
    call MPI_File_open(self, 'data' // achar(48 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL)
    call MPI_File_write(file, source, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    grid = 7
    call MPI_File_read_at_all_begin(file, 0_MPI_OFFSET_KIND, grid(2, :, :), 1, even_elements)
    call MPI_File_read_at_all_end(file, grid(2, :, :), MPI_STATUS_IGNORE)
    call check_grid([101, 7, 102], 'a short read')
    call MPI_File_close(file)
  end subroutine
end program

include 'check.inc'
