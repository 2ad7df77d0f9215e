! MPI_SUBARRAYS_SUPPORTED is true only if the compiler passes a component section in place.
! Interfaces that achieve that must keep accepting polymorphic buffers.
!
! abi: standard
! ranks: 1
! portable: no
program component_sections
  use mpi_f08
  implicit none
  type particle
    real(8) :: charge
    integer :: species
  end type
  type(particle), target, asynchronous :: particles(4)
  class(particle), allocatable :: polymorphic
  integer(MPI_ADDRESS_KIND) :: section_address, element_address
  call MPI_Init()
  particles = particle(0.5, 3)
  call MPI_Get_address(particles%species, section_address)
  call MPI_Get_address(particles(1)%species, element_address)
  call check(section_address == element_address .or. .not. MPI_SUBARRAYS_SUPPORTED, &
             'MPI_SUBARRAYS_SUPPORTED')

  allocate (polymorphic)
  call MPI_Sendrecv(particles(3), 12, MPI_BYTE, 0, 0, polymorphic, 12, MPI_BYTE, 0, 0, MPI_COMM_SELF, &
                    MPI_STATUS_IGNORE)
  call check(polymorphic%species == 3, 'a polymorphic buffer')
  call MPI_Finalize()
end program

include 'check.inc'
