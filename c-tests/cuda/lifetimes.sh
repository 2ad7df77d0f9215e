#!/usr/bin/env bash
# The driver is detected whenever it is loaded, IPC mappings are never stale, and FERRY_STATS shows
# the routes.
#
# portable: no
# transports: default
set -euo pipefail
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
export FERRY_STATS=1

cc -shared -o libempty.so -x c /dev/null
build_program "$programs/late_load.c" -ldl -Wl,--as-needed
mpirun -n 2 ./late_load "$PWD/libempty.so" 2>log || { cat log && false; }
expect_text "rank 1: CUDA host to device: 4 bytes" log

# Arguments: a line of rank 1's statistics, and variables for the job.
expect_statistic() {
  env "${@:2}" mpirun -n 2 ./lifetimes 2>log || { cat log && false; }
  expect_text "rank 1: $1" log
}

# The vendors' queries are not in the standard ABI.
build_program "$programs/lifetimes.c" --abi=mpich
expect_statistic "CUDA IPC: $((6 * 3 << 20)) bytes"
expect_statistic "CUDA host to device: $(((8 * 3 << 20) + 8)) bytes" FERRY_CUDA_IPC=0
use_simulated_driver
expect_statistic "CUDA IPC refused, staged through the host: $((6 * 3 << 20)) bytes" \
  SIMULATED_CUDA_FAILURE=cuIpcOpenMemHandle_v2
