#!/usr/bin/env bash
# Fortran programs pass device arrays.
#
# portable: no
set -euo pipefail
[[ -e $TEST_TREE/bin/mpifort ]] || { echo "SKIPPED: built without Fortran" && exit; }
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
mpicc -Wall -Wextra -Werror -I "$TEST_SOURCES" -c "$programs/fortran_memory.c"
mpifort -o arrays "$programs/arrays.f90" fortran_memory.o driver/libcuda.so.1
mpirun -n 2 ./arrays
