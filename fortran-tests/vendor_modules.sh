#!/bin/bash
# The programs that test each vendor's mpif.h and modules also pass with Ferry's for that ABI.
#
# variant: -- mpich
# variant: -- openmpi
# timeout: 180
set -euo pipefail

[[ -e $TEST_TREE/bin/mpifort ]] || { echo "SKIPPED: Ferry was built without a Fortran compiler"; exit; }
sources=$TEST_SOURCES/../fortran-tests

for program in legacy.f use_mpi.f90 use_mpi_f08.f90; do
  mpifort --abi="$1" "$sources/$program" -o program
  mpirun -n 3 ./program
done

mpifort --abi="$1" "$sources/programs/extensions.f90" -o extensions
mpirun -n 2 ./extensions
