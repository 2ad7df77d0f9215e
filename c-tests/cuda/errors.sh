#!/usr/bin/env bash
# A CUDA error names the MPI call and the driver function, and ferry doctor shows the GPUs.
#
# portable: no
# transports: default
set -euo pipefail
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
use_simulated_driver
build_program "$programs/failure.c"

SIMULATED_CUDA_FAILURE=cuMemHostAlloc mpirun -n 1 ./failure >log
expect_text "MPI_Send" log
expect_text "cuMemHostAlloc failed with CUDA_ERROR_OUT_OF_MEMORY" log

SIMULATED_CUDA_FAILURE=cuStreamSynchronize mpirun -n 1 ./failure 2>log && exit 1
expect_text "MPI_Send: cannot access GPU memory: cuStreamSynchronize failed with CUDA_ERROR_ILLEGAL" log

ferry doctor >log
expect_text "1 x Simulated GPU" log
SIMULATED_CUDA_FAILURE=cuInit ferry doctor >log
expect_text "the CUDA driver fails with error 801" log
