#!/usr/bin/env bash
# Point-to-point, collective, one-sided, I/O and packing calls work in each kind of CUDA memory.
#
# portable: no
# timeout: 300
# variant: -- 2
# variant: FERRY_TRANSPORTS=tcp -- 2
# variant: FERRY_TRANSPORTS=libfabric FI_PROVIDER=tcp -- 2
#   slow: yes
# variant: -- 1
#   slow: yes
# variant: FERRY_CHECK=1 -- 2
#   slow: yes
# variant: -- 3
#   slow: yes
# variant: FERRY_OVERSUBSCRIBED=no -- 4
#   slow: yes
# variant: FERRY_EAGER_LIMIT=0 SIMULATED_CUDA_FAILURE=cuMemcpy2DAsync_v2 -- 2
#   slow: yes
set -euo pipefail
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
build_program "$programs/operations.c"
mpirun -n "$1" ./operations
