#!/usr/bin/env bash
# Other tests pass with their buffers in managed memory. The arguments are a rank count and tests.
#
# portable: no
# timeout: 900
# variant: -- 2 point_to_point/sendrecv collective/columns
# variant: -- 2 point_to_point/send_modes datatype/random_types
#   slow: yes
# variant: -- 2 point_to_point/buffered point_to_point/truncation point_to_point/partitioned
#   slow: yes
# variant: -- 3 collective/movement collective/reduction collective/neighborhood
#   slow: yes
# variant: -- 3 one_sided/random_epochs
#   slow: yes
set -euo pipefail
# shellcheck source=c-tests/cuda/programs/common.sh
source "$TEST_SOURCES/cuda/programs/common.sh"
for name in "${@:2}"; do
  build_program "$TEST_SOURCES/$name.c" "$programs/managed_heap.c" -fno-builtin -lm \
    -Wl,--wrap=calloc,--wrap=free
  FERRY_STATS=1 mpirun -n "$1" "./${name##*/}" 2>log || { cat log && false; }
  expect_text ": CUDA " log
done
