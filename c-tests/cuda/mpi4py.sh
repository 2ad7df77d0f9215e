#!/usr/bin/env bash
# mpi4py passes device arrays, with the driver loaded by ctypes after MPI_Init.
#
# portable: no
# timeout: 900
set -euo pipefail
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
if ! mpi4py=$("$TEST_PEER_TOOL" mpi4py 2>&1); then
  echo "SKIPPED: $mpi4py"
  exit
fi
mpirun -n 2 --abi mpich "$mpi4py/bin/python" "$programs/arrays.py"
